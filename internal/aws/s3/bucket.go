package s3

import (
	"context"
	"maps"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Bucket is a bucket. Its name is global, and it is usable from any region.
type Bucket struct {
	Name       string            `json:"name"`
	Region     string            `json:"region"`
	CreatedAt  time.Time         `json:"createdAt"`
	Versioning Versioning        `json:"versioning,omitempty"`
	Tags       map[string]string `json:"tags,omitempty"`
	// Settings are documents that are only kept, by the name of S3's sub-resource, such as "encryption".
	Settings map[string]string `json:"settings,omitempty"`
	// BuiltIn marks a read-only bucket, which is not stored and has no region.
	BuiltIn bool `json:"-"`
	// implied marks a bucket for CDK's assets that is not stored yet. It is at its first change.
	implied bool
}

// Versioning is whether a bucket keeps what is overwritten or deleted. It is
// empty until it is first set.
type Versioning string

// The states that can be set.
const (
	Enabled   Versioning = "Enabled"
	Suspended Versioning = "Suspended"
)

var buckets = store.Table[Bucket]{Name: "buckets", Key: func(b *Bucket) store.Key { return store.Key{ID: b.Name, Name: b.Name} }}

var bucketForm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`) })

// assetBucketForm is the name of the bucket that `cdk bootstrap` would make, and captures its region.
var assetBucketForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^cdk-[a-z0-9-]{1,10}-assets-` + account.ID + `-([a-z]+(?:-[a-z]+)+-\d+)$`)
})

func bucketRef(name string) fault.Resource { return fault.Resource{Type: TypeBucket, ID: name} }

const badBucketName = "%.100q is not a bucket's name; use 3 to 63 lower-case letters, digits, hyphens and single dots, " +
	"with a letter or digit at each end, and not an IP address"

// CheckBucketName reports whether S3 would take a name.
func CheckBucketName(name string) error {
	if _, err := netip.ParseAddr(name); err == nil || !bucketForm().MatchString(name) || strings.Contains(name, "..") {
		return fault.Invalid(FieldBucket, badBucketName, name)
	}
	return nil
}

// CreateBucket makes an empty bucket with no versioning.
func (s *Store) CreateBucket(ctx context.Context, name, region string) error {
	return s.CreateTaggedBucket(ctx, name, region, nil)
}

// CreateTaggedBucket is CreateBucket with the bucket's first tags.
func (s *Store) CreateTaggedBucket(ctx context.Context, name, region string, tags map[string]string) error {
	return s.update(ctx, func(c *change) error { return s.AddBucket(c.Tx, name, region, tags) })
}

// Bucket returns a bucket.
func (s *Store) Bucket(ctx context.Context, name string) (*Bucket, error) {
	if _, builtIn := s.options.BuiltIn(name); builtIn {
		return &Bucket{Name: name, CreatedAt: s.opened, BuiltIn: true}, nil
	}
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (*Bucket, error) { return getBucket(tx, name) })
}

// Buckets returns every bucket but the built-in ones, by name.
func (s *Store) Buckets(ctx context.Context) ([]*Bucket, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) ([]*Bucket, error) { return buckets.ListNamed(tx, "") })
}

// SetVersioning enables or suspends a bucket's versioning.
func (s *Store) SetVersioning(ctx context.Context, name string, state Versioning) error {
	if state != Enabled && state != Suspended {
		return fault.Invalid("Status", "must be %s or %s, not %.40q", Enabled, Suspended, state)
	}
	return s.updateBucket(ctx, name, func(c *change, b *Bucket) error {
		b.Versioning = state
		return buckets.Put(c.Tx, b)
	})
}

// SetBucketTags replaces a bucket's tags.
func (s *Store) SetBucketTags(ctx context.Context, name string, tags map[string]string) error {
	return s.ChangeBucketTags(ctx, name, func(has map[string]string) { clear(has); maps.Copy(has, tags) })
}

// ChangeBucketTags stores what edit makes of a bucket's tags.
func (s *Store) ChangeBucketTags(ctx context.Context, name string, edit func(tags map[string]string)) error {
	return s.updateBucket(ctx, name, func(c *change, b *Bucket) error {
		if b.Tags == nil {
			b.Tags = map[string]string{}
		}
		edit(b.Tags)
		if err := checkTags(b.Tags, MaxBucketTags); err != nil {
			return err
		}
		return buckets.Put(c.Tx, b)
	})
}

// SetSetting stores one of a bucket's Settings, or removes it if the document is empty.
func (s *Store) SetSetting(ctx context.Context, name, setting, document string) error {
	return s.updateBucket(ctx, name, func(c *change, b *Bucket) error {
		if b.Settings == nil {
			b.Settings = map[string]string{}
		}
		if b.Settings[setting] = document; document == "" {
			delete(b.Settings, setting)
		}
		return buckets.Put(c.Tx, b)
	})
}

// DeleteBucket deletes a bucket that has no version left, and its unfinished uploads.
func (s *Store) DeleteBucket(ctx context.Context, name string) error {
	return s.updateBucket(ctx, name, func(c *change, b *Bucket) error {
		left, err := versions.After(c.Tx, name, "", 1)
		if err != nil {
			return err
		}
		if len(left) > 0 {
			fix := "`aws s3 rb --force` empties it first"
			if b.Versioning != "" {
				fix = "delete each version and delete marker that `aws s3api list-object-versions` shows"
			}
			return fault.Conflict(bucketRef(name), "the bucket %s is not empty: it has %q; %s", name, left[0].Key, fix)
		}
		unfinished, err := uploads.ListNamed(c.Tx, name)
		if err != nil {
			return err
		}
		for _, upload := range unfinished {
			if err := c.dropUpload(upload.ID); err != nil {
				return err
			}
		}
		return buckets.Delete(c.Tx, name)
	})
}

func getBucket(tx *store.Tx, name string) (*Bucket, error) {
	b, err := buckets.Get(tx, name)
	if b == nil && err == nil {
		if CheckBucketName(name) != nil {
			return nil, fault.NotFound(bucketRef(name), badBucketName, name)
		}
		if match := assetBucketForm().FindStringSubmatch(name); match != nil {
			return &Bucket{Name: name, Region: match[1], CreatedAt: now(), implied: true}, nil
		}
		return nil, fault.NotFound(bucketRef(name),
			"this Muster has no bucket %q, and does not reach those on AWS; make it with `aws s3 mb s3://%s`, and copy your files in", name, name)
	}
	return b, err
}

func (s *Store) updateBucket(ctx context.Context, name string, fn func(*change, *Bucket) error) error {
	if err := s.refuseBuiltIn(name); err != nil {
		return err
	}
	return s.update(ctx, func(c *change) error {
		b, err := getBucket(c.Tx, name)
		if err != nil {
			return err
		}
		if b.implied {
			if err := buckets.Put(c.Tx, b); err != nil {
				return err
			}
		}
		return fn(c, b)
	})
}
