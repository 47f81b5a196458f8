package agent

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// keepReasons keeps nodes' reasons true, in the background. It returns what must hear slurmctld's log.
func (a *agent) keepReasons(ctx context.Context) func(link.Message) {
	reasons, doubted := slurm.NewReasonKeeper(), make(chan struct{}, 1)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-doubted:
			}
			pauses := retry.Backoff{First: time.Second, Longest: 30 * time.Second, Factor: gently}
			pauses.Until(ctx, func() bool {
				err := reasons.Correct(ctx, a)
				if err != nil {
					a.log.Warn("cannot correct a node's reason; trying again", "error", err)
				}
				return err == nil
			})
			a.poke() // a node that has broken down is to be replaced
		}
	}()
	return func(message link.Message) {
		if reasons.Hear(message) {
			nudge(doubted)
		}
	}
}
