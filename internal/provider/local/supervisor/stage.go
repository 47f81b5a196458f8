package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/lib/retry"
)

// stagePath is where bundles are assembled. runc mounts as the instance's root,
// who may be unable to reach the installation's folder, so bundles need a
// public path. This one is on every host, can hold nobody's files, and is
// covered only in the holder's mount namespace, which needs no terminals.
const stagePath = "/dev/pts"

func bundlePath(id string) string { return filepath.Join(stagePath, id) }

func (h *holder) disk(id string) string { return filepath.Join(h.dir.disks(), id) }

func prepareMounts() error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	if err := mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return err
	}
	return mount("stage", stagePath, "tmpfs", 0, "mode=755")
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}

// stage assembles a bundle on a tmpfs of its own, so that one unmount undoes it.
func (h *holder) stage(launch Launch) error {
	bundle, disk := bundlePath(launch.Instance.ID), h.disk(launch.Instance.ID)
	if err := makeDisk(disk, launch.Files, launch.Owner); err != nil {
		return fmt.Errorf("make the instance's disk: %w", err)
	}
	if err := os.Mkdir(bundle, 0o755); err != nil {
		return err
	}
	if err := mount("bundle", bundle, "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	if err := mountOverlay(filepath.Join(bundle, RootfsPath), disk, launch.Layers); err != nil {
		return err
	}
	hostIDs := launch.Instance.Home != ""
	for _, bind := range launch.Binds {
		var err error
		switch target := filepath.Join(bundle, bind.Name); {
		case bind.Volume != "":
			err = h.bindVolume(bind.Volume, target, launch.Owner, hostIDs)
		case bind.Pool != "":
			err = h.bindPool(bind.Pool, target, hostIDs)
		case bind.HostDir.Path != "":
			err = bindHostDir(bind.HostDir, target, bind.Recursive)
		case bind.Device != "":
			err = placeDevice(bind.Device, target)
		default:
			err = bindReadOnly(bind.HostFile, target)
		}
		if err != nil {
			return err
		}
	}
	// A device's hooks read it, as the instance's root.
	config := filepath.Join(bundle, "config.json")
	return errors.Join(os.WriteFile(config, launch.Config, 0o600), os.Chown(config, launch.Owner, launch.Owner))
}

// unstage never removes recursively: a bundle that stayed mounted holds volumes.
func unstage(id string) error {
	_ = unix.Unmount(bundlePath(id), unix.MNT_DETACH) // if it stays, Remove says so
	if err := os.Remove(bundlePath(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// makeDisk writes files into the overlay's upper folder before it is mounted.
// They are then ordinary files to the instance, and no link in the image is
// ever followed on the host.
func makeDisk(disk string, files []File, owner int) error {
	upper := filepath.Join(disk, "upper")
	if err := errors.Join(os.RemoveAll(disk), os.MkdirAll(upper, 0o755), os.Mkdir(filepath.Join(disk, "work"), 0o700)); err != nil {
		return err
	}
	for _, file := range files {
		path := filepath.Join(upper, file.Path)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if file.Mode.IsDir() {
			err = errors.Join(err, os.Mkdir(path, file.Mode.Perm()))
		} else {
			err = errors.Join(err, os.WriteFile(path, file.Data, file.Mode))
		}
		if err != nil {
			return err
		}
	}
	return filepath.WalkDir(upper, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, owner, owner))
	})
}

func mountOverlay(target, disk string, layers []string) error {
	// Descriptors stand in for paths, which may be long or hold commas and colons.
	var paths []string
	for _, path := range append([]string{filepath.Join(disk, "upper"), filepath.Join(disk, "work")}, layers...) {
		folder, err := os.Open(path)
		if err != nil {
			return err
		}
		defer discard(folder)
		paths = append(paths, fdPath(folder))
	}
	if err := os.Mkdir(target, 0o755); err != nil {
		return err
	}
	// The disk never outlives the mount, and without volatile the unmount would
	// flush the host's whole file system.
	options := fmt.Sprintf("volatile,upperdir=%s,workdir=%s,lowerdir=%s", paths[0], paths[1], strings.Join(paths[2:], ":"))
	if idmap.Rootless() {
		options += ",userxattr"
	}
	if err := unix.Mount("overlay", target, "overlay", 0, options); err != nil {
		return fmt.Errorf("mount an overlay (it needs Linux 5.10, or 5.12 if rootless, and %s on a local file system such as ext4 or XFS): %w", disk, err)
	}
	return nil
}

// bindReadOnly sets the flag outside the instance's user namespace, which
// therefore cannot clear it.
func bindReadOnly(source, target string) error {
	if err := os.WriteFile(target, nil, 0o644); err != nil {
		return err
	}
	if err := mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return mount(source, target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "")
}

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
