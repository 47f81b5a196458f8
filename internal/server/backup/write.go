package backup

import (
	"archive/zip"
	"compress/flate"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Service is the server's part: it writes backups, and gives controllers what was restored.
type Service struct {
	StateDir statedir.Dir
	// Cache is left out, should it be inside StateDir.
	Cache    string
	Version  string
	DB       *store.DB
	Clusters *cluster.Service
	Machine  func(instanceID string) slurm.PipedMachine

	writing sync.Mutex
}

// Write writes a backup while the installation runs. After an error, what was written is of no use.
func (s *Service) Write(ctx context.Context, to io.Writer) error {
	if !s.writing.TryLock() {
		return errors.New("another backup is being made; wait for it to end")
	}
	defer s.writing.Unlock()
	frozen := filepath.Join(s.StateDir.BackupDir(), "frozen")
	defer func() { _ = os.RemoveAll(frozen) }() // or the next backup does
	clusters, err := s.freeze(ctx, frozen)
	if errors.Is(err, syscall.ENOSPC) {
		return fmt.Errorf("the disk of %s has no room for a copy of %s, which a backup needs for a moment; free some", s.StateDir, statedir.StoreName)
	} else if err != nil {
		return err
	}

	w := newWriter(to, s.Version)
	// The controllers go first, so that their state is close in time to the store's.
	for _, c := range clusters {
		if err := s.addCluster(ctx, w, c); err != nil {
			return fmt.Errorf("back up the cluster %s in %s: %w", c.Name, c.Region, err)
		}
	}
	if err := w.addTree(frozen, func(string) bool { return true }, ""); err != nil {
		return err
	}
	objects := filepath.Base(s.StateDir.ObjectsDir())
	if err := w.addTree(string(s.StateDir), func(top string) bool { return statedir.IsCopied(top) && top != objects }, s.Cache); err != nil {
		return err
	}
	return w.finish()
}

// freeze fills a folder with the store and the objects as they are at one
// moment, and returns that moment's clusters. An object's file never changes,
// and is removed only after its record, so a link to it is as good as a copy.
func (s *Service) freeze(ctx context.Context, dir string) (clusters []*cluster.Cluster, err error) {
	links := filepath.Join(dir, filepath.Base(s.StateDir.ObjectsDir()))
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(links, 0o700)); err != nil {
		return nil, err
	}
	err = s.DB.CopyTo(ctx, filepath.Join(dir, statedir.StoreName), func() error {
		if clusters, err = s.Clusters.AllClusters(ctx); err != nil {
			return err
		}
		files, err := os.ReadDir(s.StateDir.ObjectsDir())
		for _, file := range files {
			from, to := filepath.Join(s.StateDir.ObjectsDir(), file.Name()), filepath.Join(links, file.Name())
			if !file.Type().IsRegular() {
				continue
			}
			if err := os.Link(from, to); errors.Is(err, syscall.EXDEV) {
				return fmt.Errorf("%s is on another file system than the rest of the state folder; a backup needs them on one", s.StateDir.ObjectsDir())
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return err
	})
	return clusters, err
}

// writer writes an archive.
type writer struct {
	zip *zip.Writer
	manifest
}

func newWriter(to io.Writer, version string) *writer {
	w := &writer{zip.NewWriter(to), manifest{Summary{format, version, time.Now().UTC(), []Cluster{}, nil}, map[string]string{}}}
	// The server shares its host with jobs.
	compressor, _ := flate.NewWriter(nil, flate.BestSpeed) // the level is valid
	w.zip.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) {
		compressor.Reset(out)
		return compressor, nil
	})
	return w
}

func (w *writer) add(name string, mode fs.FileMode, modified time.Time, fill func(io.Writer) error) error {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: modified}
	header.SetMode(mode)
	entry, err := w.zip.CreateHeader(header)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := fill(io.MultiWriter(entry, hash)); err != nil {
		return err
	}
	w.Digests[name] = hex.EncodeToString(hash.Sum(nil))
	return nil
}

// addTree adds, as the state folder's, the files in and below the wanted entries
// of dir, except those below skipped. A link to a file is taken as that file.
func (w *writer) addTree(dir string, wanted func(top string) bool, skipped string) error {
	tops, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, top := range tops {
		if !wanted(top.Name()) {
			continue
		}
		err := fs.WalkDir(os.DirFS(dir), top.Name(), func(name string, entry fs.DirEntry, err error) error {
			switch full := filepath.Join(dir, name); {
			case err == nil && entry.IsDir() && full == skipped:
				return fs.SkipDir
			case err == nil && !entry.IsDir():
				err = w.addFile(path.Join(stateDirPrefix, name), full)
			}
			if errors.Is(err, fs.ErrNotExist) { // such as a log that has just been pruned
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) addFile(name, from string) error {
	if info, err := os.Stat(from); err != nil || !info.Mode().IsRegular() {
		return err
	}
	if !fs.ValidPath(name) {
		return fmt.Errorf("the name of %q is not UTF-8; rename it, or move it out of the state folder", from)
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return w.add(name, info.Mode(), info.ModTime(), func(to io.Writer) error {
		_, err := io.Copy(to, io.LimitReader(file, info.Size())) // a log may grow for ever
		return err
	})
}

func (w *writer) finish() error {
	text, err := json.MarshalIndent(w.manifest, "", " ")
	if err != nil {
		return err
	}
	err = w.add(manifestName, 0o600, w.CreatedAt, func(to io.Writer) error { _, err := to.Write(text); return err })
	if err != nil {
		return err
	}
	return w.zip.Close()
}
