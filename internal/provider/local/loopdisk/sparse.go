package loopdisk

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

// RootReserveBytes is the part of a sparse disk that only the host's root and the instance's can fill,
// so that a node whose /tmp is full still keeps its logs and starts steps. An overlay writes as the host's root.
const RootReserveBytes = 64 << 20

// Blanks makes sparse disks, which take from the host only what is written to them, and do not outlast their mount.
// It runs mke2fs once for each size, as writing its few blocks again takes a tenth of the time.
type Blanks struct {
	Run Runner

	mu     sync.Mutex
	bySize map[int64][]extent
}

// extent is a run of an image's blocks that are not all zero.
type extent struct {
	offset int64
	data   []byte
}

// Mount makes an empty disk in the new file image, and mounts it at target.
func (b *Blanks) Mount(image string, size int64, target string) (*Disk, error) {
	if err := b.write(image, size/blockBytes*blockBytes); err != nil {
		return nil, fmt.Errorf("make %s: %w", image, err)
	}
	// With discard, what is deleted is free on the host again.
	whole, err := mount(image, target, fmt.Sprint("discard,nobarrier,errors=continue,resgid=", idmap.HostBase))
	if err != nil {
		return nil, err
	}
	defer func() { _ = whole.Close() }()
	return whole.showOneFolder(target)
}

// showOneFolder puts the disk's only folder in the place of its root. ext4 scatters
// the root's own folders over the inode table, where TakeRoomAhead could not foresee them.
func (d *Disk) showOneFolder(target string) (*Disk, error) {
	folder := filepath.Join(target, "disk")
	if err := errors.Join(os.Rename(filepath.Join(target, "lost+found"), folder), os.Chmod(folder, 0o755)); err != nil {
		return nil, err
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, folder, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", folder, err)
	}
	defer func() { _ = unix.Close(tree) }()
	if err := errors.Join(unix.Unmount(target, unix.MNT_DETACH), unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)); err != nil {
		return nil, fmt.Errorf("mount %s: %w", folder, err)
	}
	top, err := os.Open(target)
	return &Disk{image: d.image, device: d.device, top: top}, err
}

func (b *Blanks) write(image string, size int64) error {
	file, err := os.OpenFile(image, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := file.Truncate(size); err != nil {
		return err
	}
	extents, err := b.blank(file, size)
	if err != nil {
		return err
	}
	for _, extent := range extents {
		if _, err := file.WriteAt(extent.data, extent.offset); err != nil {
			return err
		}
	}
	return nil
}

// blank returns the content of an empty file system. If it is the first of its size, it is made in file.
func (b *Blanks) blank(file *os.File, size int64) ([]extent, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if extents, known := b.bySize[size]; known {
		return extents, nil
	}
	reservePercent := strconv.FormatFloat(100*float64(RootReserveBytes)/float64(size), 'f', 9, 64)
	// There is no journal and no spare superblock, as the disk is never mounted twice.
	err := b.Run("mke2fs", "-q", "-F", "-t", "ext4", "-b", strconv.Itoa(blockBytes), "-I", strconv.Itoa(inodeBytes), "-m", reservePercent, "-G", "4096",
		"-O", "^has_journal,^resize_inode,sparse_super2", "-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0", file.Name())
	if err != nil {
		return nil, err
	}
	extents, err := readExtents(file)
	if err != nil {
		return nil, err
	}
	if b.bySize == nil {
		b.bySize = map[int64][]extent{}
	}
	b.bySize[size] = extents
	return extents, nil
}

func readExtents(file *os.File) (extents []extent, err error) {
	block, zeros := make([]byte, blockBytes), make([]byte, blockBytes)
	for offset := int64(0); ; offset += blockBytes {
		offset, err = file.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) { // only a hole is left
			return extents, nil
		}
		if err != nil {
			return nil, err
		}
		if _, err := file.ReadAt(block, offset); err != nil {
			return nil, err
		}
		if bytes.Equal(block, zeros) {
			continue
		}
		if len(extents) == 0 || extents[len(extents)-1].end() != offset {
			extents = append(extents, extent{offset: offset})
		}
		last := &extents[len(extents)-1]
		last.data = append(last.data, block...)
	}
}

func (e extent) end() int64 { return e.offset + int64(len(e.data)) }
