package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/lib/idmap"
)

// stagePath is where bundles are assembled. runc mounts as the instance's root,
// who may be unable to reach the installation's folder, so bundles need a
// public path. This one is on every host, can hold nobody's files, and is
// covered only in the supervisor's mount namespace, which needs no terminals.
const stagePath = "/dev/pts"

func bundlePath(id string) string { return filepath.Join(stagePath, id) }

// prepareMounts keeps the supervisor's mounts from the host, and mounts its /proc and the stage.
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
func (r runc) stage(launch Launch, netns *namespace) error {
	id := launch.Instance.ID
	bundle, disk := bundlePath(id), r.dir.disk(id)
	// An instance may make cgroups below its own, and a task may not.
	if netns == nil {
		if err := cgroup.Delegate(launch.Cgroup, launch.Owner); err != nil {
			return fmt.Errorf("delegate the cgroup: %w", err)
		}
	}
	if err := errors.Join(os.RemoveAll(disk), os.Mkdir(disk, 0o755)); err != nil {
		return fmt.Errorf("make the instance's disk: %w", err)
	}
	if err := os.Mkdir(bundle, 0o755); err != nil {
		return err
	}
	if err := mount("bundle", bundle, "tmpfs", 0, "mode=755,size=64m"); err != nil {
		return err
	}
	for _, wanted := range launch.Disks {
		target := filepath.Join(bundle, DiskPath(wanted.Name))
		if err := r.addDisk(launch, wanted, target); err != nil {
			return fmt.Errorf("make the instance's %s disk: %w", wanted.Name, err)
		}
		if wanted.Name == RootDisk {
			disk = target
		}
	}
	if err := prepareUpper(disk, launch.Files, launch.Owner); err != nil {
		return fmt.Errorf("make the instance's disk: %w", err)
	}
	if err := mountOverlay(filepath.Join(bundle, RootfsPath), disk, launch.Layers); err != nil {
		return err
	}
	for _, bind := range launch.Binds {
		if err := r.bind(launch, bind, filepath.Join(bundle, bind.Name)); err != nil {
			return err
		}
	}
	if netns != nil {
		if err := bindFile(fdPath(netns.file), TaskNetworkPath(id)); err != nil {
			return err
		}
	}
	config := filepath.Join(bundle, "config.json")
	if err := os.WriteFile(config, launch.Config, 0o600); err != nil {
		return err
	}
	// A device's hooks read it, as the instance's root.
	return os.Chown(config, launch.Owner, launch.Owner)
}

// addDisk mounts an empty disk at target, with its folders that are open to all.
func (r runc) addDisk(launch Launch, wanted Disk, target string) error {
	if err := r.disks.mountOwn(launch.Instance.ID, wanted, target); err != nil {
		return err
	}
	open := []string{"/"}
	if wanted.Name == RootDisk {
		open = TemporaryFolders
	}
	for _, folder := range open {
		path := filepath.Join(target, folder)
		if err := os.MkdirAll(path, 0o755); err != nil {
			return err
		}
		if err := errors.Join(os.Chown(path, launch.Owner, launch.Owner), os.Chmod(path, fs.ModeSticky|0o777)); err != nil {
			return err
		}
	}
	return nil
}

func (r runc) bind(launch Launch, bind Bind, target string) error {
	hasHostIDs := launch.Instance.Home != ""
	switch {
	case bind.Volume != "":
		return r.bindVolume(launch, bind, target)
	case bind.Pool != "":
		return bindPool(filepath.Join(r.dir.Pools(), bind.Pool), target, hasHostIDs)
	case bind.HostDir.Path != "":
		return bindHostDir(bind.HostDir, target, bind.Recursive)
	case bind.Device != "":
		return placeDevice(bind.Device, target)
	}
	return bindReadOnly(bind.HostFile, target)
}

// unstage never removes recursively: a bundle that stayed mounted holds volumes.
func (runc) unstage(id string) error {
	_ = unix.Unmount(bundlePath(id), unix.MNT_DETACH) // if it stays, Remove says so
	if err := os.Remove(bundlePath(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// prepareUpper writes files into the overlay's upper folder before it is mounted.
// They are then ordinary files to the instance, and no link in the image is
// ever followed on the host.
func prepareUpper(disk string, files []File, owner int) error {
	upper := filepath.Join(disk, "upper")
	if err := os.MkdirAll(upper, 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(disk, "work"), 0o700); err != nil {
		return err
	}
	for _, file := range files {
		if err := file.writeBelow(upper); err != nil {
			return err
		}
	}
	return filepath.WalkDir(upper, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, owner, owner))
	})
}

func (f File) writeBelow(root string) error {
	path := filepath.Join(root, f.Path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if f.Mode.IsDir() {
		return os.Mkdir(path, f.Mode.Perm())
	}
	return os.WriteFile(path, f.Data, f.Mode)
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
		return fmt.Errorf("mount an overlay (it needs Linux 5.10, or 5.12 if rootless, "+
			"and %s on a local file system such as ext4 or XFS): %w", disk, err)
	}
	return nil
}

// bindFile mounts a file at target, which must not exist.
func bindFile(source, target string) error {
	if err := os.WriteFile(target, nil, 0o644); err != nil {
		return err
	}
	return mount(source, target, "", unix.MS_BIND, "")
}

// bindReadOnly sets the flag outside the instance's user namespace, which
// therefore cannot clear it.
func bindReadOnly(source, target string) error {
	if err := bindFile(source, target); err != nil {
		return err
	}
	return mount(source, target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "")
}
