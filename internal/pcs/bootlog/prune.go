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

// Prune deletes journals, the longest unchanged first, until the rest are
// within the bounds. It spares those of live instances.
func (s Store) Prune(keep Retention, now time.Time, live func(instanceID string) bool) error {
	type journal struct {
		path string
		fs.FileInfo
	}
	var all []journal
	var total int64
	paths, err := fs.Glob(os.DirFS(s.dir), "pcs_*/i-*.jsonl") // any other file is not Muster's
	for _, path := range paths {
		path = filepath.Join(s.dir, path)
		if info, err := os.Stat(path); err == nil { // its cluster may have just been deleted
			all, total = append(all, journal{path, info}), total+info.Size()
		}
	}
	slices.SortFunc(all, func(a, b journal) int { return a.ModTime().Compare(b.ModTime()) })
	for _, j := range all {
		if total <= keep.Bytes && now.Sub(j.ModTime()) <= keep.Age {
			break
		}
		if !live(strings.TrimSuffix(j.Name(), ".jsonl")) {
			err, total = errors.Join(err, os.RemoveAll(j.path)), total-j.Size()
		}
	}
	return err
}
