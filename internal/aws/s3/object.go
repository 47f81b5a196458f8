package s3

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// NullVersion is the id of a version that was written while versioning was not enabled.
const NullVersion = "null"

// Ref names an object. With no VersionID it means the newest version.
type Ref struct{ Bucket, Key, VersionID string }

// String leaves out the version.
func (r Ref) String() string { return fmt.Sprintf("s3://%.63s/%.1024s", r.Bucket, r.Key) }

func (r Ref) resource(typ string) fault.Resource { return fault.Resource{Type: typ, ID: r.String()} }

// Object is one version of an object, or a delete marker.
type Object struct {
	Bucket    string `json:"bucket"`
	Key       string `json:"key"`
	VersionID string `json:"versionId"`
	// Order rises with each version of a key, whatever the clock does.
	Order        int64     `json:"order"`
	ModifiedAt   time.Time `json:"modifiedAt"`
	DeleteMarker bool      `json:"deleteMarker,omitempty"`
	Digests
	Metadata Metadata          `json:"metadata,omitzero"`
	Tags     map[string]string `json:"tags,omitempty"`
	// UploadID is the multipart upload that made it, if any.
	UploadID string `json:"uploadId,omitempty"`
	// File is the name of its content in the store's folder.
	File string `json:"file,omitempty"`
	// Latest is meaningful only in a listing of versions.
	Latest bool `json:"-"`
}

// A row's name starts with its key's place, so that rows sort by key first.
func placeOf(key string) string { return hex.EncodeToString([]byte(key)) + " " }

func versionRowID(bucket, key, versionID string) string {
	return bucket + " " + placeOf(key) + versionID
}

func versionName(key string, order int64) string {
	return fmt.Sprintf("%s%016x", placeOf(key), ^uint64(order))
}

var (
	versions = store.Table[Object]{Name: "object_versions", Key: func(o *Object) store.Key {
		return store.Key{ID: versionRowID(o.Bucket, o.Key, o.VersionID), Scope: o.Bucket, Name: versionName(o.Key, o.Order)}
	}}
	current = store.Table[Object]{Name: "objects", Key: func(o *Object) store.Key {
		return store.Key{ID: versionRowID(o.Bucket, o.Key, ""), Scope: o.Bucket, Name: placeOf(o.Key)}
	}}
)

// newest returns a key's newest version or delete marker, or nil.
func newest(tx *store.Tx, bucket, key string) (*Object, error) {
	rows, err := versions.After(tx, bucket, placeOf(key), 1)
	if len(rows) == 0 || rows[0].Key != key {
		return nil, err
	}
	return rows[0], nil
}

// Head returns an object's record.
func (s *Store) Head(ctx context.Context, ref Ref) (*Object, error) {
	if byKey, builtIn := s.options.BuiltIn(ref.Bucket); builtIn {
		return s.findBuiltIn(ref, byKey)
	}
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (*Object, error) {
		if _, err := getBucket(tx, ref.Bucket); err != nil {
			return nil, err
		}
		return getObject(tx, ref)
	})
}

// Get returns an object and its content, which stays whole if the object is then replaced or deleted.
func (s *Store) Get(ctx context.Context, ref Ref) (*Object, io.ReadSeekCloser, error) {
	for missed := ""; ; {
		object, err := s.Head(ctx, ref)
		if err != nil {
			return nil, nil, err
		}
		if byKey, builtIn := s.options.BuiltIn(ref.Bucket); builtIn {
			return object, inMemory{bytes.NewReader(byKey[ref.Key])}, nil
		}
		file, err := os.Open(s.path(object.File))
		if err == nil {
			return object, file, nil
		}
		if !errors.Is(err, fs.ErrNotExist) || object.File == missed {
			return nil, nil, fmt.Errorf("read %s: %w", ref, err)
		}
		missed = object.File // it was replaced after its record was read
	}
}

type inMemory struct{ io.ReadSeeker }

func (inMemory) Close() error { return nil }

func getObject(tx *store.Tx, ref Ref) (*Object, error) {
	if ref.VersionID != "" {
		return getVersion(tx, ref)
	}
	object, err := newest(tx, ref.Bucket, ref.Key)
	switch {
	case err != nil:
		return nil, err
	case object == nil:
		return nil, missingObject(tx, ref)
	case object.DeleteMarker:
		return nil, fault.NotFound(ref.resource(TypeDeleteMarker), "%s was deleted at %s; upload it again, or name one of the versions that %s",
			ref, object.ModifiedAt.Format(time.RFC3339), versionsHint(ref))
	}
	return object, nil
}

func getVersion(tx *store.Tx, ref Ref) (*Object, error) {
	object, err := versions.Get(tx, versionRowID(ref.Bucket, ref.Key, ref.VersionID))
	switch {
	case err != nil:
		return nil, err
	case object == nil:
		return nil, fault.NotFound(ref.resource(TypeVersion), "%s has no version %.100q; leave the version id out, or name one that %s",
			ref, ref.VersionID, versionsHint(ref))
	case object.DeleteMarker:
		return nil, fault.Conflict(ref.resource(TypeDeleteMarker), "the version %s of %s is a delete marker, which has no content; name another that %s",
			ref.VersionID, ref, versionsHint(ref))
	}
	return object, nil
}

func versionsHint(ref Ref) string {
	return "`aws s3api list-object-versions --bucket " + ref.Bucket + "` lists"
}

// missingObject looks for a misspelling among the first keys of the same folder.
func missingObject(tx *store.Tx, ref Ref) error {
	folder := ref.Key[:strings.LastIndexByte(ref.Key, '/')+1]
	near, err := current.After(tx, ref.Bucket, startOf(folder), scanRows)
	if err != nil {
		return err
	}
	var keys []string
	for _, object := range near {
		keys = append(keys, object.Key)
	}
	return fault.NotFound(ref.resource(TypeObject), "there is no object %s%s; upload it with `aws s3 cp`, or see what there is with `aws s3 ls s3://%s --recursive`",
		ref, fault.Suggest(ref.Key, keys), ref.Bucket)
}
