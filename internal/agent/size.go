package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/agent/size"
	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/slurm"
)

// showOwnSize must come before the agent starts any program. An instance is of use without it, so a failure is only told.
func (a *agent) showOwnSize() {
	var err error
	a.cpus, err = cgroup.AllowedCPUs()
	if err == nil && a.boot.OwnCores {
		err = size.ShowOnly(a.cpus)
	}
	// Without cores of their own, nodes would all bind their first ranks to the host's first core. And
	// an mpirun on the login instance would refuse to bind more ranks than a node wider than the host has CPUs.
	if !a.boot.OwnCores || a.boot.Role == link.Login {
		err = errors.Join(err, size.UnbindMPIRun())
	}
	if size.HasOwnFigures() {
		err = errors.Join(err, size.ShowOwnFigures())
	}
	if err != nil {
		notice.Tell("Programs on a node may see the host's size: %v.", err)
	}
}

// prepareDisks gives a node its scratch folder, and keeps slurmd's own files off a disk that jobs can fill.
func (a *agent) prepareDisks() error {
	node := a.boot.Node
	// Where the provider has mounted no disk there, the folder is a part of the root.
	if node.HasScratch && os.Mkdir(nodepath.Scratch, 0) == nil {
		if err := os.Chmod(nodepath.Scratch, fs.ModeSticky|0o777); err != nil {
			return err
		}
	}
	if !a.boot.SizedDisks {
		return nil
	}
	if err := os.MkdirAll(nodepath.SlurmdSpool, 0o755); err != nil {
		return err
	}
	options := fmt.Sprintf("mode=755,size=%dm", max(node.MemoryMiB/10, 16))
	if err := unix.Mount("tmpfs", nodepath.SlurmdSpool, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount %s: %w", nodepath.SlurmdSpool, err)
	}
	return nil
}

// bindToOwnCPUs returns a slurmd that binds tasks to the node's CPUs.
func (a *agent) bindToOwnCPUs(slurmd link.Daemon) (link.Daemon, error) {
	if !a.boot.OwnCores || a.cpus.IsEmpty() {
		return slurmd, nil
	}
	slurmd, topology := slurm.BindTo(slurmd, a.cpus.List(), a.boot.Node.Cores)
	return slurmd, writeFile(topology)
}

// bindingAdvice is the node hook's answer to a task.
func (a *agent) bindingAdvice() string {
	switch {
	case a.cpus.Size() < a.boot.Node.Cores:
		return slurm.AnswerCrowded
	case !a.boot.OwnCores:
		return slurm.AnswerUnbound
	}
	return ""
}
