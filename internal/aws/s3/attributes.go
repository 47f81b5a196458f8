package s3

import (
	"context"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Metadata is what an object is served with.
type Metadata struct {
	ContentType        string `json:"contentType,omitempty"`
	ContentEncoding    string `json:"contentEncoding,omitempty"`
	ContentLanguage    string `json:"contentLanguage,omitempty"`
	ContentDisposition string `json:"contentDisposition,omitempty"`
	CacheControl       string `json:"cacheControl,omitempty"`
	Expires            string `json:"expires,omitempty"`
	// User has names in lower case.
	User map[string]string `json:"user,omitempty"`
}

// Attributes are what a new object has besides its content.
type Attributes struct {
	Metadata Metadata          `json:"metadata,omitzero"`
	Tags     map[string]string `json:"tags,omitempty"`
}

func (a Attributes) check(key string) error {
	m := a.Metadata
	size := len(m.ContentType + m.ContentEncoding + m.ContentLanguage + m.ContentDisposition + m.CacheControl + m.Expires)
	userSize := 0
	for name, value := range m.User {
		if userSize += len(name) + len(value); !utf8.ValidString(value) {
			return fault.Invalid("Metadata."+name, "is not UTF-8")
		}
	}
	if largest := max(size, userSize); largest > MaxMetadataBytes {
		return fault.Invalid(FieldMetadata, "has %d bytes, and the limit is %d; put the rest in an object of its own", largest, MaxMetadataBytes)
	}
	if err := checkKey(key); err != nil {
		return err
	}
	return checkTags(a.Tags, MaxTags)
}

func checkKey(key string) error {
	if key == "" || !utf8.ValidString(key) {
		return fault.Invalid("ObjectKey", "%.100q is empty or is not UTF-8; choose another key", key)
	}
	if len(key) > MaxKeyBytes {
		return fault.Invalid(FieldKey, "has %d bytes, and the limit is %d; choose a shorter key", len(key), MaxKeyBytes)
	}
	return nil
}

func checkTags(tags map[string]string, most int) error {
	if len(tags) > most {
		return fault.Invalid(FieldTags, "there can be %d, not %d", most, len(tags))
	}
	for key, value := range tags {
		if key == "" || utf8.RuneCountInString(key) > 128 || utf8.RuneCountInString(value) > 256 || !utf8.ValidString(key+" "+value) {
			return fault.Invalid(FieldTags, "the tag %.140q must have a key of 1 to 128 characters and a value of at most 256, in UTF-8", key)
		}
	}
	return nil
}

// SetTags replaces the tags of a version, and returns that version.
func (s *Store) SetTags(ctx context.Context, ref Ref, tags map[string]string) (object *Object, err error) {
	if err := checkTags(tags, MaxTags); err != nil {
		return nil, err
	}
	err = s.updateBucket(ctx, ref.Bucket, func(c *change, _ *Bucket) error {
		if object, err = getObject(c.Tx, ref); err != nil {
			return err
		}
		object.Tags = tags
		if err := versions.Put(c.Tx, object); err != nil {
			return err
		}
		return c.refreshCurrent(ref.Bucket, ref.Key)
	})
	return object, err
}
