package supervisor

import (
	"context"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/lib/reaper"
	"github.com/muster-hpc/muster/internal/provider/local/figures"
)

// runc is the real containerRuntime. The program is used only to start a
// container, so its state lives in the bundle and goes with that.
type runc struct {
	dir    Dir
	reaper *reaper.Reaper
	disks  *disks
	// figures is nil on a host without FUSE.
	figures *figures.Server
	// hasClocks is true if the host has time namespaces.
	hasClocks bool
}

func (r runc) run(launch Launch, output *os.File) error {
	program, err := LookPath("runc")
	if err != nil {
		return err
	}
	// Only the pipe's owner can open it again as /dev/stdout.
	if err := output.Chown(launch.Owner, launch.Owner); err != nil {
		return err
	}
	bundle := bundlePath(launch.Instance.ID)
	args := []string{
		program, "--root", bundle + "/state", "--log", bundle + "/log",
		"run", "--detach", "--no-new-keyring", "--bundle", bundle, "--pid-file", bundle + "/pid", "instance",
	}
	clocks, booted, err := r.startClocks()
	if err != nil {
		return err
	}
	if launch.MemoryBytes > 0 {
		r.figures.Add(launch.Instance.ID, &figures.Instance{
			Cgroup: launch.Cgroup, MemoryBytes: launch.MemoryBytes, CPUs: launch.Instance.CPUs, Booted: booted,
		})
	}
	args = append(clocks, args...)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = output, output
	return runCommand(r.reaper, cmd)
}

func (runc) firstPID(id string) int {
	text, _ := os.ReadFile(bundlePath(id) + "/pid")
	pid, _ := strconv.Atoi(string(text))
	return pid
}

func (runc) kill(pid int) {
	_ = unix.Kill(pid, unix.SIGKILL) // It may have just ended.
}

func (runc) removeCgroup(path string) error { return cgroup.Remove(context.Background(), path) }

func (runc) thaw(path string) { cgroup.ThawBelow(path) }

func (r runc) release(id string) {
	r.disks.release(id)
	if r.figures != nil {
		r.figures.Remove(id)
	}
}

func (r runc) diskUsage(id string) []DiskUsage { return r.disks.usage(id) }

func (r runc) hasDamagedDisk(id string) bool { return r.disks.hasDamage(id) }
