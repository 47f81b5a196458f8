package supervisor

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

// bindOwn mounts a volume or a pool at target. On the disk their owners are always shifted, as package idmap
// says. An instance whose users have the host's ids gets a mount that undoes the shift, and so sees the same owners.
func bindOwn(folder, target string, hasHostIDs bool) error {
	if err := os.Mkdir(target, 0o755); err != nil {
		return err
	}
	if !hasHostIDs {
		return mount(folder, target, "", unix.MS_BIND, "")
	}
	users, groups := idmap.HostIDs()
	owners, err := userNamespace(unshifting(users), unshifting(groups))
	if err != nil {
		return fmt.Errorf("make a user namespace for the owners in %s: %w", folder, err)
	}
	defer discard(owners)
	fd, err := unix.OpenTree(unix.AT_FDCWD, folder, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return fmt.Errorf("mount %s: %w", folder, err)
	}
	defer discard(os.NewFile(uintptr(fd), folder))
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(owners.Fd())}
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &attributes); err != nil {
		return fmt.Errorf("make an id-mapped mount of %s "+
			"(with the host's /home, the state folder needs Linux 5.12 and ext4, XFS or Btrfs): %w", folder, err)
	}
	return unix.MoveMount(fd, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// unshifting takes a shifted id on the disk to the host's id for it under ranges.
func unshifting(ranges []idmap.Range) (mapping []syscall.SysProcIDMap) {
	for _, r := range ranges {
		mapping = append(mapping, syscall.SysProcIDMap{
			ContainerID: idmap.HostBase + int(r.Inside), HostID: int(r.Outside), Size: int(r.Size),
		})
	}
	return mapping
}
