package resource

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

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

// Name returns STACK-LOGICALID-RANDOM, cut to fit. The same call gives the same name.
func (n Naming) Name(call Call, typeName string) string {
	sum := sha256.Sum256([]byte(call.Region + " " + typeName + " " + call.Token))
	random := base32.StdEncoding.EncodeToString(sum[:])[:12]
	stack, own := letters(call.StackName), letters(cmp.Or(call.LogicalID, typeName[strings.LastIndexByte(typeName, ':')+1:]))
	if n.Brief {
		stack, random = "", random[:6]
	}
	room := n.Longest - len(random) - 1
	if stack != "" {
		stack = strings.TrimRight(stack[:min(len(stack), max((room-1)/2, room-1-len(own)))], "-") + "-"
	}
	prefix := strings.TrimLeft(stack+own, "0123456789-")
	name := cmp.Or(prefix[:min(len(prefix), room)], "r") + "-" + random
	if n.LowerCase {
		return strings.ToLower(name)
	}
	return name
}

func letters(s string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return -1
	}, s)
}

// NameProperty returns the property in which a user may name a resource, or "".
func (s *Schema) NameProperty() string {
	name, _ := s.generated()
	return name
}

// generated returns the property whose value may be generated, if there is one.
func (s *Schema) generated() (string, *Naming) {
	for name, shape := range s.Properties {
		if shape.naming != nil {
			return name, shape.naming
		}
	}
	return "", nil
}
