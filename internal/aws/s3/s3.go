// Package s3 is a small versioned object store with S3's rules.
//
// Records are in SQLite and content is in files with random names, so a key is
// never a path. A file is on disk before its record is, and is removed after
// it: a crash can leave a file with no record, which Sweep sets aside, but
// never a record with no file.
package s3

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// The limits. All but MaxObjectBytes and UploadLifetime are S3's own.
const (
	MaxBuckets       = 10000
	MaxKeyBytes      = 1024
	MaxMetadataBytes = 2 << 10
	MaxTags          = 10
	MaxBucketTags    = 50
	// MaxPutBytes is the most that one Put, or one part, can hold.
	MaxPutBytes    = 5 << 30
	MaxObjectBytes = 100 << 30
	// MinPartBytes is the least size of every part but the last.
	MinPartBytes = 5 << 20
	MaxParts     = 10000
	// MaxPage is the most entries in one page of a listing.
	MaxPage = 1000
	// UploadLifetime is how long a multipart upload may stay unfinished.
	UploadLifetime = 7 * 24 * time.Hour
)

// These are the Resource.Type of the package's faults.
const (
	TypeBucket       = "bucket"
	TypeObject       = "object"
	TypeVersion      = "object-version"
	TypeDeleteMarker = "delete-marker"
	TypeUpload       = "upload"
	TypeCondition    = "condition"
	TypeDisk         = "disk"
)

// These are the fields that the package's Invalid faults name, where a caller may branch on them.
const (
	FieldBucket    = "Bucket"
	FieldKey       = "Key"
	FieldMetadata  = "Metadata"
	FieldTags      = "Tags"
	FieldSize      = "Size"
	FieldBody      = "Body"
	FieldChecksum  = "Checksum"
	FieldPart      = "Part"
	FieldPartOrder = "PartOrder"
	FieldPartSize  = "PartSize"
)

// Options configures a Store.
type Options struct {
	DB *store.DB
	// Dir is the folder for content.
	Dir string
	// BuiltIn, if set, returns the content of a read-only bucket that always exists.
	BuiltIn func(bucket string) (byKey map[string][]byte, isBuiltIn bool)
}

// Store is every bucket. Its methods are safe for concurrent use, and begin
// their own transactions.
type Store struct {
	options Options
	opened  time.Time
	// run starts the name of each file that this Store writes.
	run string
	// writing lets one of the store's transactions at a time wait for the
	// database, so that many uploads do not delay a node's launch.
	writing  sync.Mutex
	sweeping sync.Mutex
}

// Open returns the store. Only one may be open on a folder at a time.
func Open(options Options) (*Store, error) {
	if options.BuiltIn == nil {
		options.BuiltIn = func(string) (map[string][]byte, bool) { return nil, false }
	}
	return &Store{options: options, opened: now(), run: ids.Hex(12)}, os.MkdirAll(options.Dir, 0o700)
}

// now has the precision of S3's times.
func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

// change is a transaction, and the files that it leaves without a record.
type change struct {
	*store.Tx
	dropped []string
}

func (s *Store) update(ctx context.Context, fn func(*change) error) error {
	var c change
	err := func() error {
		s.writing.Lock()
		defer s.writing.Unlock()
		return s.options.DB.Update(ctx, func(tx *store.Tx) error { c.Tx = tx; return fn(&c) })
	}()
	if err == nil {
		s.remove(c.dropped...)
	}
	return err
}
