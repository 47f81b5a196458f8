package source

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/dustin/go-humanize"
	"github.com/moby/go-archive/compression"
)

const (
	maxMembers = 100_000
	maxLinks   = 8
)

// member is a file in an archive, or a link to one.
type member struct {
	offset, size int64
	link         string
}

func openArchive(ctx context.Context, opts Options) (*Image, error) {
	file, err := openPlain(ctx, opts)
	if err != nil {
		return nil, err
	}
	members, err := listMembers(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return files(func(name string) (io.ReadCloser, error) {
		for range maxLinks {
			m, found := members[path.Clean(name)]
			if !found {
				break
			}
			if m.link == "" {
				return io.NopCloser(io.NewSectionReader(file, m.offset, m.size)), nil
			}
			name = m.link
		}
		return nil, fs.ErrNotExist
	}).image(opts.Ref, file)
}

// openPlain returns the archive, or a decompressed copy, as members are read out of order.
func openPlain(ctx context.Context, opts Options) (*os.File, error) {
	file, err := os.Open(opts.Location)
	if err != nil {
		return nil, err
	}
	start := make([]byte, 16)
	n, _ := file.ReadAt(start, 0) // whatever is wrong, the tar reader finds it too
	if compression.Detect(start[:n]) == compression.None {
		return file, nil
	}
	defer file.Close()
	plain, err := os.Create(opts.Scratch)
	if err != nil {
		return nil, err
	}
	err = Decompress(ctx, plain, file, opts.MaxBytes)
	if err == nil {
		_, err = plain.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, plain.Close())
	}
	return plain, nil
}

func listMembers(file *os.File) (map[string]member, error) {
	members := map[string]member{}
	reader := tar.NewReader(file)
	for range maxMembers {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return members, nil
		}
		if err != nil {
			return nil, fmt.Errorf("it is not a whole tar archive (%w); give the output of `docker save`, or an OCI layout", err)
		}
		switch name := path.Clean(header.Name); header.Typeflag {
		case tar.TypeReg:
			offset, err := file.Seek(0, io.SeekCurrent)
			if err != nil {
				return nil, err
			}
			members[name] = member{offset: offset, size: header.Size}
		case tar.TypeSymlink: // Docker saves a repeated layer so
			members[name] = member{link: path.Join(path.Dir(name), header.Linkname)}
		case tar.TypeLink:
			members[name] = member{link: path.Clean(header.Linkname)}
		}
	}
	return nil, fmt.Errorf("it has more than %d files, so it is no saved image; use `docker save`, not `docker export`", maxMembers)
}

// Decompress copies plain, gzip, zstd, bzip2 or xz data as plain, and fails if that is more than limit.
func Decompress(ctx context.Context, to io.Writer, from io.Reader, limit int64) error {
	plain, err := compression.DecompressStream(from)
	if err != nil {
		return err
	}
	defer plain.Close()
	const step = 4 << 20
	for left := limit; left >= 0; {
		n, err := io.CopyN(to, plain, min(step, left+1))
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		left -= n
	}
	return fmt.Errorf("it expands to more than the %s allowed; keep large data on a shared file system", humanize.IBytes(uint64(limit)))
}
