package statedir

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Purge deletes all that Muster wrote in the folder, and the folder if that
// empties it. It returns the paths of what else it found there, and left.
// The folder may also be one in BackupDir that a restore has replaced.
func (d Dir) Purge() (kept []string, err error) {
	kinds := layout()
	if filepath.Base(filepath.Dir(string(d))) == backupDir {
		kinds = replacedLayout()
	}
	var found survey
	if err := found.add(string(d), kinds); err != nil {
		return nil, err
	}
	for _, path := range found.own {
		if err := os.RemoveAll(path); err != nil {
			return nil, err // what proves the rest to be Muster's stays for the next try
		}
	}
	for _, path := range append(found.folders, string(d)) {
		_ = unix.Rmdir(path) // fails unless it is empty, and neither a link nor a mount point
	}
	slices.Sort(found.foreign)
	return found.foreign, nil
}

// HasForeignBackupDir reports whether somebody else's files are where a restore would work.
func (d Dir) HasForeignBackupDir() bool {
	entries, _ := os.ReadDir(d.BackupDir()) // one that cannot be read fails the restore anyway
	return len(entries) > 0 && !d.IsInstallation()
}

// survey sorts the paths in a state folder by who wrote them.
type survey struct {
	own, foreign []string
	// folders are Muster's, but may hold foreign files. Each comes after those inside it.
	folders []string
}

func (s *survey) add(dir string, kinds []kind) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, k := range kinds {
		var others []fs.DirEntry
		for _, entry := range entries {
			if !k.matches(entry.Name()) {
				others = append(others, entry)
			} else if err := s.addEntry(filepath.Join(dir, entry.Name()), entry, k); err != nil {
				return err
			}
		}
		entries = others
	}
	for _, entry := range entries {
		s.foreign = append(s.foreign, filepath.Join(dir, entry.Name()))
	}
	return nil
}

func (s *survey) addEntry(path string, entry fs.DirEntry, k kind) error {
	own := false
	switch {
	case k.whole:
		own = entry.IsDir() && !hasMount(path)
	case k.inside == nil:
		own = entry.Type().IsRegular() && (k.isOwn == nil || k.isOwn(path))
	case isFolder(path):
		if err := s.add(path, k.inside()); err != nil {
			return err
		}
		if entry.IsDir() {
			s.folders = append(s.folders, path)
			return nil
		}
		// It is the operator's link to another disk, through which Muster wrote.
	}
	if own {
		s.own = append(s.own, path)
	} else {
		s.foreign = append(s.foreign, path)
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// hasMount reports whether something is mounted at or below a folder. Muster leaves no mount there.
func hasMount(dir string) (found bool) {
	// What cannot be read here cannot be deleted either, and that is reported.
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil
		}
		var stat unix.Statx_t
		err = unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, 0, &stat)
		if err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			found = true
			return fs.SkipAll
		}
		return nil
	})
	return found
}
