package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/provider"
)

// ownerMap takes an id on disk (ContainerID) to the one that the mount shows (HostID).
var ownerMap = []syscall.SysProcIDMap{
	// An ordinary user has one id on the disk and in an instance.
	{ContainerID: idmap.FirstOrdinary, HostID: idmap.HostBase + idmap.FirstOrdinary, Size: idmap.Size - idmap.FirstOrdinary},
	// An instance's root and system accounts are nobody special on the disk, as in a volume.
	{ContainerID: idmap.HostBase, HostID: idmap.HostBase, Size: idmap.FirstOrdinary},
	// The host's own go beyond an instance's reach. Left out of the map, even
	// a folder that root has opened to everyone could not be written to.
	{ContainerID: 0, HostID: idmap.HostBase + idmap.Size, Size: idmap.FirstOrdinary},
}

// CheckHostDir says why a directory could not be attached, and mounts nothing.
func CheckHostDir(dir provider.HostDir) error {
	tree, err := cloneHostDir(dir, false)
	if err == nil {
		discard(tree)
	}
	return err
}

func bindHostDir(dir provider.HostDir, target string, recursive bool) error {
	tree, err := cloneHostDir(dir, recursive)
	if err != nil {
		return err
	}
	defer discard(tree)
	if err := os.Mkdir(target, 0o755); err != nil {
		return err
	}
	if err := unix.MoveMount(int(tree.Fd()), "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return fmt.Errorf("mount %s: %w", dir.Path, err)
	}
	return nil
}

// cloneHostDir returns a mount that is attached nowhere. Its flags are set
// outside the instance's user namespace, which therefore cannot clear them.
func cloneHostDir(dir provider.HostDir, recursive bool) (*os.File, error) {
	info, err := os.Stat(dir.Path)
	if err != nil {
		return nil, fmt.Errorf("%w; make the directory, or correct the path", err)
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory; correct the path", dir.Path)
	}
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if !dir.Writable {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if dir.MapOwners {
		owners, err := userNamespace(ownerMap, ownerMap)
		if err != nil {
			return nil, fmt.Errorf("make a user namespace for the owners in %s: %w", dir.Path, err)
		}
		defer discard(owners)
		attributes.Attr_set |= unix.MOUNT_ATTR_IDMAP
		attributes.Userns_fd = uint64(owners.Fd())
	}
	var depth uint
	if recursive {
		depth = unix.AT_RECURSIVE
	}
	fd, err := unix.OpenTree(unix.AT_FDCWD, dir.Path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|depth)
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", dir.Path, err)
	}
	tree := os.NewFile(uintptr(fd), dir.Path)
	err = unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|depth, &attributes)
	switch {
	case err == nil:
		return tree, nil
	case errors.Is(err, unix.ENOSYS):
		err = fmt.Errorf("attaching %s needs Linux 5.12 or later", dir.Path)
	case dir.MapOwners:
		err = fmt.Errorf("the file system of %s cannot make an id-mapped mount (%w), as ext4, XFS and Btrfs can and NFS cannot; "+
			"move the files, or set mapOwners: false to give nodes only what the files allow to all users", dir.Path, err)
	default:
		err = fmt.Errorf("mount %s: %w", dir.Path, err)
	}
	discard(tree)
	return nil, err
}

// userNamespace returns one with the given mappings. Only a new process can
// make one, so a cat waits in it until it is open.
func userNamespace(users, groups []syscall.SysProcIDMap) (*os.File, error) {
	cat, err := LookPath("cat")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(cat)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: users, GidMappings: groups}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", cmd.Process.Pid))
	discard(input)
	_ = cmd.Wait() // the supervisor's reaper may be first
	_ = cmd.Process.Release()
	return namespace, err
}
