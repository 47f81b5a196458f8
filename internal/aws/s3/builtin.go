package s3

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

func (s *Store) refuseBuiltIn(bucket string) error {
	if _, builtIn := s.options.BuiltIn(bucket); builtIn {
		return fault.Denied("the bucket %s is built into Muster and is read-only; use a bucket with another name", bucket)
	}
	return nil
}

func (s *Store) builtInObject(bucket, key string, content []byte) *Object {
	sums := newDigester(defaultAlgorithm)
	_, _ = sums.Write(content) // a hash never fails
	return &Object{
		Bucket: bucket, Key: key, VersionID: NullVersion, ModifiedAt: s.opened, Latest: true,
		Digests: sums.digests(), Metadata: Metadata{ContentType: "text/plain; charset=utf-8"},
	}
}

func (s *Store) findBuiltIn(ref Ref, byKey map[string][]byte) (*Object, error) {
	content, found := byKey[ref.Key]
	if !found {
		return nil, fault.NotFound(ref.resource(TypeObject), "Muster does not have %s. %s; use one of those, or put your script in a bucket of your own",
			ref, describeKeys(byKey))
	}
	if ref.VersionID != "" && ref.VersionID != NullVersion {
		return nil, fault.NotFound(ref.resource(TypeVersion), "%s is Muster's own, and does not have AWS's version %.100q; leave the version id out", ref, ref.VersionID)
	}
	return s.builtInObject(ref.Bucket, ref.Key, content), nil
}

// describeKeys names each folder once and leaves out files of checksums, so that it fits in a message.
func describeKeys(byKey map[string][]byte) string {
	byFolder := map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if folder, name := path.Split(key); path.Ext(name) != ".sha256" {
			byFolder[folder] = append(byFolder[folder], name)
		}
	}
	var parts []string
	for _, folder := range slices.Sorted(maps.Keys(byFolder)) {
		parts = append(parts, "under /"+folder+": "+strings.Join(byFolder[folder], ", "))
	}
	return "It has, " + strings.Join(parts, "; ")
}

// scanBuiltIn lists a built-in bucket as if it were stored in table order.
func (s *Store) scanBuiltIn(bucket string, byKey map[string][]byte, name func(*Object) string) scan[Object] {
	var all []*Object
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		all = append(all, s.builtInObject(bucket, key, byKey[key]))
	}
	return func(after string) ([]*Object, error) {
		return slices.DeleteFunc(slices.Clone(all), func(o *Object) bool { return name(o) <= after }), nil
	}
}
