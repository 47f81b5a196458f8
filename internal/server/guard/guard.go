// Package guard stops a server from starting on a store that cannot account for
// what is beside it. Such a server would end every instance that the store lacks.
package guard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// AcceptFlag is the flag of `muster up` and `muster serve` that overrides the guard.
const AcceptFlag = "accept-store"

// Guard checks one start, in two steps: CheckFolder before the store is opened,
// which would change it, and CheckInstances once the providers are open.
type Guard struct {
	StateDir statedir.Dir
	// Accept is the operator's word that the store is to be used as it is.
	Accept bool
	// Restored says that a backup has been restored into StateDir at some time.
	Restored bool

	// accepting is true once the store is known to be behind, and to be used all the same.
	accepting bool
}

// CheckFolder compares the store with the other files of the state folder.
func (g *Guard) CheckFolder(ctx context.Context) error {
	recorded, err := store.RecordedGeneration(g.StateDir.GenerationPath())
	if err != nil {
		return err
	}
	used, err := wasUsed(g.StateDir)
	if err != nil {
		return err
	}
	found, err := store.Inspect(ctx, g.StateDir.StorePath())
	if err != nil {
		return fmt.Errorf("read %s: %w", g.StateDir.StorePath(), err)
	}

	switch found.Condition {
	case store.Foreign:
		return notOurs(g.StateDir.StorePath())
	case store.Damaged:
		return fmt.Errorf("%s is damaged. Nothing has been changed. Put a sound copy in its place, or restore a backup with "+
			"`muster down` and `muster restore --replace FILE`, or move it away and run `muster up --%s`", g.StateDir.StorePath(), AcceptFlag)
	case store.Mismatched:
		return g.refuseOrDropLog(fmt.Sprintf("is an older copy than the %s-wal beside it, and lacks what was stored between the two", statedir.StoreName))
	case store.Missing, store.Empty:
		if !used {
			return CheckUnclaimed(g.StateDir, g.StateDir.ObjectsDir(), g.StateDir.BootLogDir(), g.StateDir.ProviderDir())
		}
		state := map[store.Condition]string{store.Missing: "missing", store.Empty: "empty"}[found.Condition]
		return g.refuseOrDropLog("is " + state + ", but a server has used this folder before")
	}
	switch {
	case recorded == nil:
		g.accepting = g.Restored // a restore takes the record away, and the next start makes another
	case found.Generation.Lineage != recorded.Lineage:
		return g.refuseUnlessAccepted("is not the store that the last server used, but an older copy or another installation's")
	case !found.Generation.Includes(*recorded):
		return g.refuseUnlessAccepted(fmt.Sprintf("is older than the data beside it: it lacks the last server's last %d changes, "+
			"as when an older copy is put back or %s-wal is removed", recorded.Number-found.Generation.Number, statedir.StoreName))
	}
	return nil
}

// refuseOrDropLog is refuseUnlessAccepted for a store that any write-ahead log beside
// it does not belong to. SQLite would delete the log or mix the two, so it is set aside.
func (g *Guard) refuseOrDropLog(fault string) error {
	if err := g.refuseUnlessAccepted(fault); err != nil {
		return err
	}
	log := g.StateDir.StorePath() + "-wal"
	if info, err := os.Stat(log); err != nil || info.Size() == 0 {
		return ignoreMissing(err)
	}
	folder, err := NewReplacedDir(g.StateDir, time.Now())
	if err != nil {
		return err
	}
	return os.Rename(log, filepath.Join(folder, filepath.Base(log)))
}

// ReplacedPrefix starts the name of each folder, in the state folder's BackupDir, of files that have been set aside.
const ReplacedPrefix = "replaced-"

// NewReplacedDir makes such a folder.
func NewReplacedDir(dir statedir.Dir, now time.Time) (string, error) {
	if err := os.MkdirAll(dir.BackupDir(), 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(dir.BackupDir(), ReplacedPrefix+now.UTC().Format("20060102-150405-"))
}

// refuseUnlessAccepted is given what is wrong with the store, as the rest of a sentence.
func (g *Guard) refuseUnlessAccepted(fault string) error {
	if g.Accept {
		g.accepting = true
		return nil
	}
	return fmt.Errorf(`%s %s.
Nothing has been erased, and any jobs run on. To go on, do one of these:
  - Put back the right %s with its %[3]s-wal, if it has one, and start again.
  - Restore a backup: `+"`muster down`, `muster restore --replace FILE`, `muster up`"+`.
  - Use the store as it is: `+"`muster up --%s`, or `muster serve --%[4]s`"+`. That ends the instances
    that it does not know, with their jobs. Data that it does not know is kept, and `+"`muster storage list`"+` shows it`,
		g.StateDir.StorePath(), fault, statedir.StoreName, AcceptFlag)
}

// wasUsed looks for what only a server makes, and only after it has made the store.
func wasUsed(dir statedir.Dir) (bool, error) {
	for _, trace := range []string{dir.GenerationPath(), dir.KubernetesPath(), filepath.Join(dir.ProviderDir(), "holder.lock")} {
		if _, err := os.Lstat(trace); err == nil {
			return true, nil
		}
	}
	for _, pattern := range []string{"volumes/*", "pools/*/fs-*"} {
		if found, _ := fs.Glob(os.DirFS(dir.ProviderDir()), pattern); len(found) > 0 { // it fails only for a bad pattern
			return true, nil
		}
	}
	if last, _ := dir.LastServer(); last.Egress != "" { // a file that cannot be read proves nothing
		return true, nil
	}
	if info, err := os.Stat(dir.ObjectsDir()); err != nil || !info.IsDir() {
		return false, ignoreMissing(err)
	}
	content, err := s3.ContentFiles(dir.ObjectsDir())
	return len(content) > 0, err
}

// CheckUnclaimed fails if Muster is new to a state folder, and one of the given folders in it has content already.
func CheckUnclaimed(dir statedir.Dir, folders ...string) error {
	if used, err := wasUsed(dir); used || err != nil {
		return err
	}
	for _, folder := range folders {
		entries, err := os.ReadDir(folder)
		if ignoreMissing(err) != nil {
			return err
		}
		for _, entry := range entries {
			if entry.Name() != "lost+found" { // the folder may be a disk of its own
				return notOurs(filepath.Join(folder, entry.Name()))
			}
		}
	}
	return nil
}

func notOurs(path string) error {
	return fmt.Errorf("%s is where Muster keeps its own files, but Muster did not write it, and has left it untouched; "+
		"move it away, or set MUSTER_HOME to a folder of Muster's own", path)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
