// Package diskusage measures files as du does.
package diskusage

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
)

// Of returns the bytes that a file, or a folder with all in it, takes on disk. It follows
// no link, counts a file with several names once, and passes over what vanishes meanwhile.
func Of(ctx context.Context, path string) (total int64, err error) {
	byOwner, err := ByOwner(ctx, path)
	for _, bytes := range byOwner {
		total += bytes
	}
	return total, err
}

// ByOwner is Of for each user id.
func ByOwner(ctx context.Context, path string) (map[int]int64, error) {
	const blockBytes = 512 // the unit of stat's count, whatever the file system's
	type fileID struct{ device, inode uint64 }
	bytes := map[int]int64{}
	counted := map[fileID]bool{}
	err := filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		id := fileID{stat.Dev, stat.Ino}
		if !counted[id] {
			bytes[int(stat.Uid)] += stat.Blocks * blockBytes
		}
		if stat.Nlink > 1 && !entry.IsDir() {
			counted[id] = true
		}
		return ctx.Err()
	})
	return bytes, err
}
