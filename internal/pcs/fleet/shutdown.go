package fleet

import (
	"context"
	"io"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

const (
	// shutdownSlack is added to a shutdown script's deadline, for the agent to end it and say so.
	shutdownSlack = 10 * time.Second
	// askTimeout keeps an agent that is away from holding up a pass.
	askTimeout = time.Second
)

// shuttingDown reports whether an instance that is to end must first be left to run its shutdown script.
func (r *reconciler) shuttingDown(i *cluster.Instance) bool {
	return i.Shutdown != nil && !r.overdue(i) && r.death(i.ID) == "" && time.Since(i.EndingAt) < i.Shutdown.Timeout+shutdownSlack
}

// askToShutDown starts shutdown scripts. It leaves an agent that does not answer to the next pass.
func (r *reconciler) askToShutDown(ctx context.Context, instances []*cluster.Instance) {
	var unasked []*cluster.Instance
	asked := map[string]bool{}
	for _, i := range instances {
		if asked[i.ID] = r.askedToShutDown[i.ID]; !asked[i.ID] {
			unasked = append(unasked, i)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	for n, err := range inParallel(ctx, unasked, func(ctx context.Context, _ int, i *cluster.Instance) error {
		return r.Machine(i.ID).Do(ctx, link.Request{Shutdown: i.Shutdown}, io.Discard)
	}) {
		asked[unasked[n].ID] = err == nil
	}
	r.askedToShutDown = asked
}
