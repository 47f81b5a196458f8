package backup

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/guard"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// unfinishedPath exists while a state folder is part old and part restored.
func unfinishedPath(dir statedir.Dir) string { return filepath.Join(dir.BackupDir(), "unfinished") }

// CheckWhole fails if a restore into a state folder was cut short.
func CheckWhole(dir statedir.Dir) error {
	if disk.Exists(unfinishedPath(dir)) {
		return fmt.Errorf("a restore into %s was cut short; run `muster restore` again", dir)
	}
	return nil
}

// WasRestored reports whether a backup has ever been restored into a state folder.
func WasRestored(dir statedir.Dir) bool { return disk.Exists(pendingDir(dir)) }

// Outcome is what a restore has done.
type Outcome struct {
	// Displaced is the folder of what was there before, or "" if nothing was.
	Displaced string `json:"displaced,omitempty"`
	Keys      Keys   `json:"keys,omitzero"`
}

// Restore puts the backup into a state folder, which the caller has locked. An
// installation that is there is refused, unless replace is true. The cache
// stays where it is, should that be inside the folder.
func (a *Archive) Restore(ctx context.Context, dir statedir.Dir, cache string, replace bool) (outcome Outcome, err error) {
	if disk.Exists(dir.StorePath()) && !replace && CheckWhole(dir) == nil {
		return Outcome{}, fmt.Errorf("%s holds an installation; pass --replace to put the backup in its place, or set MUSTER_HOME to another folder", dir)
	}
	// All else that is in the way is moved aside.
	if !disk.Exists(dir.StorePath()) && CheckWhole(dir) == nil {
		if err := guard.CheckUnclaimed(dir, dir.ProviderDir()); err != nil {
			return Outcome{}, err
		}
	}
	var room unix.Statfs_t
	if err := unix.Statfs(string(dir), &room); err != nil {
		return Outcome{}, err
	}
	noRoom := fmt.Errorf("the disk of %s has no room for the backup's %d MiB, and nothing was changed; free some", dir, a.bytes>>20+1)
	if room.Bavail*uint64(room.Bsize) < a.bytes {
		return Outcome{}, noRoom
	}
	incoming := filepath.Join(dir.BackupDir(), "incoming")
	defer func() {
		_ = os.RemoveAll(incoming)     // or the next restore does
		_ = os.Remove(dir.BackupDir()) // fails unless it is empty
	}()
	if err := a.unpack(ctx, incoming); errors.Is(err, syscall.ENOSPC) {
		return Outcome{}, noRoom
	} else if err != nil {
		return Outcome{}, err
	}
	if outcome.Keys, err = settleKeys(ctx, dir, statedir.Dir(filepath.Join(incoming, stateDirPrefix))); err != nil {
		return Outcome{}, err
	}
	if outcome.Displaced, err = swapIn(dir, cache, incoming); err != nil {
		return outcome, err
	}
	// What the last `muster down` did, it did to other jobs than the backup's.
	_, err = dir.TakeInterruptedJobs()
	return outcome, errors.Join(err, dir.ForgetStop())
}

// unpack leaves all on disk, with a store that this release can open.
func (a *Archive) unpack(ctx context.Context, into string) error {
	if err := errors.Join(os.RemoveAll(into), os.MkdirAll(filepath.Join(into, slurmPrefix), 0o700)); err != nil {
		return err
	}
	for _, entry := range a.entries {
		if err := a.unpackEntry(ctx, filepath.Join(into, entry.Name), entry); err != nil {
			return fmt.Errorf("unpack %.200q: %w", entry.Name, err)
		}
	}
	db, err := store.Open(ctx, filepath.Join(into, stateDirPrefix, statedir.StoreName))
	if errors.Is(err, store.ErrNewerFormat) {
		return fmt.Errorf("%s %w", a.file.Name(), newer(a.MusterVersion))
	} else if err != nil {
		return fmt.Errorf("the backup's store cannot be used: %w", err)
	}
	if err := db.Close(); err != nil {
		return err
	}
	folder, err := os.Open(into)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(folder.Fd())), folder.Close())
}

func (a *Archive) unpackEntry(ctx context.Context, path string, entry *zip.File) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600|entry.Mode()&0o100)
	if err != nil {
		return err
	}
	// Boot logs are pruned by their age.
	return errors.Join(a.copyEntry(ctx, file, entry), file.Close(), os.Chtimes(path, time.Time{}, entry.Modified))
}

// swapIn only renames, and deletes nothing.
func swapIn(dir statedir.Dir, cache, incoming string) (displaced string, err error) {
	tops, err := os.ReadDir(filepath.Join(incoming, stateDirPrefix))
	if err != nil {
		return "", err
	}
	present, err := os.ReadDir(string(dir))
	if err != nil {
		return "", err
	}
	// An old log of writes would be played into the new store, and the old generation would have it refused.
	leaving := []string{dir.StorePath() + "-wal", dir.StorePath() + "-shm", dir.StorePath() + "-journal", dir.GenerationPath(), pendingDir(dir)}
	// What the backup lacks goes too: its store would take today's objects for strays.
	for _, entry := range present {
		if place := filepath.Join(string(dir), entry.Name()); isReplaced(entry.Name()) && !strings.HasPrefix(cache+"/", place+"/") {
			leaving = append(leaving, place)
		}
	}
	arriving := map[string]string{pendingDir(dir): filepath.Join(incoming, slurmPrefix)}
	for _, top := range tops {
		place := filepath.Join(string(dir), top.Name())
		leaving, arriving[place] = append(leaving, place), filepath.Join(incoming, stateDirPrefix, top.Name())
	}
	if displaced, err = guard.NewReplacedDir(dir, time.Now()); err != nil {
		return "", err
	}
	if err := errors.Join(os.WriteFile(unfinishedPath(dir), nil, 0o600), syncDir(dir.BackupDir())); err != nil {
		return "", err
	}
	for _, place := range leaving {
		if err := os.Rename(place, filepath.Join(displaced, filepath.Base(place))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	for place, from := range arriving {
		if err := os.Rename(from, place); err != nil {
			return "", err
		}
	}
	if os.Remove(displaced) == nil { // it was empty
		displaced = ""
	}
	if err := errors.Join(syncDir(string(dir)), syncDir(dir.BackupDir())); err != nil {
		return "", err
	}
	return displaced, os.Remove(unfinishedPath(dir))
}

// isReplaced is false of the operator's own files, which stay unless the backup has one of the same name.
func isReplaced(name string) bool {
	return name == config.FileName || statedir.IsCopied(name) && statedir.IsOwnName(name)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
