package mounts

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

// storage is a file system as the provider attached it.
type storage struct {
	path  string
	label link.FileSystemLabel
	// flags are the restrictions that the host has set, which cannot be lifted.
	flags uintptr
}

func findStorage(id string) (storage, error) {
	s := storage{path: path.Join(nodepath.HostDirs, id)}
	var status unix.Statfs_t
	if unix.Statfs(s.path, &status) != nil {
		s.path = path.Join(nodepath.Pool, id, nodepath.ShareFiles)
		text, err := os.ReadFile(path.Join(nodepath.Pool, id, nodepath.ShareLabel))
		if errors.Is(err, fs.ErrNotExist) {
			if reason, err := os.ReadFile(nodepath.NoMounts); err == nil {
				return s, fmt.Errorf("%s cannot be mounted: %s", id, reason)
			}
			return s, fmt.Errorf("the file system %s does not exist in this node's region; if it is an id from your AWS account, "+
				"`muster adopt %s` makes it exist here. One from muster.yaml reaches only the nodes launched since", id, id)
		}
		if err := errors.Join(err, json.Unmarshal(text, &s.label), unix.Statfs(s.path, &status)); err != nil {
			return s, fmt.Errorf("read the file system %s: %w", id, err)
		}
	}
	// statfs gives these four the values that mount does.
	s.flags = uintptr(status.Flags) & (unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC)
	return s, nil
}

func (s storage) readOnly() bool { return s.flags&unix.MS_RDONLY != 0 }

// bind works on descriptors, because users can swap a folder of a shared file
// system for a link at any moment.
func (s storage) bind(m link.SharedMount) error {
	folder, err := s.openFolder(m.Folder)
	if err != nil {
		return fmt.Errorf("%s has no folder /%s (%w); mount its top and make the folder first", m.FileSystemID, m.Folder, err)
	}
	defer func() { _ = unix.Close(folder) }()
	if err := mountOn(m.Target, fdPath(folder), unix.MS_BIND); err != nil {
		return err
	}
	// Under systemd, a later mount on the target would otherwise cover the storage too.
	if err := errors.Join(mountOn(m.Target, "", unix.MS_PRIVATE), s.restrict(m)); err != nil {
		return errors.Join(err, detach(m.Target))
	}
	return nil
}

// openFolder follows links as a file server would, never out of the file system.
func (s storage) openFolder(folder string) (int, error) {
	top, err := openPlain(s.path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(top) }()
	for {
		fd, err := unix.Openat2(top, "./"+folder, &unix.OpenHow{Flags: folderFlags, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_XDEV})
		if !errors.Is(err, unix.EAGAIN) { // it raced with a rename somewhere
			return fd, err
		}
	}
}

// restrict gives a mounted file system the flags that m asks for.
func (s storage) restrict(m link.SharedMount) error {
	flags := s.flags
	for flag, wanted := range map[uintptr]bool{unix.MS_RDONLY: m.ReadOnly, unix.MS_NOSUID: m.NoSuid, unix.MS_NOEXEC: m.NoExec} {
		if wanted {
			flags |= flag
		}
	}
	return mountOn(m.Target, "", unix.MS_BIND|unix.MS_REMOUNT|flags)
}

func mountOn(target, from string, flags uintptr) error {
	fd, err := openPlain(target)
	if err == nil {
		err = unix.Mount(from, fdPath(fd), "", flags, "")
		_ = unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("mount on %s: %w", target, err)
	}
	return nil
}

// detach lets processes that still use the mount go on doing so.
func detach(target string) error {
	fd, err := openPlain(target)
	if err == nil {
		err = unix.Unmount(fdPath(fd), unix.MNT_DETACH)
		_ = unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("unmount %s: %w", target, err)
	}
	return nil
}

const folderFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC

// openPlain opens a folder whose path has no link in it.
func openPlain(folder string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, folder, &unix.OpenHow{Flags: folderFlags, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// makePlain is mkdir -p that follows no link.
func makePlain(folder string) error {
	made := "/"
	for name := range strings.SplitSeq(folder[1:], "/") {
		parent, err := openPlain(made)
		if err == nil {
			err = unix.Mkdirat(parent, name, 0o755)
			_ = unix.Close(parent)
		}
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("make the mount point %s: %w", folder, err)
		}
		made = path.Join(made, name)
	}
	return nil
}

func fdPath(fd int) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }
