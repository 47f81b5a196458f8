package supervisor

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// An instance whose image is deleted runs on with no programs. As a node it
// would fail every job that it is given, and as a controller it would give them,
// so it is ended at once, also while no server runs.

const (
	imageCheckInterval = 250 * time.Millisecond
	lostImageOutput    = "the files of its image were deleted from the image cache"
)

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
	var stat unix.Stat_t
	err := unix.Fstat(int(l.folder.Fd()), &stat)
	return uint64(stat.Nlink), err //nolint:unconvert // it has 32 bits on arm64
}

// isDeleted goes by the count of links, which falls when a folder is deleted
// and, on most file systems, already when one within it is.
func (l layer) isDeleted() bool {
	links, err := l.countLinks()
	return err == nil && links < l.links
}

func (h *holder) watchImages() {
	for range time.Tick(imageCheckInterval) {
		h.mu.Lock()
		for _, inst := range h.instances {
			if inst.pid != 0 && !inst.lostImage && slices.ContainsFunc(inst.layers, layer.isDeleted) {
				inst.lostImage = true
				_ = unix.Kill(inst.pid, unix.SIGKILL) // it may have just ended
			}
		}
		h.mu.Unlock()
	}
}
