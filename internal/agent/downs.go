package agent

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// restoreTries are enough to see slurmctld through a restart.
const restoreTries = 5

// keepDowns holds administrators' nodes out of service, in the background. It returns what must hear slurmctld's log.
func (a *agent) keepDowns(ctx context.Context, downs *slurm.DownKeeper) func(link.Message) {
	lifted := make(chan struct{}, 1)
	go func() { // one scontrol at a time, as one ping may lift the downs of hundreds of nodes
		for {
			select {
			case <-ctx.Done():
				return
			case <-lifted:
				a.restoreDowns(ctx, downs)
			}
		}
	}()
	return func(message link.Message) {
		if _, ok := slurm.NodeReturned(message); ok {
			a.poke() // a reboot may have left it down, to be pinned
		}
		if downs.Hear(message) {
			nudge(lifted)
		}
	}
}

func (a *agent) restoreDowns(ctx context.Context, downs *slurm.DownKeeper) {
	pauses := retry.Backoff{First: time.Second, Longest: 5 * time.Second, Factor: gently}
	for tries := 1; ; tries++ {
		err := downs.Restore(ctx, a)
		if err == nil {
			return
		}
		if tries == restoreTries || !pauses.Wait(ctx, tries) {
			downs.Abandon()
			a.log.Warn("cannot keep an administrator's node out of service", "error", err)
			return
		}
	}
}
