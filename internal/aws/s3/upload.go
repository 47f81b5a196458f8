package s3

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// UploadRef names a multipart upload.
type UploadRef struct {
	Bucket string `json:"bucket"`
	Key    string `json:"key"`
	ID     string `json:"id"`
}

// UploadOptions describe the object that an upload will make.
type UploadOptions struct {
	Attributes
	// Algorithm, if set, is that of each part's checksum and of the object's.
	Algorithm Algorithm `json:"algorithm,omitempty"`
	// Composite makes the object's checksum one of its parts' checksums.
	Composite bool `json:"composite,omitempty"`
}

// Upload is an unfinished multipart upload.
type Upload struct {
	UploadRef
	UploadOptions
	StartedAt time.Time `json:"startedAt"`
}

// Part is one part of an upload.
type Part struct {
	UploadID   string    `json:"uploadId"`
	Number     int       `json:"number"`
	ModifiedAt time.Time `json:"modifiedAt"`
	Digests
	File string `json:"file"`
}

func partName(number int) string { return fmt.Sprintf("%05d", number) }

var (
	uploads = store.Table[Upload]{Name: "uploads", Key: func(u *Upload) store.Key {
		return store.Key{ID: u.ID, Scope: u.Bucket, Name: placeOf(u.Key) + u.ID}
	}}
	parts = store.Table[Part]{Name: "upload_parts", Key: func(p *Part) store.Key {
		return store.Key{ID: p.UploadID + " " + partName(p.Number), Scope: p.UploadID, Name: partName(p.Number)}
	}}
)

// CreateUpload starts a multipart upload.
func (s *Store) CreateUpload(ctx context.Context, bucket, key string, options UploadOptions) (*Upload, error) {
	if err := cmp.Or(options.check(key), options.Algorithm.Check(), options.checkType()); err != nil {
		return nil, err
	}
	id := fmt.Sprintf("%016x%s", time.Now().UnixNano(), ids.Hex(24))
	upload := &Upload{UploadRef{bucket, key, id}, options, now()}
	return upload, s.updateBucket(ctx, bucket, func(c *change, _ *Bucket) error { return uploads.Put(c.Tx, upload) })
}

func (o UploadOptions) checkType() error {
	switch {
	case o.Composite && (o.Algorithm == "" || o.Algorithm == CRC64NVME):
		return fault.Invalid("ChecksumType", "COMPOSITE needs a checksum algorithm, and one other than %s", CRC64NVME)
	case !o.Composite && o.Algorithm != "" && !o.Algorithm.isCRC():
		return fault.Invalid("ChecksumType", "S3 has a FULL_OBJECT checksum of parts only for CRCs, not for %s; use COMPOSITE", o.Algorithm)
	}
	return nil
}

func getUpload(tx *store.Tx, ref UploadRef) (*Upload, error) {
	if _, err := getBucket(tx, ref.Bucket); err != nil {
		return nil, err
	}
	upload, err := uploads.Get(tx, ref.ID)
	if err == nil && (upload == nil || upload.UploadRef != ref) {
		return nil, fault.NotFound(fault.Resource{Type: TypeUpload, ID: ref.ID},
			"%s has no upload %.100q: it was completed, aborted or left for %d days, or never began; start another",
			Ref{Bucket: ref.Bucket, Key: ref.Key}, ref.ID, int(UploadLifetime.Hours()/24))
	}
	return upload, err
}

// Parts returns an upload, and up to limit of its parts that follow a number.
func (s *Store) Parts(ctx context.Context, ref UploadRef, after, limit int) (upload *Upload, list []*Part, err error) {
	if err := s.refuseBuiltIn(ref.Bucket); err != nil {
		return nil, nil, err
	}
	err = s.options.DB.View(ctx, func(tx *store.Tx) error {
		if upload, err = getUpload(tx, ref); err == nil {
			list, err = parts.After(tx, ref.ID, partName(min(after, MaxParts)), limit)
		}
		return err
	})
	return upload, list, err
}

// PutPart adds a part to an upload, or replaces one.
func (s *Store) PutPart(ctx context.Context, ref UploadRef, number int, content Content) (*Part, error) {
	if number < 1 || number > MaxParts {
		return nil, fault.Invalid("PartNumber", "must be from 1 to %d, not %d", MaxParts, number)
	}
	upload, _, err := s.Parts(ctx, ref, 0, 0)
	if err != nil {
		return nil, err
	}
	content.Algorithm = cmp.Or(content.Algorithm, upload.Algorithm)
	if upload.Algorithm != "" && content.Algorithm != upload.Algorithm {
		return nil, fault.Invalid("ChecksumAlgorithm", "the upload began with %s, so its parts cannot have %.40s", upload.Algorithm, content.Algorithm)
	}
	file, digests, err := s.receive(content)
	if err != nil {
		return nil, err
	}
	part := &Part{UploadID: ref.ID, Number: number, ModifiedAt: now(), Digests: digests, File: file}
	err = s.update(context.WithoutCancel(ctx), func(c *change) error {
		if _, err := getUpload(c.Tx, ref); err != nil {
			return err
		}
		replaced, err := parts.Named(c.Tx, ref.ID, partName(number))
		if err != nil {
			return err
		}
		if replaced != nil {
			c.dropped = append(c.dropped, replaced.File)
		}
		return parts.Put(c.Tx, part)
	})
	if err != nil {
		s.discard(file, err)
		return nil, err
	}
	return part, nil
}

// AbortUpload deletes an upload and its parts.
func (s *Store) AbortUpload(ctx context.Context, ref UploadRef) error {
	return s.updateBucket(ctx, ref.Bucket, func(c *change, _ *Bucket) error {
		if _, err := getUpload(c.Tx, ref); err != nil {
			return err
		}
		return c.dropUpload(ref.ID)
	})
}

func (c *change) dropUpload(id string) error {
	list, err := parts.ListNamed(c.Tx, id)
	if err != nil {
		return err
	}
	for _, part := range list {
		c.dropped = append(c.dropped, part.File)
	}
	if err := parts.DeleteScope(c.Tx, id); err != nil {
		return err
	}
	return uploads.Delete(c.Tx, id)
}
