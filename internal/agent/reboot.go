package agent

import (
	"fmt"
	"os"
	"strconv"
	"syscall"

	"github.com/muster-hpc/muster/internal/agent/systemd"
	"github.com/muster-hpc/muster/internal/agent/wipe"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

const (
	pidPath      = "/run/muster-agent.pid"
	rebootSignal = syscall.SIGUSR1
)

// askForReboot is Slurm's RebootProgram.
func askForReboot([]string) error {
	text, err := os.ReadFile(pidPath)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(string(text))
	if err != nil || pid < 1 {
		return fmt.Errorf("%s does not hold the agent's process id", pidPath)
	}
	return syscall.Kill(pid, rebootSignal)
}

// reboot boots again on the same disk. It returns only if it fails.
func reboot() error {
	if systemd.Running() {
		return systemd.Reboot()
	}
	if err := wipe.Instance(); err != nil {
		return fmt.Errorf("reboot: %w", err)
	}
	return syscall.Exec(nodepath.Binary, os.Args, os.Environ())
}
