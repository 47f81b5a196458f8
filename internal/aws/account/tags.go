package account

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

const (
	// MaxTags is how many tags of its own a resource can have.
	MaxTags          = 50
	maxTagKeyChars   = 128
	maxTagValueChars = 256
)

// Tag is a key and its value.
type Tag struct {
	Key   string `json:"Key,omitempty"`
	Value string `json:"Value,omitempty" reply:"value,always"`
}

// SortedTags returns tags as a list, by key.
func SortedTags(tags map[string]string) []Tag {
	var list []Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, Tag{Key: key, Value: tags[key]})
	}
	return list
}

// ReservedTag reports whether a key is one that only AWS's services set.
func ReservedTag(key string) bool { return strings.HasPrefix(strings.ToLower(key), "aws:") }

// ChangedTags returns a changed copy of tags.
func ChangedTags(tags map[string]string, add []Tag, remove []string) (map[string]string, error) {
	var bad fault.List
	CheckTags(&bad, "Tags", add)
	changed := map[string]string{}
	maps.Copy(changed, tags)
	for _, key := range remove {
		if ReservedTag(key) {
			bad.Add("Tags", "the key %q cannot be removed: keys that start with aws: are reserved", key)
		}
		delete(changed, key)
	}
	for _, tag := range add {
		changed[tag.Key] = tag.Value
	}
	own := 0
	for key := range changed {
		if !ReservedTag(key) {
			own++
		}
	}
	if err := bad.Err(); err != nil {
		return nil, err
	}
	if own > MaxTags {
		return nil, fault.Quota(fault.Resource{Type: TypeTags}, "a resource can have %d tags, and this would make %d", MaxTags, own)
	}
	return changed, nil
}

// CheckTags adds to bad whatever AWS would refuse in a list of tags.
func CheckTags(bad *fault.List, field string, tags []Tag) {
	seen := map[string]bool{}
	for _, tag := range tags {
		switch {
		case tag.Key == "" || utf8.RuneCountInString(tag.Key) > maxTagKeyChars:
			bad.Add(field, "the key %q must be 1 to %d characters", tag.Key, maxTagKeyChars)
		case ReservedTag(tag.Key):
			bad.Add(field, "the key %q starts with aws:, which is reserved; choose another", tag.Key)
		case utf8.RuneCountInString(tag.Value) > maxTagValueChars:
			bad.Add(field, "the value of %q must be at most %d characters", tag.Key, maxTagValueChars)
		case seen[tag.Key]:
			bad.Add(field, "the key %q is given twice; remove one", tag.Key)
		}
		seen[tag.Key] = true
	}
}
