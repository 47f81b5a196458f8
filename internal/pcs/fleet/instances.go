package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
)

const (
	providerTimeout  = 2 * time.Minute
	providerParallel = 16
)

// inParallel calls the provider once for each item, and returns each call's error.
func inParallel[T any](ctx context.Context, items []T, call func(context.Context, int, T) error) []error {
	return inParallelUpTo(ctx, providerParallel, items, call)
}

func inParallelUpTo[T any](ctx context.Context, limit int, items []T, call func(context.Context, int, T) error) []error {
	errs := make([]error, len(items))
	var calls errgroup.Group
	calls.SetLimit(limit)
	for i, item := range items {
		calls.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, providerTimeout)
			defer cancel()
			errs[i] = catchPanic(func() error { return call(ctx, i, item) })
			return nil
		})
	}
	_ = calls.Wait() // the errors are in errs
	return errs
}

// launch launches stored instances. Those that fail are marked to be ended, in
// case the provider got further than it knows, and are returned.
func (r *reconciler) launch(ctx context.Context, instances []*cluster.Instance) (failed []End, err error) {
	news := make([]cluster.Progress, len(instances))
	errs := inParallel(ctx, instances, func(ctx context.Context, i int, instance *cluster.Instance) error {
		launched, err := r.launchAnywhere(ctx, instance)
		news[i] = cluster.Progress{InstanceID: instance.ID, State: cluster.Booting}
		if launched.Address.IsValid() {
			news[i].Address = launched.Address.String()
		}
		return err
	})
	if ctx.Err() != nil { // they stay pending, for the next server
		return nil, ctx.Err()
	}
	var live map[string]bool
	if errors.Join(errs...) != nil {
		live = r.liveAtProvider(ctx)
	}
	for i, err := range errs {
		// If only the reply was lost, the node may join and begin a job before it could be ended.
		if err == nil || live[instances[i].ID] {
			r.Log.Info("launched", "node", instances[i].Hostname, "instance", instances[i].ID, "reason", instances[i].Reason)
			continue
		}
		end := End{instances[i].ID, cluster.LaunchError, err.Error()}
		if errors.Is(err, provider.ErrNoCapacity) {
			end.Reason = cluster.InsufficientCapacity
		}
		failed, news[i] = append(failed, end), end.progress()
	}
	return failed, r.Clusters.Record(ctx, news...)
}

// liveAtProvider has the ids of the instances that run or are about to. It is empty if the provider cannot be read.
func (r *reconciler) liveAtProvider(ctx context.Context) map[string]bool {
	all, _ := r.Provider.List(ctx, provider.AllClusters) // the next pass reports that
	live := map[string]bool{}
	for _, instance := range all {
		live[instance.ID] = instance.Live()
	}
	return live
}

func (e End) progress() cluster.Progress {
	return cluster.Progress{InstanceID: e.InstanceID, State: cluster.Terminating, Reason: e.Reason, Detail: e.Detail}
}

func endAll(instances []*cluster.Instance, reason cluster.Reason, detail string) []End {
	ends := make([]End, len(instances))
	for i, instance := range instances {
		ends[i] = End{instance.ID, reason, detail}
	}
	return ends
}

// mark stores that instances are to end, and leaves that to sweep.
func (r *reconciler) mark(ctx context.Context, ends []End) error {
	var intents []cluster.Progress
	for _, end := range ends {
		intents = append(intents, end.progress())
	}
	return r.Clusters.Record(ctx, intents...)
}

// end ends instances at once. It stores the intent first, so that a later pass finishes what this one cannot.
func (r *reconciler) end(ctx context.Context, ends []End) error {
	if err := r.mark(ctx, ends); err != nil {
		return err
	}
	var done []cluster.Progress
	errs := inParallelUpTo(ctx, r.endsAtOnce(), ends, func(ctx context.Context, _ int, end End) error {
		return provider.TerminateAndWait(ctx, r.Provider, end.InstanceID)
	})
	for i, end := range ends {
		if errs[i] == nil {
			r.Log.Info("terminated", "instance", end.InstanceID, "reason", end.Reason, "detail", end.Detail)
			done = append(done, cluster.Progress{InstanceID: end.InstanceID, State: cluster.Terminated})
		}
	}
	return errors.Join(append(errs, r.Clusters.Record(ctx, done...))...)
}

// sweep ends the instances that are marked for it, each after its shutdown
// script, and any in the cluster's network that the store does not know to be live.
func (r *reconciler) sweep(ctx context.Context) (changed bool, err error) {
	moved, moveErr := r.moveRefused(ctx)
	var ends []End
	var leaving []*cluster.Instance
	live := map[string]bool{}
	for _, instance := range r.Instances {
		if live[instance.ID] = true; r.shuttingDown(instance) {
			leaving = append(leaving, instance)
		} else if instance.State == cluster.Terminating {
			ends = append(ends, End{instance.ID, instance.Reason, instance.Detail})
		}
	}
	for id := range r.found {
		if !live[id] {
			ends = append(ends, End{InstanceID: id, Detail: "no live record has its id"})
		}
	}
	r.askToShutDown(ctx, leaving)
	return moved || len(ends) > 0, errors.Join(moveErr, r.end(ctx, ends))
}

func (r *reconciler) instancesWhere(match func(*cluster.Instance) bool) []*cluster.Instance {
	return slices.DeleteFunc(slices.Clone(r.Instances), func(i *cluster.Instance) bool { return !match(i) })
}

// death says what became of an instance, or returns "" if it runs.
func (r *reconciler) death(instanceID string) string {
	found, listed := r.found[instanceID]
	switch {
	case !listed:
		return "the instance has disappeared"
	case found.Failure != nil:
		return found.Failure.Error()
	case found.Exit == nil:
		return ""
	}
	output := strings.TrimSpace(found.Exit.Output)
	lastLine := output[strings.LastIndexByte(output, '\n')+1:]
	return strings.TrimSuffix(fmt.Sprintf("the instance ended with status %d: %.300s", found.Exit.Code, lastLine), ": ")
}
