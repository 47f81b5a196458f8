package bootlog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Retention bounds what is kept of instances that have gone.
type Retention struct {
	Age   time.Duration
	Bytes int64
}

// logFile is one boot log on disk.
type logFile struct {
	path string
	fs.FileInfo
}

// Prune deletes boot logs, oldest first, until the rest are within the bounds. It spares those of live instances.
func (s Store) Prune(keep Retention, now time.Time, live func(instanceID string) bool) error {
	files, err := s.oldestFirst()
	var total int64
	for _, file := range files {
		total += file.Size()
	}
	for _, file := range files {
		if total <= keep.Bytes && now.Sub(file.ModTime()) <= keep.Age {
			break
		}
		if live(strings.TrimSuffix(file.Name(), ".jsonl")) {
			continue
		}
		err = errors.Join(err, os.RemoveAll(file.path))
		total -= file.Size()
	}
	return err
}

// oldestFirst lists the boot logs by when they were last written. A file with any other name is not Muster's, and is left out.
func (s Store) oldestFirst() ([]logFile, error) {
	names, err := fs.Glob(os.DirFS(s.dir), "pcs_*/i-*.jsonl")
	var files []logFile
	for _, name := range names {
		path := filepath.Join(s.dir, name)
		info, err := os.Stat(path)
		if err != nil {
			continue // Its cluster may have just been deleted.
		}
		files = append(files, logFile{path, info})
	}
	slices.SortFunc(files, func(a, b logFile) int { return a.ModTime().Compare(b.ModTime()) })
	return files, err
}
