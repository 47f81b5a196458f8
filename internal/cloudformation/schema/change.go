package schema

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
)

// Replacement says whether a change replaces a resource. The values are in rising order.
type Replacement int

// The replacements.
const (
	InPlace    Replacement = iota
	MayReplace             // it depends on a value that is Unknown
	Replaces
)

// Change is a top-level property that differs, or that may.
type Change struct {
	Property    string
	Replacement Replacement
}

// Changes compares two sets of properties as the schema coerces them, so that
// 1 and "1" are the same. The changes are in the order of their names.
func (s *Schema) Changes(before, after map[string]any) []Change {
	before, after = s.Check(before).Properties, s.Check(after).Properties
	var changes []Change
	for _, name := range keysOfBoth(before, after) {
		if differs(before[name], after[name]) != InPlace {
			changes = append(changes, Change{name, s.Properties[name].replacement(before[name], after[name])})
		}
	}
	return changes
}

// Replacement is the gravest of the changes between two sets of properties.
func (s *Schema) Replacement(before, after map[string]any) Replacement {
	gravest := InPlace
	for _, change := range s.Changes(before, after) {
		gravest = max(gravest, change.Replacement)
	}
	return gravest
}

func (s Shape) replacement(before, after any) Replacement {
	if s.createOnly {
		return differs(before, after)
	}
	gravest := InPlace
	for name, member := range s.members {
		gravest = max(gravest, member.replacement(step(before, name), step(after, name)))
	}
	if s.kind == KindList {
		a, _ := before.([]any)
		b, _ := after.([]any)
		for i := range max(len(a), len(b), 1) {
			gravest = max(gravest, s.element.replacement(step(before, strconv.Itoa(i)), step(after, strconv.Itoa(i))))
		}
	}
	return gravest
}

// step returns a member or an item. All that is in an Unknown is Unknown.
func step(value any, name string) any {
	switch value := value.(type) {
	case Unknown:
		return value
	case map[string]any:
		return value[name]
	case []any:
		if i, err := strconv.Atoi(name); err == nil && i < len(value) {
			return value[i]
		}
	}
	return nil
}

// differs says what a create-only property's change from a to b would do.
func differs(a, b any) Replacement {
	if a == (Unknown{}) || b == (Unknown{}) {
		return MayReplace
	}
	gravest := InPlace
	objectA, _ := a.(map[string]any)
	objectB, _ := b.(map[string]any)
	listA, _ := a.([]any)
	listB, _ := b.([]any)
	switch {
	case objectA != nil && objectB != nil:
		for _, name := range keysOfBoth(objectA, objectB) {
			gravest = max(gravest, differs(objectA[name], objectB[name]))
		}
	case listA != nil && listB != nil && len(listA) == len(listB):
		for i := range listA {
			gravest = max(gravest, differs(listA[i], listB[i]))
		}
	case !reflect.DeepEqual(a, b):
		return Replaces
	}
	return gravest
}

func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
