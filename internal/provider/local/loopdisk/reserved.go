package loopdisk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/disk"
)

// The files of a Reserved volume's folder. Their names are a stored format.
const (
	imageName = "volume.ext4"
	// copiedName is a whole image, beside which the plain files that it was made from may still be.
	copiedName = imageName + ".copied"
)

// Reserved is a lasting volume whose blocks are all taken from the host beforehand, so that
// nothing else can fill it. It is a folder with one image, or with plain files until it is converted.
type Reserved struct {
	Folder string
	// Room is the free space that it is given. It grows when half of that is used.
	Room int64
	Run  Runner
}

func (r Reserved) image() string { return filepath.Join(r.Folder, imageName) }

// IsConverted reports whether the volume's files are in an image.
func (r Reserved) IsConverted() bool {
	return isImage(r.image()) || isImage(filepath.Join(r.Folder, copiedName))
}

// isImage is false of anything that an instance can have made, which the host must never mount or check.
func isImage(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Uid == 0
}

// Convert moves the folder's files, which take so many bytes, into an image whose top folder has an owner.
// A failure or a crash leaves either the plain files whole, or an image that Mount finishes.
func (r Reserved) Convert(used int64, owner int) error {
	draft := filepath.Join(filepath.Dir(r.Folder), "."+filepath.Base(r.Folder)+".new")
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft) }() // there is none after a success
	if err := allocate(draft, r.sizeFor(used)); err != nil {
		return err
	}
	// Slurm keeps a folder and two small files for each job, hence an inode for each block.
	err := r.Run("mke2fs", "-q", "-F", "-t", "ext4", "-b", strconv.Itoa(blockBytes), "-i", strconv.Itoa(blockBytes), "-m", "0",
		"-J", "size=16", "-E", fmt.Sprintf("lazy_itable_init=1,lazy_journal_init=1,nodiscard,root_owner=%d:%[1]d", owner),
		"-d", r.Folder, draft)
	if err != nil {
		return err
	}
	return r.rename(draft, copiedName)
}

// sizeFor adds an eighth for the file system's own tables.
func (r Reserved) sizeFor(used int64) int64 {
	const mebibyte = 1 << 20
	return (used + r.Room) / 8 * 9 / mebibyte * mebibyte
}

// finishConversion removes the plain files, once an image has them all.
func (r Reserved) finishConversion() error {
	copied := filepath.Join(r.Folder, copiedName)
	if !isImage(copied) {
		return nil
	}
	entries, err := os.ReadDir(r.Folder)
	for _, entry := range entries {
		if entry.Name() != copiedName {
			err = errors.Join(err, os.RemoveAll(filepath.Join(r.Folder, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	return r.rename(copied, imageName)
}

// rename gives a file a name in the folder, so that a power cut does not undo it.
func (r Reserved) rename(from, name string) error {
	if err := os.Rename(from, filepath.Join(r.Folder, name)); err != nil {
		return err
	}
	folder, err := os.Open(r.Folder)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// Mount mounts a converted volume at target.
func (r Reserved) Mount(target string) (*Disk, error) {
	if err := r.finishConversion(); err != nil {
		return nil, err
	}
	mounted, err := mount(r.image(), target, "errors=remount-ro")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(filepath.Join(target, "lost+found")) // It stays if it has anything. e2fsck makes one when it needs it.
	return mounted, nil
}

// SizeWanted returns the size to which a mounted volume should grow, or 0.
func (r Reserved) SizeWanted(mounted *Disk) (int64, error) {
	usage, usageErr := mounted.Usage()
	image, imageErr := os.Stat(r.image())
	if err := errors.Join(usageErr, imageErr); err != nil {
		return 0, err
	}
	if usage.Free >= r.Room/2 {
		return 0, nil
	}
	return max(r.sizeFor(usage.Used), image.Size()), nil
}

// GrowMounted enlarges a volume that is in use. The kernel allows that only with CAP_SYS_RESOURCE.
func (r Reserved) GrowMounted(mounted *Disk, size int64) error {
	if err := allocate(r.image(), size); err != nil {
		return err
	}
	device, err := os.Open(mounted.device)
	if err != nil {
		return err
	}
	if err := errors.Join(unix.IoctlSetInt(int(device.Fd()), unix.LOOP_SET_CAPACITY, 0), device.Close()); err != nil {
		return err
	}
	// resize2fs would look for a mount point, and the disk has none left.
	const resizeFileSystem = 0x40086610 // EXT4_IOC_RESIZE_FS
	blocks := uint64(size / blockBytes)
	return ioctl(mounted.top, resizeFileSystem, unsafe.Pointer(&blocks))
}

// Grow enlarges a volume, once it is no longer mounted.
func (r Reserved) Grow(size int64) error {
	return r.whileUnmounted(func() error {
		if err := allocate(r.image(), size); err != nil {
			return err
		}
		if err := r.Run("resize2fs", "-f", r.image()); err != nil {
			return err
		}
		return allocate(r.image(), size) // resize2fs may have made holes
	})
}

// GiveBack returns the volume's free blocks to the host, for one that is only kept. It does nothing to plain files.
func (r Reserved) GiveBack() error {
	err := r.whileUnmounted(func() error {
		// e2fsck discards nothing in a run that mends anything, be it only the lack of a lost+found, and that run's status is not 0.
		_ = r.Run("e2fsck", "-f", "-p", r.image())
		return r.Run("e2fsck", "-f", "-p", "-E", "discard", r.image())
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (r Reserved) whileUnmounted(work func() error) error {
	if !isImage(r.image()) {
		return fs.ErrNotExist
	}
	image, err := lockImage(r.image())
	if err != nil {
		return err
	}
	return errors.Join(work(), image.Close())
}

// Retake takes from the host whichever of the image's blocks it lacks, as after a copy that left holes.
func (r Reserved) Retake() error {
	image, err := os.Stat(r.image())
	if err != nil {
		return err
	}
	return allocate(r.image(), image.Size())
}

// allocate gives a file, which it may make, blocks for its first so many bytes. It refuses to leave the host's disk full.
func allocate(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	var has unix.Stat_t
	free, err := disk.Free(path)
	if err = errors.Join(err, unix.Fstat(int(file.Fd()), &has)); err != nil {
		return err
	}
	if lacks := size - has.Blocks*512; lacks > 0 && free-lacks < 2*disk.FullBelow {
		err = unix.ENOSPC
	} else {
		err = unix.Fallocate(int(file.Fd()), 0, 0, size)
	}
	if err != nil {
		return fmt.Errorf("set aside %d MiB for %s: %w", size>>20, path, err)
	}
	return nil
}
