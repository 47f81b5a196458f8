package supervisor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// removeDisks removes what holders left of instances' disks, and nothing that another put beside them.
func removeDisks(dir Dir) error {
	entries, err := os.ReadDir(dir.disks())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		path := filepath.Join(dir.disks(), entry.Name())
		if entry.IsDir() && (strings.HasPrefix(entry.Name(), ".trash") || isDisk(path)) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	_ = os.Remove(dir.disks()) // fails unless it is empty
	return err
}

// isDisk reports whether a folder has only what makeDisk and runContainer put in one.
func isDisk(path string) bool {
	entries, err := os.ReadDir(path)
	return err == nil && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		if entry.IsDir() {
			return entry.Name() != "upper" && entry.Name() != "work"
		}
		return entry.Name() != "output"
	})
}

func removeSocket(dir Dir) error {
	info, err := os.Lstat(dir.Join(socketName))
	if err != nil || info.Mode().Type() != fs.ModeSocket {
		return nil // if something is in the way, the next holder's listening says so
	}
	return os.Remove(dir.Join(socketName))
}
