package fleet

import (
	"context"
	"errors"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
)

// noRoom is provider.ErrNoCapacity, in words that name the limit.
type noRoom string

func (n noRoom) Error() string { return string(n) }
func (noRoom) Unwrap() error   { return provider.ErrNoCapacity }

// launchAnywhere tries a compute instance in one place after another, until the provider has room for it.
func (r *reconciler) launchAnywhere(ctx context.Context, instance *cluster.Instance) (provider.Instance, error) {
	for instance.Compute.NoRoom == "" {
		spec, err := r.specOf(ctx, instance)
		if err != nil {
			return provider.Instance{}, err
		}
		launched, err := r.Provider.Launch(ctx, spec)
		if !instance.Compute.Placed || !errors.Is(err, provider.ErrNoCapacity) {
			return launched, err
		}
		if err := r.Clusters.PlaceElsewhere(ctx, instance, err); err != nil {
			return provider.Instance{}, err
		}
	}
	return provider.Instance{}, noRoom(instance.Compute.NoRoom)
}

// moveRefused launches again, in their next place, the instances for which the
// provider has found only after the launch that it has no room. One that has
// nowhere left to go stays as it is, for the planner to end.
func (r *reconciler) moveRefused(ctx context.Context) (moved bool, err error) {
	refused := r.instancesWhere(func(i *cluster.Instance) bool {
		return i.Compute.Placed && i.State.Before(cluster.Registered) && errors.Is(r.found[i.ID].Failure, provider.ErrNoCapacity)
	})
	errs := inParallel(ctx, refused, func(ctx context.Context, _ int, i *cluster.Instance) error {
		if err := r.Clusters.PlaceElsewhere(ctx, i, r.found[i.ID].Failure); err != nil || !i.Compute.Placed {
			return err
		}
		return provider.TerminateAndWait(ctx, r.Provider, i.ID)
	})
	var movable []*cluster.Instance
	for n, i := range refused {
		if errs[n] == nil && i.Compute.Placed {
			movable = append(movable, i)
		}
	}
	if len(movable) > 0 {
		_, err = r.launch(ctx, movable)
	}
	return len(movable) > 0, errors.Join(append(errs, err)...)
}
