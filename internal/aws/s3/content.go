package s3

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
)

// diskReserve is left free, because the state of every cluster is on the same disk.
const diskReserve = 256 << 20

// Content is bytes to store, and what their sender says of them.
type Content struct {
	// Body is read to its end. If it fails, its error is returned as it is.
	Body io.Reader
	Size int64
	// MD5, if set, is the digest that Body must have, in base 64.
	MD5 string
	// Algorithm is that of the checksum to keep. Empty means the default.
	Algorithm Algorithm
	// Checksum, if set, returns the checksum that Body must have. It is called
	// after Body's end, because a sender may put it there.
	Checksum func() string
}

// Bytes returns content that is in memory.
func Bytes(content []byte) Content {
	return Content{Body: bytes.NewReader(content), Size: int64(len(content))}
}

// CopyTo copies the body, and fails unless it is as its sender says.
func (c Content) CopyTo(w io.Writer) (Digests, error) {
	if err := c.Algorithm.Check(); err != nil {
		return Digests{}, err
	}
	sums := newDigester(cmp.Or(c.Algorithm, defaultAlgorithm))
	if _, err := io.Copy(io.MultiWriter(w, sums), io.LimitReader(c.Body, c.Size+1)); err != nil {
		return Digests{}, err
	}
	d := sums.digests()
	switch {
	case d.Size > c.Size:
		return d, fault.Invalid(FieldBody, "has more than the %d bytes that the request announces", c.Size)
	case d.Size < c.Size:
		return d, fault.Invalid(FieldBody, "has %d bytes, but the request announces %d; send it again", d.Size, c.Size)
	case c.MD5 != "" && c.MD5 != base64Sum(sums.md5):
		return d, mismatch("Content-MD5", c.MD5, base64Sum(sums.md5))
	case c.Checksum != nil && c.Checksum() != d.Checksum.Value:
		return d, mismatch(string(d.Checksum.Algorithm), c.Checksum(), d.Checksum.Value)
	}
	return d, nil
}

func (s *Store) path(file string) string { return filepath.Join(s.options.Dir, file) }

// receive puts content in a new file.
func (s *Store) receive(content Content) (file string, d Digests, err error) {
	if content.Size > MaxPutBytes {
		return "", d, fault.Invalid(FieldSize, "%d bytes is more than the %d that one request can store; use a multipart upload, with smaller parts",
			content.Size, MaxPutBytes)
	}
	file, err = s.write(content.Size, func(w io.Writer) (err error) { d, err = content.CopyTo(w); return err })
	return file, d, err
}

// write returns a new file that is on disk, or leaves none.
func (s *Store) write(size int64, fill func(io.Writer) error) (string, error) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(s.options.Dir, &disk); err != nil {
		return "", err
	}
	if int64(disk.Bavail)*disk.Bsize < size+diskReserve {
		return "", diskFull(size)
	}
	name := s.run + "-" + ids.Hex(20)
	file, err := os.OpenFile(s.path(name), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return "", err
	}
	if err = fill(file); err == nil {
		err = errors.Join(file.Sync(), syncDir(s.options.Dir))
	}
	if err = cmp.Or(err, file.Close()); err == nil {
		return name, nil
	}
	s.remove(name)
	if errors.Is(err, syscall.ENOSPC) {
		return "", diskFull(size)
	}
	return "", err
}

func diskFull(size int64) error {
	return fault.Quota(fault.Resource{Type: TypeDisk},
		"the disk of MUSTER_HOME has no room for %d bytes beside the %d MiB that Muster leaves free; delete objects or other files", size, diskReserve>>20)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// remove deletes files that have no record.
func (s *Store) remove(files ...string) {
	for _, file := range files {
		if file != "" { // a delete marker has none
			_ = os.Remove(s.path(file)) // or the next run's Sweep sets it aside
		}
	}
}

// discard removes a new file after its transaction failed. Only a fault makes
// it certain that nothing was committed; any other case is left to Sweep.
func (s *Store) discard(file string, cause error) {
	if isFault(cause) {
		s.remove(file)
	}
}

func isFault(err error) bool {
	_, is := errors.AsType[*fault.Error](err)
	return is
}
