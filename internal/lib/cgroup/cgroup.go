// Package cgroup does the work on control groups that runc leaves undone: preparing
// an installation's parent, delegating, measuring, and removing whole trees.
// Paths are relative to the root of every hierarchy.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/lib/retry"
)

const root = "/sys/fs/cgroup"

// Unified reports whether the host has cgroup v2 alone, not v1 or a hybrid.
func Unified() bool {
	var stat unix.Statfs_t
	return unix.Statfs(root, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// Prepare makes parent and moves this process to a leaf below it, so that a
// service manager that stops the server does not take this process with it.
//
// An ordinary user gets no cgroups. Prepare then makes them read-only in this
// mount namespace, or runc would make one wherever it happened to be allowed.
func Prepare(parent string) error {
	if idmap.Rootless() {
		return unix.MountSetattr(unix.AT_FDCWD, root, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	leaf := filepath.Join(parent, "holder")
	if !Unified() {
		for _, hierarchy := range []string{"pids", "systemd", "unified"} {
			if disk.Exists(filepath.Join(root, hierarchy, "cgroup.procs")) {
				if err := join(filepath.Join(root, hierarchy, leaf)); err != nil {
					return err
				}
			}
		}
		return nil
	}
	if err := join(filepath.Join(root, leaf)); err != nil {
		return err
	}
	if err := enableControllers(root); err != nil {
		return err
	}
	return enableControllers(filepath.Join(root, parent))
}

func join(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte("0"), 0)
}

// enableControllers hands the controllers that Slurm and the caps use to dir's
// children, as far as dir has them.
func enableControllers(dir string) error {
	available, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	for _, name := range strings.Fields(string(available)) {
		if !slices.Contains([]string{"cpu", "cpuset", "memory", "pids"}, name) {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte("+"+name), 0); err != nil {
			return fmt.Errorf("enable the %s controller (in a container, first move every process out of the top cgroup): %w", name, err)
		}
	}
	return nil
}

// LimitsSwap reports whether swap can be capped below a prepared parent.
func LimitsSwap(parent string) bool {
	return disk.Exists(filepath.Join(root, parent, "memory.swap.max")) ||
		disk.Exists(filepath.Join(root, "memory", "memory.memsw.limit_in_bytes"))
}

// HasCpusets reports whether cgroups below a prepared parent can be given CPUs.
func HasCpusets(parent string) bool {
	return disk.Exists(filepath.Join(root, parent, "cpuset.cpus")) || disk.Exists(filepath.Join(root, "cpuset", "cpuset.cpus"))
}

// V1Controllers are those of version 1 that confine jobs.
var V1Controllers = []string{"cpuset", "freezer", "memory", "pids"}

// CanDelegateV1 reports whether the host has each of V1Controllers, in a hierarchy of its own.
func CanDelegateV1() bool {
	return !slices.ContainsFunc(V1Controllers, func(name string) bool {
		hierarchy, err := os.Lstat(filepath.Join(root, name)) // Controllers that share one are links to it.
		return err != nil || !hierarchy.IsDir() || !disk.Exists(filepath.Join(root, name, "tasks"))
	})
}

// Delegate makes a cgroup below which owner may make cgroups and move processes. The limit files stay with
// the host's root. On a hybrid host that is done for V1Controllers, and for version 2, which serves only systemd there.
func Delegate(path string, owner int) error {
	if idmap.Rootless() {
		return nil
	}
	v2Files := []string{"cgroup.procs", "cgroup.threads", "cgroup.subtree_control"}
	if Unified() {
		return handOver(filepath.Join(root, path), owner, v2Files)
	}
	var errs []error
	if disk.Exists(filepath.Join(root, "unified", "cgroup.subtree_control")) {
		errs = append(errs, handOver(filepath.Join(root, "unified", path), owner, v2Files))
	}
	if CanDelegateV1() {
		for _, name := range V1Controllers {
			errs = append(errs, handOver(filepath.Join(root, name, path), owner, []string{"cgroup.procs", "tasks"}))
		}
	}
	return errors.Join(errs...)
}

func handOver(dir string, owner int, files []string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range append(files, ".") {
		if err := os.Chown(filepath.Join(dir, name), owner, owner); err != nil {
			return err
		}
	}
	return nil
}

// ThawBelow thaws the cgroups of version 1 that instances in or below path may have made.
// Until then a frozen process outlives SIGKILL. Path itself, and what else is the host's, is left as it is.
func ThawBelow(path string) {
	for _, dir := range foldersFrom(filepath.Join(root, "freezer", path)) {
		var state unix.Stat_t
		if unix.Stat(dir+"/freezer.state", &state) == nil && state.Uid != 0 {
			_ = os.WriteFile(dir+"/freezer.state", []byte("THAWED"), 0) // it may have just gone
		}
	}
}

// Find returns the directories that path has, one for each hierarchy it is in.
func Find(path string) []string {
	dirs := []string{filepath.Join(root, path)}
	if !Unified() {
		hierarchies, _ := os.ReadDir(root) // unreadable means that there are none
		for _, hierarchy := range hierarchies {
			dirs = append(dirs, filepath.Join(root, hierarchy.Name(), path))
		}
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return !disk.Exists(dir) })
}

// Remove kills what runs in or below path, and removes it from every hierarchy.
func Remove(ctx context.Context, path string) error {
	return RemoveFolders(ctx, Find(path)...)
}

// RemoveFolders is Remove for the folders of cgroups. One that is missing is no error.
func RemoveFolders(ctx context.Context, dirs ...string) error {
	return retry.While(ctx, unix.EBUSY, 30*time.Second, func() error {
		var errs []error
		for _, dir := range dirs {
			errs = append(errs, removeTree(dir))
		}
		return errors.Join(errs...)
	})
}

func removeTree(dir string) error {
	err := unix.Rmdir(dir)
	if errors.Is(err, unix.EBUSY) {
		killMembers(dir)
		entries, _ := os.ReadDir(dir) // the second Rmdir reports whatever stays
		for _, entry := range entries {
			if entry.IsDir() {
				_ = removeTree(filepath.Join(dir, entry.Name()))
			}
		}
		err = unix.Rmdir(dir)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove cgroup %s: %w", dir, err)
	}
	return nil
}

// killMembers pins each process with a pidfd and then checks that it is still
// a member, so a recycled pid is never signalled.
func killMembers(dir string) {
	pinned := map[int]int{}
	for _, pid := range members(dir) {
		if fd, err := unix.PidfdOpen(pid, 0); err == nil {
			pinned[pid] = fd
		}
	}
	for _, pid := range members(dir) {
		if fd, ok := pinned[pid]; ok {
			_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0) // it may have just ended
		}
	}
	for _, fd := range pinned {
		_ = unix.Close(fd)
	}
}

func members(dir string) []int {
	pids := readIDs(filepath.Join(dir, "cgroup.procs"))
	slices.Sort(pids)
	return slices.Compact(pids)
}
