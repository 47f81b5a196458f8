package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// bindVolume mounts a volume's folder at target, and makes the volume if it is new.
func (r runc) bindVolume(launch Launch, bind Bind, target string) error {
	volume, owner := r.dir.Volume(bind.Volume), launch.Owner
	if err := os.MkdirAll(volume, 0o755); err != nil {
		return fmt.Errorf("make volume %s: %w", filepath.Base(volume), err)
	}
	var stat unix.Stat_t
	if err := unix.Stat(volume, &stat); err != nil {
		return fmt.Errorf("find the owner of %s: %w", volume, err)
	}
	// A new volume is the supervisor's. Any other owner is one that an instance chose.
	if int(stat.Uid) == os.Geteuid() {
		if err := os.Chown(volume, owner, owner); err != nil {
			return err
		}
	}
	ownDisk := target + "-disk"
	hasOwnDisk, err := r.disks.mountReserved(launch.Instance.ID, bind, owner, ownDisk)
	if err != nil {
		return err
	}
	if hasOwnDisk {
		volume = ownDisk
	}
	return bindOwn(volume, target, launch.Instance.Home != "")
}

// bindPool mounts a pool's folder at target. The host's root still owns it, so no instance can add or remove a share.
func bindPool(pool, target string, hasHostIDs bool) error {
	if err := os.MkdirAll(pool, 0o755); err != nil {
		return fmt.Errorf("make pool %s: %w", filepath.Base(pool), err)
	}
	// The server may have made it, under a stricter umask.
	if err := os.Chmod(pool, 0o755); err != nil {
		return err
	}
	return bindOwn(pool, target, hasHostIDs)
}

// deleteVolume first moves the volume aside, so that it vanishes in one step.
// If the erasing is cut short, Stop clears what is left.
func (s *supervisor) deleteVolume(name string) error {
	trash, err := os.MkdirTemp(s.dir.disks(), trashPrefix)
	if err != nil {
		return err
	}
	moveErr := s.moveVolume(name, trash)
	return errors.Join(moveErr, os.RemoveAll(trash))
}

func (s *supervisor) moveVolume(name, folder string) error {
	s.admission.Lock()
	defer s.admission.Unlock()
	if err := s.checkDetached(name); err != nil {
		return err
	}
	err := os.Rename(s.dir.Volume(name), filepath.Join(folder, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (s *supervisor) checkDetached(volume string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, inst := range s.instances {
		if slices.ContainsFunc(inst.binds, func(bind Bind) bool { return bind.Volume == volume }) {
			return fmt.Errorf("volume %s is attached to instance %s; terminate it first", volume, inst.id)
		}
	}
	return nil
}
