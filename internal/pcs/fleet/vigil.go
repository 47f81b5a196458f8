package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
)

// vigilInterval is longer than most passes, so that they ask the provider nothing more.
const vigilInterval = 500 * time.Millisecond

var errControllerDied = errors.New("the controller's instance has ended")

// whileControllerLives returns a context that ends if the controller's instance
// dies. A command waits for an agent to connect again, and without this would
// keep the reconciler from replacing the very instance that it waits for.
func (r *reconciler) whileControllerLives(ctx context.Context) (_ context.Context, stop func()) {
	live := r.instancesWhere(func(i *cluster.Instance) bool { return i.Role == link.Controller && r.death(i.ID) == "" })
	if len(live) == 0 {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	instances, done := r.Provider, make(chan struct{})
	runs := func(i provider.Instance) bool { return i.ID == live[0].ID && i.Exit == nil }
	go func() {
		defer close(done)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(vigilInterval):
			}
			var all []provider.Instance
			err := catchPanic(func() (err error) {
				all, err = instances.List(ctx, provider.AllClusters)
				return err
			})
			if err == nil && !slices.ContainsFunc(all, runs) {
				cancel(errControllerDied)
			}
		}
	}()
	return ctx, func() { cancel(nil); <-done }
}
