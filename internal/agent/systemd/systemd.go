// Package systemd runs the agent as a unit, in an image that boots systemd.
//
// The first process is Muster's at both ends of a boot. It prepares the node and
// executes systemd, and when systemd is done it executes its shutdown program,
// which is Muster again. That either boots anew or ends the instance.
package systemd

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

const (
	// unitVariable is set in the environment of the agent's unit.
	unitVariable = "MUSTER_AGENT_UNIT"

	runDir     = "/run/muster-systemd"
	console    = "/dev/console"
	cgroupRoot = "/sys/fs/cgroup"

	// fstabMask hides /etc/fstab from systemd until the agent runs, as the agent mounts it at boot.
	fstabMask = "/run/systemd/system-generators/systemd-fstab-generator"

	// rebootSignal is SIGRTMIN+5, at which systemd starts reboot.target.
	rebootSignal = syscall.Signal(39)
)

// HandOver replaces the first process with systemd, which then starts command
// as a unit. In an image that does not boot systemd it returns nil at once.
func HandOver(command []string) error {
	if Running() {
		return os.RemoveAll(fstabMask)
	}
	if _, err := os.Lstat(nodepath.SystemdMarker); err != nil {
		return nil
	}
	manager, err := findManager()
	if err != nil {
		return err
	}
	if err := mountCgroups(); err != nil {
		return err
	}
	keeper, err := keepConsole()
	if err != nil {
		return err
	}
	if err := install(manager, command, keeper); err != nil {
		return fmt.Errorf("prepare to boot systemd: %w", err)
	}
	return boot(manager)
}

// Running reports whether this process is that unit.
func Running() bool { return os.Getenv(unitVariable) != "" && os.Getppid() == 1 }

// Reboot ends every process, this one too, and boots again on the same disk.
// Units are stopped in order first, each within its own time limit. It returns only if it fails.
func Reboot() error {
	manager, err := findManager()
	if err != nil {
		return err
	}
	// An upgrade of systemd puts its own shutdown program back.
	if err := replaceShutdown(manager, os.Args); err != nil {
		return err
	}
	if err := syscall.Kill(1, rebootSignal); err != nil {
		return err
	}
	for { // were the agent to exit now, the instance would end
		_ = unix.Pause()
	}
}

// Main runs `muster agent systemd`, which only systemd calls.
func Main(args []string) error {
	switch {
	case len(args) >= 2 && args[0] == "shutdown" && os.Getpid() == 1:
		return shutDown(args[1])
	case len(args) == 2 && args[0] == "start":
		return startDaemon(args[1])
	case len(args) == 2 && args[0] == "stop":
		return stopDaemon(args[1])
	case len(args) == 2 && args[0] == "reload":
		return signalDaemon(args[1], syscall.SIGHUP)
	}
	return errors.New("systemd runs this itself; use systemctl")
}

func findManager() (string, error) {
	for _, path := range []string{"/usr/lib/systemd/systemd", "/lib/systemd/systemd"} {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("the image has %s but no /usr/lib/systemd/systemd; install systemd in it, or remove that file",
		nodepath.SystemdMarker)
}

// mountCgroups gives systemd a hierarchy to track its units in. A hybrid host
// has one of version 2 too, without controllers, and that is enough.
func mountCgroups() error {
	var stat unix.Statfs_t
	var err error
	if unix.Statfs(cgroupRoot, &stat) != nil || stat.Type != unix.CGROUP2_SUPER_MAGIC {
		err = unix.Mount("cgroup2", cgroupRoot, "cgroup2", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	}
	if err == nil {
		err = unix.Access(cgroupRoot, unix.W_OK)
	}
	if err != nil {
		return fmt.Errorf("systemd needs a cgroup of its own, and %s is not one (%w); "+
			"use an image that does not boot systemd, or a host with cgroup v2, alone or at /sys/fs/cgroup/unified", cgroupRoot, err)
	}
	return nil
}

// keepConsole makes the console lead to the instance's output. systemd closes
// the streams that it inherits and a pipe has no name, so a child holds it open.
func keepConsole() (pid int, err error) {
	keeper := exec.Command("sleep", "infinity")
	keeper.Stdout = os.Stdout
	if err := keeper.Start(); err != nil {
		return 0, fmt.Errorf("keep the instance's output open: %w", err)
	}
	_ = os.Remove(console) // at the first boot there is none
	return keeper.Process.Pid, os.Symlink(fmt.Sprintf("/proc/%d/fd/1", keeper.Process.Pid), console)
}

func boot(manager string) error {
	if err := errors.Join(os.Mkdir(runDir, 0o755), replaceLink(os.DevNull, fstabMask)); err != nil {
		return err
	}
	// systemd sets up a unit's credentials in a mount namespace, and hands them back through /run.
	if err := unix.Mount("", "/run", "", unix.MS_SHARED, ""); err != nil {
		return fmt.Errorf("share /run: %w", err)
	}
	args := []string{manager, "--unit=multi-user.target", "--show-status=no"}
	env := []string{"container=muster", "PATH=" + os.Getenv("PATH"), "TERM=dumb"}
	return fmt.Errorf("execute %s: %w", manager, syscall.Exec(manager, args, env))
}
