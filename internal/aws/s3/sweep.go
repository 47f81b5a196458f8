package s3

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
)

// ExpireUploads aborts the uploads that are older than UploadLifetime.
func (s *Store) ExpireUploads(ctx context.Context, now time.Time) error {
	var stale []string
	err := s.options.DB.View(ctx, func(tx *store.Tx) error {
		return uploads.Each(tx, func(u *Upload) {
			if now.Sub(u.StartedAt) > UploadLifetime {
				stale = append(stale, u.ID)
			}
		})
	})
	for _, id := range stale {
		err = errors.Join(err, s.update(ctx, func(c *change) error { return c.dropUpload(id) }))
	}
	return err
}

// contentName is the form of the names that write gives.
var contentName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-9a-f]{12}-[0-9a-f]{20}$`) })

// ContentFiles lists the files of a folder that a Store wrote. Any other is not ours to touch.
func ContentFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if entry.Type().IsRegular() && contentName().MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// StraysDir holds the content that Sweep has set aside.
func (s *Store) StraysDir() string { return filepath.Join(s.options.Dir, "strays") }

// Sweep sets aside the files that earlier runs left without a record, and puts
// back those that have one again, as when the right database has returned. It is
// safe while the store is in use, since a file never gains a record in a later run.
func (s *Store) Sweep(ctx context.Context) error {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	present, presentErr := ContentFiles(s.options.Dir)
	strays, straysErr := ContentFiles(s.StraysDir())
	if err := errors.Join(presentErr, straysErr); err != nil {
		return err
	}
	recorded := map[string]bool{}
	err := s.options.DB.View(ctx, func(tx *store.Tx) error {
		return errors.Join(
			versions.Each(tx, func(o *Object) { recorded[o.File] = true }),
			parts.Each(tx, func(p *Part) { recorded[p.File] = true }),
		)
	})
	if err != nil {
		return err
	}
	unrecorded := slices.DeleteFunc(present, func(file string) bool { return recorded[file] || strings.HasPrefix(file, s.run) })
	claimed := slices.DeleteFunc(strays, func(file string) bool { return !recorded[file] })
	return errors.Join(moveFiles(claimed, s.StraysDir(), s.options.Dir), moveFiles(unrecorded, s.options.Dir, s.StraysDir()))
}

func moveFiles(names []string, from, to string) error {
	if len(names) == 0 {
		return nil
	}
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	for _, name := range names {
		// One may have gone with its object meanwhile.
		if err := os.Rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// EraseStrays deletes what Sweep has set aside.
func (s *Store) EraseStrays(ctx context.Context) error {
	// The first sweep of this run may not yet have put back what is wanted.
	if err := s.Sweep(ctx); err != nil {
		return err
	}
	strays, err := ContentFiles(s.StraysDir())
	for _, file := range strays {
		err = errors.Join(err, os.Remove(filepath.Join(s.StraysDir(), file)))
	}
	return err
}

// BytesByBucket adds up every version of every object.
func (s *Store) BytesByBucket(ctx context.Context) (map[string]int64, error) {
	sizes := map[string]int64{}
	err := s.options.DB.View(ctx, func(tx *store.Tx) error {
		return versions.Each(tx, func(o *Object) { sizes[o.Bucket] += o.Size })
	})
	return sizes, err
}
