package s3

import (
	"cmp"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// The functions of this file work in the caller's transaction, for one that
// must store a bucket and its own record of it at once. They touch no file.

// AddBucket makes an empty bucket with no versioning.
func (s *Store) AddBucket(tx *store.Tx, name, region string, tags map[string]string) error {
	if err := cmp.Or(CheckBucketName(name), s.refuseBuiltIn(name), checkTags(tags, MaxBucketTags)); err != nil {
		return err
	}
	all, err := buckets.ListNamed(tx, "")
	if err != nil {
		return err
	}
	for _, existing := range all {
		if existing.Name == name {
			return fault.Exists(bucketRef(name), "the bucket %s exists already, in %s; use it, or choose another name", name, existing.Region)
		}
	}
	if len(all) >= MaxBuckets {
		return fault.Quota(bucketRef(name), "there are %d buckets, which is the limit; delete one", len(all))
	}
	return buckets.Put(tx, &Bucket{Name: name, Region: region, CreatedAt: now(), Tags: tags})
}

// FindBucket returns a bucket other than a built-in one.
func FindBucket(tx *store.Tx, name string) (*Bucket, error) { return getBucket(tx, name) }

// ChangeBucketIn sets a bucket's settings.
func ChangeBucketIn(tx *store.Tx, name string, change func(*Bucket)) error {
	b, err := getBucket(tx, name)
	if err != nil {
		return err
	}
	change(b)
	if err := checkTags(b.Tags, MaxBucketTags); err != nil {
		return err
	}
	return buckets.Put(tx, b)
}
