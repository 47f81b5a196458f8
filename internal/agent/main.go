// Package agent is the first process of every instance. It boots its node, keeps daemons running, and does what the server asks.
//
// Main reads the boot file and starts the instance in its role (agent.go):
//   - A node of a group boots by itself, and later runs its shutdown script (node.go, join.go).
//   - A controller answers slurmctld's hooks, keeps its logs, and watches and repairs the daemons
//     that the server starts (hooks.go, spools.go, health.go, recovery.go).
//   - The built-in login instance only lets users in.
//
// In every role the agent dials the server and serves its requests (session.go), until a signal ends or reboots the instance.
package agent

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/muster-hpc/muster/internal/agent/amazon"
	"github.com/muster-hpc/muster/internal/agent/cloudinit"
	"github.com/muster-hpc/muster/internal/agent/mounts"
	"github.com/muster-hpc/muster/internal/agent/systemd"
	"github.com/muster-hpc/muster/internal/agent/wipe"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/slurm"
)

// helpers are the short programs that an instance runs as `muster agent NAME ARGS...`.
var helpers = map[string]func(args []string) error{
	"reboot":       askForReboot,
	"mount":        mounts.Main,
	"shim":         amazon.Main,
	"cloud-config": cloudinit.Main,
	"systemd":      systemd.Main,
}

// Main runs `muster agent`, or one of the helpers.
func Main(args []string) error {
	switch {
	case len(args) > 0 && helpers[args[0]] != nil:
		return helpers[args[0]](args[1:])
	case len(args) > 0 && args[0] == nodepath.RelayArgument:
		return runRelayed(args[1:])
	case len(args) > 0, os.Getpid() != 1 && !systemd.Running():
		return errors.New("the agent is the first process of an instance; Muster starts it itself")
	}
	return run()
}

// run lasts as long as one boot of the instance.
func run() error {
	// In an image that boots systemd, this process becomes systemd, which starts the agent again as a unit.
	if err := systemd.HandOver(nodepath.AgentCommand); err != nil {
		return err
	}
	if !systemd.Running() {
		if _, err := wipe.Mark(); err != nil {
			return err
		}
	}
	// There is an agent on every node, and each thread costs memory.
	runtime.GOMAXPROCS(1)
	// As PID 1, a Go program would die of a signal that root sent to everything.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGPIPE)
	endings := make(chan os.Signal, 1)
	signal.Notify(endings, syscall.SIGTERM, rebootSignal)

	a, err := newAgent()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	if err := a.begin(ctx); err != nil {
		return err
	}

	ending := <-endings
	if ending == rebootSignal {
		stop()
		return reboot()
	}
	if a.boot.SignalsInterruptions {
		a.finishWork(ctx)
	}
	return nil
}

// finishWork uses the time between an interruption's SIGTERM and its SIGKILL.
func (a *agent) finishWork(ctx context.Context) {
	switch a.boot.Role {
	case link.Compute:
		a.awaitDismissal(ctx)
	case link.Controller: // slurmctld may not have saved the latest jobs yet.
		for _, daemon := range slurm.StopOrder {
			a.stop(daemon)
		}
	}
}
