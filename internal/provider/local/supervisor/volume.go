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

// bindVolume mounts a volume at target, making the volume if it is new.
func (h *holder) bindVolume(name, target string, owner int, hostIDs bool) error {
	volume := h.dir.Volume(name)
	var stat unix.Stat_t
	if err := errors.Join(os.MkdirAll(volume, 0o755), unix.Stat(volume, &stat), os.Mkdir(target, 0o755)); err != nil {
		return fmt.Errorf("make volume %s: %w", name, err)
	}
	// Any other owner is one that an instance chose.
	if int(stat.Uid) == os.Geteuid() {
		if err := os.Chown(volume, owner, owner); err != nil {
			return err
		}
	}
	return bindOwn(volume, target, hostIDs)
}

// bindPool leaves the pool the host's, so that no instance can change what it lists.
func (h *holder) bindPool(name, target string, hostIDs bool) error {
	pool := filepath.Join(h.dir.Pools(), name)
	if err := errors.Join(os.MkdirAll(pool, 0o755), os.Chmod(pool, 0o755), os.Mkdir(target, 0o755)); err != nil {
		return fmt.Errorf("make pool %s: %w", name, err)
	}
	return bindOwn(pool, target, hostIDs)
}

func (h *holder) deleteVolume(name string) error {
	// The volume vanishes in one step. Stop clears the trash if the rest is cut short.
	trash, err := os.MkdirTemp(h.dir.disks(), ".trash")
	if err != nil {
		return err
	}
	return errors.Join(h.moveVolume(name, trash), os.RemoveAll(trash))
}

func (h *holder) moveVolume(name, folder string) error {
	h.admission.Lock()
	defer h.admission.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, inst := range h.instances {
		if slices.ContainsFunc(inst.binds, func(bind Bind) bool { return bind.Volume == name }) {
			return fmt.Errorf("volume %s is attached to instance %s; terminate it first", name, inst.id)
		}
	}
	if err := os.Rename(h.dir.Volume(name), filepath.Join(folder, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
