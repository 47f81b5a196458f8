package schema

// Naming is the rules for a generated name, which has letters, digits and
// hyphens and starts with a letter.
type Naming struct {
	// Longest is at least 16.
	Longest   int
	LowerCase bool
	// Brief leaves out the stack's name and shortens the random part, for a name
	// that people type and that need only differ from its siblings'.
	Brief bool
}

// NameProperty returns the property in which a user may name a resource, or "".
func (s *Schema) NameProperty() string {
	name, _ := s.GeneratedName()
	return name
}

// GeneratedName returns the property whose value may be generated, if there is one.
func (s *Schema) GeneratedName() (string, *Naming) {
	for name, shape := range s.Properties {
		if shape.naming != nil {
			return name, shape.naming
		}
	}
	return "", nil
}
