// Package schema describes resource types, and checks and compares their properties.
// It is pure, so that a template can be checked with no server.
package schema

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Schema describes a type. It needs no server.
type Schema struct {
	// Name is such as AWS::PCS::Queue. One that ends in * stands for every name
	// that starts the same way.
	Name string
	// Description is one sentence.
	Description string
	Properties  Properties
	// Identifier lists the top-level properties whose values, joined by |, identify a resource.
	Identifier []string
	// Ref is the property that Ref gives, if that is not the identifier.
	Ref string
	// ListedBy names the properties that a listing must be given.
	ListedBy []string
	// Global is for a type, such as IAM's, that every region shares.
	Global bool
	// Notice is given for every resource of the type, such as that nothing enforces it.
	Notice string
	// Rules, if set, finds the problems that involve more than one property. It
	// is given coerced values, any of which may be Unknown.
	Rules func(properties map[string]any) []Problem
	// OpenProperties lets through properties that the schema does not list.
	OpenProperties bool
	// OpenAttributes means that any attribute may exist whose name starts with AttributePrefix.
	OpenAttributes  bool
	AttributePrefix string
	// StackOnly keeps the type out of Cloud Control.
	StackOnly bool
}

func (s *Schema) root() Shape {
	root := Shape{kind: KindObject, members: s.Properties}
	if s.OpenProperties {
		root.element = new(Any())
	}
	return root
}

// walk visits every member of every object under a shape, parents first and in
// the order of their names. In a path, * stands for a list's items.
func (s Shape) walk(path Path, visit func(Path, Shape)) {
	if s.kind == KindList {
		s.element.walk(path.with("*"), visit)
	}
	for _, name := range slices.Sorted(maps.Keys(s.members)) {
		visit(path.with(name), s.members[name])
		s.members[name].walk(path.with(name), visit)
	}
}

// Paths returns the path of every property at any depth. In them, * stands for a list's items.
func (s *Schema) Paths() (paths []Path) {
	s.root().walk(nil, func(path Path, _ Shape) { paths = append(paths, path) })
	return paths
}

// Attributes returns the names that Fn::GetAtt may give, with their shapes.
func (s *Schema) Attributes() map[string]Shape {
	attributes := map[string]Shape{}
	s.root().walk(nil, func(path Path, shape Shape) {
		_, inAttribute := attributes[strings.Join(path[:len(path)-1], ".")]
		if (shape.attribute || inAttribute) && !slices.Contains(path, "*") {
			attributes[strings.Join(path, ".")] = shape
		}
	})
	return attributes
}

// Attribute returns an attribute's shape, or a fault with a suggestion.
func (s *Schema) Attribute(name string) (Shape, error) {
	attributes := s.Attributes()
	if shape, ok := attributes[name]; ok {
		return shape, nil
	}
	if s.OpenAttributes && strings.HasPrefix(name, s.AttributePrefix) {
		return Any(), nil
	}
	names := slices.Sorted(maps.Keys(attributes))
	if s.OpenAttributes {
		names = append(names, s.AttributePrefix+"NAME")
	}
	hint := fault.Suggest(name, names)
	switch {
	case len(names) == 0:
		hint = "; it has none, so use Ref"
	case hint == "":
		hint = "; it has " + strings.Join(names, ", ")
	}
	return Shape{}, invalid("%s has no attribute %.100q%s", s.Name, name, hint)
}

// RefOf returns what Ref gives for a resource, or "" if that is its identifier.
func (s *Schema) RefOf(model map[string]any) string {
	ref, _ := text(model[s.Ref])
	return ref
}

// AttributesOf returns those of a resource's attributes that have a value.
func (s *Schema) AttributesOf(model map[string]any) map[string]json.RawMessage {
	attributes := map[string]json.RawMessage{}
	for name := range s.Attributes() {
		if value := valueAt(model, strings.Split(name, ".")); value != nil {
			attributes[name] = Encode(value)
		}
	}
	return attributes
}

// IdentifierOf returns a resource's identifier, or "" if the model lacks every part.
func (s *Schema) IdentifierOf(model map[string]any) string {
	parts := make([]string, len(s.Identifier))
	for i, name := range s.Identifier {
		parts[i], _ = text(model[name])
	}
	if strings.Join(parts, "") == "" {
		return ""
	}
	return strings.Join(parts, "|")
}

// Readable returns a resource's properties without the write-only ones.
func (s *Schema) Readable(model map[string]any) map[string]any {
	readable, _ := s.root().without(model, func(s Shape) bool { return s.writeOnly }).(map[string]any)
	return readable
}

// WriteOnly returns the top-level properties that are write-only, or have a part that is.
func (s *Schema) WriteOnly() (names []string) {
	s.root().walk(nil, func(path Path, shape Shape) {
		if shape.writeOnly {
			names = append(names, path[0])
		}
	})
	return names
}

// Writable returns a resource's properties without the read-only ones.
func (s *Schema) Writable(model map[string]any) map[string]any {
	writable, _ := s.root().without(model, func(s Shape) bool { return s.readOnly }).(map[string]any)
	return writable
}

// without returns a copy of a value that lacks the members for which drop is true.
func (s Shape) without(value any, drop func(Shape) bool) any {
	switch value := value.(type) {
	case map[string]any:
		kept := make(map[string]any, len(value))
		for name, member := range value {
			if shape := s.members[name]; !drop(shape) {
				kept[name] = shape.without(member, drop)
			}
		}
		return kept
	case []any:
		if s.kind != KindList {
			return value
		}
		kept := make([]any, len(value))
		for i, item := range value {
			kept[i] = s.element.without(item, drop)
		}
		return kept
	}
	return value
}
