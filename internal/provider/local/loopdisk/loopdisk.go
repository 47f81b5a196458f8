// Package loopdisk makes a file into an ext4 file system of a fixed size. That gives a
// limit on any host's file system, where quotas need one that was made for them.
package loopdisk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

// blockBytes is the size of the file systems' blocks, and of the devices' sectors.
const blockBytes = 4096

// Runner runs a program of e2fsprogs to its end.
type Runner func(program string, args ...string) error

// Disk is a mounted image. It stays mounted until it is closed and no container has it, and then its loop device goes too.
type Disk struct {
	image, device string
	top           *os.File
	flushing      atomic.Bool
}

// mount mounts an image at target, which it makes.
func mount(image, target, options string) (*Disk, error) {
	device, err := attach(image)
	if err != nil {
		return nil, err
	}
	defer func() { _ = device.Close() }()
	if err := os.MkdirAll(target, 0o755); err != nil {
		return nil, err
	}
	// Reading every bitmap ahead would cost megabytes for each disk. Linux before 5.13 does not do that, and refuses the option.
	options += ",noinit_itable"
	err = unix.Mount(device.Name(), target, "ext4", unix.MS_NODEV, options+",no_prefetch_block_bitmaps")
	if errors.Is(err, unix.EINVAL) {
		err = unix.Mount(device.Name(), target, "ext4", unix.MS_NODEV, options)
	}
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", image, err)
	}
	top, err := os.Open(target)
	if err != nil {
		return nil, err
	}
	return &Disk{image: image, device: device.Name(), top: top}, nil
}

// lockImage opens an image that nothing has mounted. A loop device keeps the open file, and
// so the lock, for as long as it lasts, which is a moment longer than its last container.
func lockImage(path string) (*os.File, error) {
	image, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	err = retry.While(context.Background(), unix.EWOULDBLOCK, 30*time.Second, func() error {
		return unix.Flock(int(image.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s is still mounted: %w", path, err), image.Close())
	}
	return image, nil
}

// attach returns a loop device for an image. The kernel frees the device when nothing has it open or mounted.
func attach(path string) (device *os.File, err error) {
	image, err := lockImage(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = image.Close() }()
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = control.Close() }()
	// Direct I/O keeps the host from caching a second copy of every page.
	config := unix.LoopConfig{Fd: uint32(image.Fd()), Size: blockBytes}
	config.Info.Flags = unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO
	// Another launch may take the free device first.
	err = retry.While(context.Background(), unix.EBUSY, 30*time.Second, func() error {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return err
		}
		device, err = os.OpenFile("/dev/loop"+strconv.Itoa(number), os.O_RDWR, 0)
		if err != nil {
			return err
		}
		if err := unix.IoctlLoopConfigure(int(device.Fd()), &config); err != nil {
			return errors.Join(err, device.Close())
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("get a loop device: %w", err)
	}
	return device, nil
}

// Path leads to the top folder for this process, even once the disk has no mount point.
func (d *Disk) Path() string { return fmt.Sprintf("/proc/self/fd/%d", d.top.Fd()) }

// Close lets go of the disk.
func (d *Disk) Close() error { return d.top.Close() }

// Usage is how full a disk is, in bytes.
type Usage struct {
	// Free is what users can still write. It is less than Size minus Used while the host is short of room.
	Size, Used, Free int64
	// Unwritten is the part of Used that is still in memory, and has no room on the host's disk yet.
	Unwritten int64
	// OnHost is what the image takes there.
	OnHost int64
}

// Usage measures the disk, which takes microseconds.
func (d *Disk) Usage() (Usage, error) {
	var inside unix.Statfs_t
	var image unix.Stat_t
	if err := errors.Join(unix.Statfs(d.Path(), &inside), unix.Stat(d.image, &image)); err != nil {
		return Usage{}, err
	}
	used := int64(inside.Blocks-inside.Bfree) * blockBytes
	return Usage{
		Size: int64(inside.Blocks) * blockBytes, Used: used, Free: int64(inside.Bavail) * blockBytes,
		Unwritten: max(0, used-image.Blocks*512), OnHost: image.Blocks * 512,
	}, nil
}

// BeginFlush writes what is still in memory to the image, in the background.
func (d *Disk) BeginFlush() {
	if d.flushing.Swap(true) {
		return
	}
	go func() {
		defer d.flushing.Store(false)
		if raw, err := d.top.SyscallConn(); err == nil { // This keeps the descriptor through a Close.
			_ = raw.Control(func(fd uintptr) { _ = unix.Syncfs(int(fd)) }) // A failure is the writer's to hear of.
		}
	}()
}

// Withhold keeps so many of the disk's free bytes from every writer, in place of what it kept before.
// They then get ENOSPC. A sparse image whose host ran out of room would instead lose data that it had accepted.
func (d *Disk) Withhold(bytes int64) error {
	// ext4 needs some of this reserve for itself, to write out what it has accepted.
	const leastBlocks = 1024
	return os.WriteFile(d.setting("reserved_clusters"), strconv.AppendInt(nil, max(bytes/blockBytes, leastBlocks), 10), 0)
}

// IsDamaged reports whether ext4 has found that it lost some of its own records.
func (d *Disk) IsDamaged() bool {
	count, err := os.ReadFile(d.setting("errors_count"))
	return err == nil && strings.TrimSpace(string(count)) != "0"
}

func (d *Disk) setting(name string) string {
	return filepath.Join("/sys/fs/ext4", filepath.Base(d.device), name)
}

func ioctl(file *os.File, request uintptr, argument unsafe.Pointer) error {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(argument))
	if errno != 0 {
		return errno
	}
	return nil
}
