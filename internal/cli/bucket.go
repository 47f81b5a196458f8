package cli

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// filling is the count of what one folder came to.
type filling struct {
	stored, unchanged int
	// skipped has what is not a file, or is a link to none within the folder.
	skipped []string
}

func (b bucketFolder) fill(ctx context.Context, c connection, log io.Writer) error {
	var done filling
	_, err := converse(ctx, c, client.FillBucket, client.FillRequest{Bucket: b.bucket, Prefix: b.prefix},
		func(held client.ObjectETags, server io.Writer) (err error) {
			done, err = b.send(held, server)
			return err
		})
	if err != nil {
		return fmt.Errorf("--bucket %s=%s: %w", b.bucket, b.dir, err)
	}
	var r report
	r.line("%s: %s stored, %d unchanged.", b, english.Plural(done.stored, "file", ""), done.unchanged)
	if len(done.skipped) > 0 {
		r.line("Left out, as neither files nor links to files within %s: %s.", b.dir, fault.SomeOf(done.skipped, maxNamesShown))
	}
	_, err = io.WriteString(log, r.String())
	return err
}

// send writes an archive of the files that differ from what is held. Nodes can read
// the bucket, and the folder may be a stranger's, so no link leads out of it.
func (b bucketFolder) send(held client.ObjectETags, to io.Writer) (done filling, err error) {
	root, err := os.OpenRoot(b.dir)
	if err != nil {
		return done, err
	}
	defer func() { _ = root.Close() }()
	buffer := bufio.NewWriterSize(to, 64<<10)
	archive := tar.NewWriter(buffer)
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch key := b.prefix + name; {
		case err != nil:
			return err
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Name() == ".git":
		case !utf8.ValidString(key) || len(key) > s3.MaxKeyBytes:
			return fmt.Errorf("%.200q cannot be a key, which is UTF-8 of at most %d bytes; rename it", key, s3.MaxKeyBytes)
		case entry.IsDir():
		case !entry.Type().IsRegular() && !b.has(name):
			done.skipped = append(done.skipped, name)
		default:
			return done.add(archive, root, name, key, held[key])
		}
		return nil
	})
	if err != nil {
		return done, err
	}
	return done, errors.Join(archive.Close(), buffer.Flush())
}

func (f *filling) add(archive *tar.Writer, root *os.Root, name, key, heldETag string) error {
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() > s3.MaxPutBytes {
		return fmt.Errorf("%s is larger than the limit of %d GiB; move it out of the folder, and store it with `aws s3 cp`", name, s3.MaxPutBytes>>30)
	}
	content := func() io.Reader { return io.NewSectionReader(file, 0, info.Size()) }
	if heldETag != "" {
		sum := md5.New()
		if _, err := io.Copy(sum, content()); err != nil {
			return err
		}
		if hex.EncodeToString(sum.Sum(nil)) == heldETag {
			f.unchanged++
			return nil
		}
	}
	f.stored++
	if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: key, Size: info.Size(), Format: tar.FormatPAX}); err != nil {
		return err
	}
	if _, err := io.CopyN(archive, content(), info.Size()); err != nil {
		return fmt.Errorf("send %s: %w", name, err)
	}
	return nil
}
