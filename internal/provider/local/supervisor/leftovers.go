package supervisor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// trashPrefix begins the name of a folder, among the disks, in which a deleted volume is being erased.
const trashPrefix = ".trash"

// removeDisks removes the disks that dead supervisors left. It spares whatever somebody else has put beside them.
func removeDisks(dir Dir) error {
	entries, err := os.ReadDir(dir.disks())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		path := filepath.Join(dir.disks(), entry.Name())
		if entry.IsDir() && (strings.HasPrefix(entry.Name(), trashPrefix) || isDisk(path)) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	_ = os.Remove(dir.disks()) // fails unless it is empty
	return err
}

// isDisk reports whether a folder has only what stage and startContainer put in one.
func isDisk(path string) bool {
	entries, err := os.ReadDir(path)
	return err == nil && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		if entry.IsDir() {
			return entry.Name() != "upper" && entry.Name() != "work"
		}
		return !slices.Contains([]string{"output", imageOf(RootDisk), imageOf(ScratchDisk)}, entry.Name())
	})
}

func removeSocket(dir Dir) error {
	info, err := os.Lstat(dir.Join(socketName))
	if err != nil || info.Mode().Type() != fs.ModeSocket {
		return nil // if something is in the way, the next supervisor's listening says so
	}
	return os.Remove(dir.Join(socketName))
}
