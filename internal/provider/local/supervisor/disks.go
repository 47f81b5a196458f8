package supervisor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/lib/diskusage"
	"github.com/muster-hpc/muster/internal/lib/reaper"
	"github.com/muster-hpc/muster/internal/provider/local/loopdisk"
)

// disks are the file systems of a fixed size that instances have.
type disks struct {
	dir    Dir
	run    loopdisk.Runner
	blanks loopdisk.Blanks

	// mu is held while a disk is used, so that none is closed meanwhile.
	mu         sync.Mutex
	byInstance map[string][]*mountedDisk
}

type mountedDisk struct {
	*loopdisk.Disk
	// name is that of an instance's own disk. A volume has reserved instead.
	name     string
	reserved loopdisk.Reserved
	// isCut is true if the disk is smaller than was asked for.
	isCut    bool
	withheld int64
	// roomTakenAt is how full the disk was when it last took room ahead.
	roomTakenAt loopdisk.Usage
	metFullHost bool
	// retryGrowthAt keeps a volume that cannot grow from being tried at every look.
	lastUsed      int64
	retryGrowthAt time.Time
}

func newDisks(dir Dir, children *reaper.Reaper) *disks {
	run := func(program string, args ...string) error { return runTool(children, program, args...) }
	return &disks{dir: dir, run: run, blanks: loopdisk.Blanks{Run: run}, byInstance: map[string][]*mountedDisk{}}
}

// runTool runs a system program, and puts its words into the error.
func runTool(children *reaper.Reaper, program string, args ...string) error {
	path, err := LookPath(program)
	if err != nil {
		return err
	}
	fd, err := unix.MemfdCreate(program, unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	words := os.NewFile(uintptr(fd), program)
	defer discard(words)
	cmd := exec.Command(path, args...)
	cmd.Stdout, cmd.Stderr = words, words
	if err := runCommand(children, cmd); err != nil {
		text, _ := os.ReadFile(fdPath(words)) // without them, the status must do
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(text))
	}
	return nil
}

// probe makes a disk, and says why if that cannot be done here.
func (d *disks) probe() error {
	const id, size = "probe", 256 << 20
	if err := os.MkdirAll(d.dir.disk(id), 0o700); err != nil {
		return err
	}
	target := bundlePath(id)
	err := d.mountOwn(id, Disk{Name: RootDisk, Bytes: size}, target)
	d.release(id)
	_, _ = unix.Unmount(target, unix.MNT_DETACH), os.Remove(target) // after a failure there is nothing to undo
	return errors.Join(err, os.RemoveAll(d.dir.disk(id)))
}

func imageOf(name string) string { return name + ".ext4" }

// mountOwn gives an instance an empty disk, which is no larger than the host's.
func (d *disks) mountOwn(id string, wanted Disk, target string) error {
	host, err := disk.Size(d.dir.disks())
	if err != nil {
		return err
	}
	const largest = 4 << 40 // ext4's files end at 16 TiB, and a larger disk is slow to make
	size := min(wanted.Bytes, max(host, 4*loopdisk.RootReserveBytes), largest)
	mounted, err := d.blanks.Mount(filepath.Join(d.dir.disk(id), imageOf(wanted.Name)), size, target)
	if err != nil {
		return err
	}
	d.add(id, &mountedDisk{Disk: mounted, name: wanted.Name, isCut: size < wanted.Bytes})
	d.meter()
	return nil
}

// mountReserved mounts a volume that has room of its own at target. It reports false for one that stays a plain
// folder, because it asks for no room or the host has none to give. The next launch tries again.
func (d *disks) mountReserved(id string, bind Bind, owner int, target string) (bool, error) {
	if !bind.Exclusive {
		return false, nil
	}
	volume := loopdisk.Reserved{Folder: d.dir.Volume(bind.Volume), Room: bind.Room, Run: d.run}
	if !volume.IsConverted() {
		if bind.Room == 0 {
			return false, nil
		}
		used, err := diskusage.Of(context.Background(), volume.Folder)
		if err == nil {
			err = volume.Convert(used, owner)
		}
		if !volume.IsConverted() {
			slog.Warn("a volume has no room of its own", "volume", bind.Volume, "error", err)
			return false, nil
		}
	}
	mounted, err := mountWithRoom(volume, target)
	if err != nil {
		return false, fmt.Errorf("mount volume %s: %w", bind.Volume, err)
	}
	d.add(id, &mountedDisk{Disk: mounted, reserved: volume})
	return true, nil
}

// mountWithRoom first enlarges a volume that has too little left. A volume that cannot have more still serves.
func mountWithRoom(volume loopdisk.Reserved, target string) (*loopdisk.Disk, error) {
	mounted, err := volume.Mount(target)
	if err != nil || volume.Room == 0 {
		return mounted, err
	}
	if err := volume.Retake(); err != nil {
		slog.Warn("a volume lacks some of its room", "error", err)
	}
	size, err := volume.SizeWanted(mounted)
	if err != nil || size == 0 {
		return mounted, nil
	}
	if err := errors.Join(mounted.Close(), unix.Unmount(target, unix.MNT_DETACH)); err != nil {
		return nil, err
	}
	if err := volume.Grow(size); err != nil {
		slog.Warn("a volume cannot grow", "error", err)
	}
	return volume.Mount(target)
}

func (d *disks) add(id string, mounted *mountedDisk) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byInstance[id] = append(d.byInstance[id], mounted)
}

// release lets go of a dead instance's disks.
func (d *disks) release(id string) {
	d.mu.Lock()
	released := d.byInstance[id]
	delete(d.byInstance, id)
	d.mu.Unlock()
	for _, mounted := range released {
		if mounted.name != "" {
			// An unmount writes out what is still in memory, unless that has been deleted.
			empty(mounted.Path())
		}
		discard(mounted)
	}
}

func empty(folder string) {
	entries, _ := os.ReadDir(folder) // what stays goes with its image
	for _, entry := range entries {
		_ = os.RemoveAll(filepath.Join(folder, entry.Name()))
	}
}

// usage measures an instance's own disks.
func (d *disks) usage(id string) (all []DiskUsage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, mounted := range d.byInstance[id] {
		usage, err := mounted.Usage()
		if err == nil && mounted.name != "" {
			all = append(all, DiskUsage{Name: mounted.name, Size: usage.Size, Used: usage.Used, Free: usage.Free, IsCut: mounted.isCut})
		}
	}
	return all
}

// watch keeps sparse disks within the host's room and volumes large enough, for as long as the supervisor runs.
func (d *disks) watch() {
	for {
		wait := time.Second
		if isTight := d.meter(); isTight {
			wait = 200 * time.Millisecond
		}
		if isFilling := d.growVolumes(); isFilling {
			wait = 50 * time.Millisecond
		}
		time.Sleep(wait)
	}
}

// growVolumes reports whether one is filling fast, as in a restore.
func (d *disks) growVolumes() (isFilling bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, own := range d.byInstance {
		for _, mounted := range own {
			if mounted.reserved.Room == 0 || time.Now().Before(mounted.retryGrowthAt) {
				continue
			}
			if usage, err := mounted.Usage(); err == nil {
				isFilling = isFilling || usage.Used-mounted.lastUsed > 1<<20
				mounted.lastUsed = usage.Used
			}
			size, err := mounted.reserved.SizeWanted(mounted.Disk)
			if err == nil && size > 0 {
				err = mounted.reserved.GrowMounted(mounted.Disk, size)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				mounted.retryGrowthAt = time.Now().Add(time.Minute)
				slog.Warn("a volume cannot grow while it is in use", "error", err)
			}
		}
	}
	return isFilling
}
