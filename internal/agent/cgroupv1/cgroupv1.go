// Package cgroupv1 lets Slurm confine jobs on a host with version 1 of cgroups.
//
// Version 1 lets only the host's root, or a process's own user, move that process (__cgroup1_procs_write, in
// the kernel). slurmstepd is a node's root and moves users' tasks, so every job would fail. Slurm is therefore
// given a FUSE mirror of the node's cgroups, in which the agent makes each move as the task's user.
// That needs no right that the node's root lacks.
package cgroupv1

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/agent/proc"
	"github.com/muster-hpc/muster/internal/lib/cgroup"
)

// Mount mounts each of cgroup.V1Controllers below a folder, which it covers.
func Mount(folder string) error {
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", folder, "tmpfs", flags, "mode=755,size=4k"); err != nil {
		return fmt.Errorf("cover %s: %w", folder, err)
	}
	for _, name := range cgroup.V1Controllers {
		hierarchy := filepath.Join(folder, name)
		if err := errors.Join(os.Mkdir(hierarchy, 0o755), unix.Mount("cgroup", hierarchy, "cgroup", flags, name)); err != nil {
			return fmt.Errorf("mount the node's %s cgroup: %w", name, err)
		}
	}
	return nil
}

// Move writes a process's or a thread's id to a cgroup's file of members, whoever owns the process.
func Move(members string, pid int) (err error) {
	uid, err := proc.Owner(pid)
	if err != nil {
		return unix.ESRCH
	}
	write := func() { err = writeFile(members, []byte(strconv.Itoa(pid))) }
	proc.AsUser(uid, write)
	// A new task may become its user just after it was looked at.
	if now, _ := proc.Owner(pid); errors.Is(err, unix.EACCES) && now != uid {
		proc.AsUser(now, write)
	}
	return err
}

// writeFile is os.WriteFile without the truncation, and without Go's poller, to which cgroups' files would be added in vain.
func writeFile(path string, data []byte) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_, err = unix.Write(fd, data)
	_ = unix.Close(fd) // The write has had its whole effect.
	return err
}
