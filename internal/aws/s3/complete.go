package s3

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Completion is how an upload becomes an object.
type Completion struct {
	// Parts are in rising order of number. Those left out are dropped.
	Parts []ChosenPart
	If    Condition
	// Size, Composite and Checksum, if set, must be those of the whole.
	Size      *int64
	Composite *bool
	Checksum  Checksum
}

// ChosenPart is a part as its sender remembers it. Checksum may be zero.
type ChosenPart struct {
	Number   int
	ETag     string
	Checksum Checksum
}

// CompleteUpload joins parts into an object, which takes as long as copying
// them. If it fails the upload stays as it was. It may be repeated.
func (s *Store) CompleteUpload(ctx context.Context, ref UploadRef, completion Completion) (*Object, error) {
	object, err := s.complete(ctx, ref, completion)
	if isFault(err) {
		if done, _ := s.Head(ctx, Ref{Bucket: ref.Bucket, Key: ref.Key}); done != nil && ref.ID != "" && done.UploadID == ref.ID {
			return done, nil
		}
	}
	return object, err
}

func (s *Store) complete(ctx context.Context, ref UploadRef, completion Completion) (*Object, error) {
	upload, stored, err := s.Parts(ctx, ref, 0, MaxParts)
	if err != nil {
		return nil, err
	}
	if completion.Composite != nil && *completion.Composite != upload.Composite {
		return nil, fault.Invalid("ChecksumType", "is not the one that the upload began with; leave it out")
	}
	chosen, size, err := completion.choose(stored)
	if err != nil {
		return nil, err
	}
	if err := s.mayWrite(ctx, Ref{Bucket: ref.Bucket, Key: ref.Key}, completion.If); err != nil {
		return nil, err
	}
	algorithm := cmp.Or(upload.Algorithm, completion.Checksum.Algorithm, defaultAlgorithm)
	if err := algorithm.Check(); err != nil {
		return nil, err
	}
	object := &Object{
		Bucket: ref.Bucket, Key: ref.Key, UploadID: ref.ID, Metadata: upload.Metadata, Tags: upload.Tags,
		Digests: Digests{Size: size, ETag: multipartETag(chosen)},
	}
	object.File, err = s.write(size, func(w io.Writer) (err error) {
		if object.Checksum, err = s.join(ctx, w, chosen, algorithm, upload.Composite); err != nil {
			return err
		}
		return checkClaim(completion.Checksum, object.Checksum)
	})
	if err != nil {
		return nil, err
	}
	err = s.updateBucket(context.WithoutCancel(ctx), ref.Bucket, func(c *change, b *Bucket) error {
		if _, err := getUpload(c.Tx, ref); err != nil {
			return err
		}
		if err := c.add(b, object, completion.If); err != nil {
			return err
		}
		return c.dropUpload(ref.ID)
	})
	if err != nil {
		s.discard(object.File, err)
		return nil, err
	}
	return object, nil
}

func (c Completion) choose(stored []*Part) (chosen []*Part, size int64, err error) {
	if len(c.Parts) == 0 {
		return nil, 0, fault.Invalid("Parts", "must list at least one part")
	}
	for i := 1; i < len(c.Parts); i++ {
		if c.Parts[i].Number <= c.Parts[i-1].Number {
			return nil, 0, fault.Invalid(FieldPartOrder, "part %d follows part %d; list them in rising order", c.Parts[i].Number, c.Parts[i-1].Number)
		}
	}
	byNumber := map[int]*Part{}
	for _, part := range stored {
		byNumber[part.Number] = part
	}
	for i, want := range c.Parts {
		part := byNumber[want.Number]
		switch {
		case part == nil:
			return nil, 0, fault.Invalid(FieldPart, "the upload has no part %d; upload it first", want.Number)
		case !part.HasETag(want.ETag) || want.Checksum != (Checksum{}) && want.Checksum != part.Checksum:
			return nil, 0, fault.Invalid(FieldPart, "part %d has the ETag %s and the %s %s, which is not what the request says; upload it again",
				part.Number, part.ETag, part.Checksum.Algorithm, part.Checksum.Value)
		case part.Size < MinPartBytes && i < len(c.Parts)-1:
			return nil, 0, fault.Invalid(FieldPartSize, "part %d has %d bytes, and each but the last needs %d; use larger parts", part.Number, part.Size, MinPartBytes)
		}
		chosen, size = append(chosen, part), size+part.Size
	}
	if size > MaxObjectBytes {
		return nil, 0, fault.Invalid(FieldSize, "the object would have %d bytes, and Muster's limit is %d GiB; use a shared file system", size, MaxObjectBytes>>30)
	}
	if c.Size != nil && *c.Size != size {
		return nil, 0, fault.Invalid("MpuObjectSize", "is %d, but the parts have %d bytes", *c.Size, size)
	}
	return chosen, size, nil
}

// join copies the parts, and returns the checksum of the whole.
func (s *Store) join(ctx context.Context, w io.Writer, chosen []*Part, algorithm Algorithm, composite bool) (Checksum, error) {
	sum, suffix := hashes[algorithm](), ""
	if composite {
		suffix = "-" + strconv.Itoa(len(chosen))
		for _, part := range chosen {
			raw, _ := base64.StdEncoding.DecodeString(part.Checksum.Value) // the store wrote it
			sum.Write(raw)
		}
	} else {
		w = io.MultiWriter(w, sum)
	}
	for _, part := range chosen {
		if err := cmp.Or(ctx.Err(), s.copyPart(w, part)); err != nil {
			return Checksum{}, err
		}
	}
	return Checksum{algorithm, base64Sum(sum) + suffix}, nil
}

func (s *Store) copyPart(w io.Writer, part *Part) error {
	file, err := os.Open(s.path(part.File))
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Invalid(FieldPart, "part %d was replaced or removed while the upload was being completed; upload it again", part.Number)
	} else if err != nil {
		return err
	}
	_, err = io.Copy(w, file)
	return errors.Join(err, file.Close())
}

// checkClaim takes a composite checksum with or without its count of parts.
func checkClaim(claimed, actual Checksum) error {
	bare, _, _ := strings.Cut(actual.Value, "-")
	if claimed == (Checksum{}) || claimed == actual || claimed == (Checksum{actual.Algorithm, bare}) {
		return nil
	}
	return mismatch(string(claimed.Algorithm), claimed.Value, actual.Value)
}

func multipartETag(chosen []*Part) string {
	sum := md5.New()
	for _, part := range chosen {
		raw, _ := hex.DecodeString(part.ETag) // the store wrote it
		sum.Write(raw)
	}
	return fmt.Sprintf("%x-%d", sum.Sum(nil), len(chosen))
}
