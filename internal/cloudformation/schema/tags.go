package schema

import (
	"maps"
	"slices"
)

// AddTags adds a stack's tags to a resource's checked properties, if its type has tags. Its own win.
func (s *Schema) AddTags(properties map[string]any, tags map[string]string) {
	for name, shape := range s.Properties {
		if shape.tags && len(tags) > 0 {
			properties[name] = shape.withTags(properties[name], tags)
		}
	}
}

// withTags adds the tags whose keys a checked value lacks.
func (s Shape) withTags(own any, tags map[string]string) any {
	if s.kind == KindObject {
		all := map[string]any{}
		for key, value := range tags {
			all[key] = value
		}
		object, _ := own.(map[string]any)
		maps.Copy(all, object)
		return all
	}
	all, _ := own.([]any)
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if !slices.ContainsFunc(all, func(tag any) bool { return step(tag, "Key") == key }) {
			all = append(all, map[string]any{"Key": key, "Value": tags[key]})
		}
	}
	return all
}
