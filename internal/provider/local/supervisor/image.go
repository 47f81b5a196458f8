package supervisor

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

// lockImage takes a shared lock that lasts until the file is closed.
func lockImage(path string) (*os.File, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = retry.While(context.Background(), unix.EWOULDBLOCK, 10*time.Second, func() error {
		return unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB)
	})
	if err != nil {
		discard(file)
		return nil, fmt.Errorf("lock the image with %s (is it being removed?): %w", path, err)
	}
	return file, nil
}

// layer is a lower folder of an instance's overlay. It is held open, so moving
// the cache, which does an instance no harm, is not taken for a deletion.
type layer struct {
	folder *os.File
	links  uint64
}

func openLayers(paths []string) (layers []layer, err error) {
	for _, path := range paths {
		folder, err := os.Open(path)
		if err != nil {
			return layers, err
		}
		opened := layer{folder: folder}
		opened.links, err = opened.countLinks()
		layers = append(layers, opened)
		if err != nil {
			return layers, err
		}
	}
	return layers, nil
}

func (l layer) countLinks() (uint64, error) {
	info, err := l.folder.Stat()
	if err != nil {
		return 0, err
	}
	return uint64(info.Sys().(*syscall.Stat_t).Nlink), nil //nolint:unconvert // It has 32 bits on arm64.
}

// isDeleted goes by the count of links, which falls when a folder is deleted
// and, on most file systems, already when one within it is.
func (l layer) isDeleted() bool {
	links, err := l.countLinks()
	return err == nil && links < l.links
}
