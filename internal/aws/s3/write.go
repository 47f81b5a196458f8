package s3

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Condition is what must hold of a key for a write to go ahead. The zero value always holds.
type Condition struct {
	// Absent means that the key must have no object.
	Absent bool
	// ETag, if set, must be that of the key's object. "*" is any.
	ETag string
}

func (cond Condition) check(tx *store.Tx, ref Ref) error {
	if cond == (Condition{}) {
		return nil
	}
	object, err := getObject(tx, ref)
	switch {
	case cond.ETag == "" && fault.Is(err, fault.KindNotFound):
		return nil
	case err != nil:
		return err
	case cond.Absent:
		return fault.Conflict(ref.resource(TypeCondition), "%s exists, and the request asks not to overwrite it", ref)
	case cond.ETag != "*" && !object.HasETag(cond.ETag):
		return fault.Conflict(ref.resource(TypeCondition), "%s has the ETag %s and not %.100s; read it again", ref, object.ETag, cond.ETag)
	}
	return nil
}

// PutOptions are the optional parts of a Put.
type PutOptions struct {
	Attributes
	If Condition
}

// Put stores an object. Unless it returns nil, the key is as it was.
func (s *Store) Put(ctx context.Context, bucket, key string, content Content, options PutOptions) (*Object, error) {
	if err := options.check(key); err != nil {
		return nil, err
	}
	if err := s.mayWrite(ctx, Ref{Bucket: bucket, Key: key}, options.If); err != nil {
		return nil, err
	}
	file, digests, err := s.receive(content)
	if err != nil {
		return nil, err
	}
	object := &Object{Bucket: bucket, Key: key, File: file, Digests: digests, Metadata: options.Metadata, Tags: options.Tags}
	// The content is here, so a caller that leaves now need not undo it.
	err = s.updateBucket(context.WithoutCancel(ctx), bucket, func(c *change, b *Bucket) error { return c.add(b, object, options.If) })
	if err != nil {
		s.discard(file, err)
		return nil, err
	}
	return object, nil
}

// mayWrite refuses, before any content is read, what the commit would refuse.
func (s *Store) mayWrite(ctx context.Context, ref Ref, cond Condition) error {
	if err := s.refuseBuiltIn(ref.Bucket); err != nil {
		return err
	}
	return s.options.DB.View(ctx, func(tx *store.Tx) error {
		if _, err := getBucket(tx, ref.Bucket); err != nil {
			return err
		}
		return cond.check(tx, ref)
	})
}

// add makes an object, or a delete marker, the newest version of its key.
func (c *change) add(b *Bucket, object *Object, cond Condition) error {
	if err := cond.check(c.Tx, Ref{Bucket: b.Name, Key: object.Key}); err != nil {
		return err
	}
	last, err := newest(c.Tx, b.Name, object.Key)
	if err != nil {
		return err
	}
	object.ModifiedAt, object.Order = now(), time.Now().UnixNano()
	if last != nil {
		object.Order = max(object.Order, last.Order+1)
	}
	// The id holds the order, so that a listing can go on from a version that has been deleted.
	object.VersionID = fmt.Sprintf("%016x%s", object.Order, ids.Hex(16))
	if b.Versioning != Enabled {
		object.VersionID = NullVersion
		if _, err := c.dropVersion(Ref{b.Name, object.Key, NullVersion}); err != nil {
			return err
		}
	}
	if err := versions.Put(c.Tx, object); err != nil {
		return err
	}
	return c.refreshCurrent(b.Name, object.Key)
}

func orderOf(versionID string) (int64, error) {
	return strconv.ParseInt(versionID[:min(16, len(versionID))], 16, 64)
}

// dropVersion returns what it deleted, or nil.
func (c *change) dropVersion(ref Ref) (*Object, error) {
	id := versionRowID(ref.Bucket, ref.Key, ref.VersionID)
	object, err := versions.Get(c.Tx, id)
	if object == nil {
		return nil, err
	}
	c.dropped = append(c.dropped, object.File)
	return object, versions.Delete(c.Tx, id)
}

func (c *change) refreshCurrent(bucket, key string) error {
	object, err := newest(c.Tx, bucket, key)
	if err != nil {
		return err
	}
	if object == nil || object.DeleteMarker {
		return current.Delete(c.Tx, versionRowID(bucket, key, ""))
	}
	return current.Put(c.Tx, object)
}

// Deletion is one object to delete. With a VersionID that version goes for
// good; without, a bucket that has had versioning gets a delete marker.
type Deletion struct {
	Key, VersionID string
	// ETag, if set, must be that of what is deleted. "*" is any.
	ETag string
}

// Deleted is the outcome of a Deletion.
type Deleted struct {
	// MarkerID is the version id of the delete marker that was added or removed, if any.
	MarkerID string
	// Refused is the fault for which nothing was done, or nil.
	Refused error
}

// Delete deletes objects in one transaction, and returns an outcome for each.
// To delete what does not exist is no error.
func (s *Store) Delete(ctx context.Context, bucket string, deletions ...Deletion) ([]Deleted, error) {
	outcomes := make([]Deleted, len(deletions))
	err := s.updateBucket(ctx, bucket, func(c *change, b *Bucket) (err error) {
		for i, d := range deletions {
			if outcomes[i], err = c.delete(b, d); err != nil {
				return err
			}
		}
		return nil
	})
	return outcomes, err
}

func (c *change) delete(b *Bucket, d Deletion) (Deleted, error) {
	ref := Ref{b.Name, d.Key, d.VersionID}
	if err := checkKey(d.Key); err != nil {
		return Deleted{Refused: err}, nil
	}
	if err := (Condition{ETag: d.ETag}).check(c.Tx, ref); isFault(err) {
		return Deleted{Refused: err}, nil
	} else if err != nil {
		return Deleted{}, err
	}
	if d.VersionID == "" && b.Versioning != "" {
		marker := &Object{Bucket: b.Name, Key: d.Key, DeleteMarker: true}
		err := c.add(b, marker, Condition{})
		return Deleted{MarkerID: marker.VersionID}, err
	}
	if d.VersionID == "" {
		ref.VersionID = NullVersion
	}
	dropped, err := c.dropVersion(ref)
	if dropped == nil || err != nil {
		return Deleted{}, err
	}
	var outcome Deleted
	if dropped.DeleteMarker {
		outcome.MarkerID = dropped.VersionID
	}
	return outcome, c.refreshCurrent(b.Name, d.Key)
}
