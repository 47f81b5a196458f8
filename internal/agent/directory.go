package agent

import (
	"context"
	"os"
	"time"

	"github.com/muster-hpc/muster/internal/agent/names"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/slurm"
)

// standInForProvider does what not every provider can do from outside.
func (a *agent) standInForProvider(ctx context.Context) error {
	if err := closeToUsers(nodepath.Storage); err != nil {
		return err
	}
	if !a.boot.ResolvesNames {
		return nil
	}
	return names.Start(ctx, a.askDirectory)
}

// closeToUsers makes a folder that only root can enter. A kubelet leaves the parents of its mounts open to all.
func closeToUsers(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.Mode().Perm() == 0o700 {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.Chmod(dir, 0o700)
}

func (a *agent) askDirectory(ctx context.Context, request link.DirectoryRequest) (reply link.Directory, err error) {
	err = a.client(link.SigningName, link.Target).Call(ctx, link.DirectoryOperation, request, &reply)
	return reply, err
}

// awaitEnding returns the signal at which the agent is to end or reboot, once it may.
func (a *agent) awaitEnding(ctx context.Context, endings <-chan os.Signal) os.Signal {
	ending := <-endings
	switch {
	case ending == rebootSignal || !a.boot.SignalsInterruptions:
	case a.boot.Role == link.Compute:
		a.awaitDismissal(ctx)
	case a.boot.Role == link.Controller: // slurmctld may not have saved the latest jobs yet
		for _, daemon := range slurm.StopOrder {
			a.stop(daemon)
		}
	}
	return ending
}

// awaitDismissal lets jobs and the shutdown script use an eviction's notice,
// which starts with SIGTERM. If the server says nothing, SIGKILL ends the notice.
func (a *agent) awaitDismissal(ctx context.Context) {
	var request link.DirectoryRequest
	for retry := (backoff{20 * time.Millisecond, time.Second}); ; {
		asking, cancel := context.WithTimeout(ctx, dialTimeout)
		reply, err := a.askDirectory(asking, request)
		cancel()
		if err == nil && reply.Dismissed || !retry.wait(ctx) {
			return
		}
		request.Version = reply.Version
	}
}
