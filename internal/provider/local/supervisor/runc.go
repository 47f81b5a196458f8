package supervisor

import (
	"context"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/lib/reaper"
)

// runc is the real containerRuntime. The program is used only to start a
// container, so its state lives in the bundle and goes with that.
type runc struct {
	dir    Dir
	reaper *reaper.Reaper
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
	cmd := exec.Command(program, "--root", bundle+"/state", "--log", bundle+"/log",
		"run", "--detach", "--no-new-keyring", "--bundle", bundle, "--pid-file", bundle+"/pid", "instance")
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
