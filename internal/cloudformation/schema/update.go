package schema

import (
	"encoding/json"
	"errors"
	"reflect"
)

// FixedChanges returns the properties that differ and that no update may change.
func (s *Schema) FixedChanges(before, after map[string]any) (names []string) {
	for _, name := range keysOfBoth(before, after) {
		// A client that replaces the whole resource leaves out the read-only properties.
		if s.Properties[name].readOnly && after[name] != nil && !reflect.DeepEqual(before[name], after[name]) {
			names = append(names, name)
		}
	}
	for _, change := range s.Changes(s.Writable(before), s.Writable(after)) {
		if change.Replacement != InPlace {
			names = append(names, change.Property)
		}
	}
	return names
}

// KeptAsCreated returns the properties that an update takes from the resource, and
// not from those that are wanted: a name that was generated, and tags that cannot change.
func (s *Schema) KeptAsCreated(wanted map[string]any) (names []string) {
	for name, shape := range s.Properties {
		if shape.naming != nil && wanted[name] == nil || shape.tags && shape.createOnly {
			names = append(names, name)
		}
	}
	return names
}

// CarryOver adds to the wanted properties those of a resource that no update changes.
func (s *Schema) CarryOver(model, wanted json.RawMessage) (json.RawMessage, error) {
	var before, after map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(model, &before), json.Unmarshal(wanted, &after)); err != nil {
		return nil, err
	}
	for name, value := range before {
		if shape := s.Properties[name]; (shape.readOnly || shape.createOnly) && after[name] == nil {
			after[name] = value
		}
	}
	return Encode(after), nil
}
