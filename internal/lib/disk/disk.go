// Package disk says when a file system is full, for the server and the agent alike.
package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// FullBelow is the room, in bytes, with which a file system counts as full. What
// fails to write often removes its part of a file, so a full disk seldom has none at all.
const FullBelow = 8 << 20

// fewestFiles is about what the launch of one instance makes.
const fewestFiles = 200

// Free returns the room that a user other than root has at a path. It is 0 where no more files can be made.
func Free(path string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return 0, err
	}
	if stat.Files > 0 && stat.Ffree < fewestFiles { // some file systems do not count their files
		return 0, nil
	}
	return int64(stat.Bavail) * stat.Bsize, nil
}

// IsFull is false for a path that cannot be looked at.
func IsFull(path string) bool {
	free, err := Free(path)
	return err == nil && free < FullBelow
}

// Size returns the size of the file system at a path.
func Size(path string) (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	return int64(stat.Blocks) * stat.Bsize, err
}

// Spare returns how much nodes' own disks may still take at a path, which is
// negative once something else has eaten into the margin that they leave free.
func Spare(path string) (spare, margin int64, err error) {
	size, sizeErr := Size(path)
	free, freeErr := Free(path)
	margin = min(1<<30, size/20)
	return free - margin, margin, errors.Join(sizeErr, freeErr)
}
