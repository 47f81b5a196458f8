package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// Steering is the part of a Scheduler that plans are carried out with.
type Steering interface {
	Nodes(ctx context.Context) (map[string]slurm.Node, error)
	Drain(ctx context.Context, nodes []string, reason string) error
	Relabel(ctx context.Context, nodes []string, reason string) error
	Fence(ctx context.Context, nodes []string) error
	Disconnect(ctx context.Context, nodes []string) error
	Reset(ctx context.Context, nodes []string, reason string, unbegun []slurm.Job) error
	Resume(ctx context.Context, nodes []string) error
	Release(ctx context.Context, nodes []string) error
	PowerDown(ctx context.Context, nodes []string) error

	Requeue(ctx context.Context, jobs []slurm.JobRef) error
	RunAgain(ctx context.Context, jobs []slurm.JobRef) error
	SendBack(ctx context.Context, unbegun []slurm.Job) error
	Terminate(ctx context.Context, jobs []slurm.JobRef) error
	StartAfter(ctx context.Context, jobs []slurm.JobRef, wait time.Duration) error
	Notify(ctx context.Context, id int, text string) error
}

// scalingMemory is what scaling keeps between passes. Losing it costs only time.
type scalingMemory struct {
	notices  map[string]notice // by instance id
	restarts map[slurm.JobRef]restart
	// knownShortages is by group id. awaitedGroups has the name of each held-back group for which a job waits.
	knownShortages map[string]knownShortage
	awaitedGroups  map[string]bool
	// orphanedAt has when each node was first asked about a run that it has yet to account for.
	orphanedAt map[string]time.Time
	// turnsAhead counts the passes in a row in which scaling has gone before operations.
	turnsAhead int
	// operated is true if an operation or a rotation had the last turn that it was offered.
	operated bool
}

// restart is a job that Muster has sent back to the queue.
type restart struct{ since, safeAt time.Time }

func (r *reconciler) tellSlurm(ctx context.Context, plan Plan) error {
	// Nodes are given back before their job is, so that none is left behind if the server dies in between.
	errs := []error{
		ifAny(ctx, plan.PowerDown, r.scheduler.PowerDown), byReason(ctx, plan.Drain, r.scheduler.Drain), r.takeJobsOff(ctx, plan),
		byReason(ctx, plan.Relabel, r.scheduler.Relabel), ifAny(ctx, plan.Resume, r.scheduler.Resume), ifAny(ctx, plan.Release, r.scheduler.Release),
	}
	err := ifAny(ctx, sortedValues(plan.Warn), r.scheduler.Terminate)
	for id := range plan.Warn {
		r.notices[id] = notice{r.notices[id].published, err == nil}
	}
	return errors.Join(append(errs, err)...)
}

func sortedValues[T cmp.Ordered](lists map[string][]T) []T {
	all := slices.Concat(slices.Collect(maps.Values(lists))...)
	slices.Sort(all)
	return all
}

func ifAny[T any](ctx context.Context, items []T, call func(context.Context, []T) error) error {
	if len(items) == 0 {
		return nil
	}
	return call(ctx, items)
}

func byReason(ctx context.Context, nodes map[string][]string, call func(context.Context, []string, string) error) (err error) {
	for _, reason := range slices.Sorted(maps.Keys(nodes)) {
		err = errors.Join(err, call(ctx, nodes[reason], reason))
	}
	return err
}

func (r *reconciler) takeJobsOff(ctx context.Context, plan Plan) error {
	if err := ifAny(ctx, plan.Lost, r.scheduler.Disconnect); err != nil {
		return err
	}
	if r.restarts == nil {
		r.restarts = map[slurm.JobRef]restart{}
	}
	for job, after := range plan.Restart {
		r.restarts[job] = restart{time.Now(), time.Now().Add(after)}
	}
	// A job that cannot be requeued, perhaps as it has just ended, must not keep a dead node in service.
	requeueErr := errors.Join(ifAny(ctx, plan.Requeue, r.scheduler.Requeue), ifAny(ctx, plan.RunAgain, r.scheduler.RunAgain))
	resetErr := byReason(ctx, plan.Reset, func(ctx context.Context, nodes []string, reason string) error {
		return r.scheduler.Reset(ctx, nodes, reason, plan.SendBack)
	})
	return errors.Join(requeueErr, resetErr)
}

// longestHold is more than Slurm holds a requeued job for. A later start is someone's choice.
const longestHold = time.Minute

// hastenRestarts shortens the holds of the jobs that Muster requeued, each once
// all its nodes have let go of it. It says how soon to look for the rest.
func (r *reconciler) hastenRestarts(ctx context.Context) (wait time.Duration, err error) {
	wait = lookAtRest
	if len(r.restarts) == 0 {
		return wait, nil
	}
	jobs, err := r.scheduler.Jobs(ctx)
	if err != nil {
		return lookWhileWaiting, err
	}
	now, left, due := time.Now(), map[slurm.JobRef]restart{}, map[time.Duration][]slurm.JobRef{}
	for _, job := range jobs {
		restart, ours := r.restarts[job.Ref]
		after := max(restart.safeAt.Sub(now).Round(time.Second), restartPromptly)
		switch hold := job.Eligible.Sub(now); {
		case !ours:
		case job.State == slurm.JobCompleting:
			left[job.Ref], wait = restart, min(wait, afterActing+now.Sub(restart.since)/4, lookWhileWaiting)
		case job.State == slurm.JobPending && hold > after && hold < longestHold:
			due[after] = append(due[after], job.Ref)
		}
	}
	r.restarts = left
	for _, after := range slices.Sorted(maps.Keys(due)) {
		if err := r.scheduler.StartAfter(ctx, due[after], after); err != nil {
			r.Log.Warn("requeued jobs wait out Slurm's hold", "error", err)
		}
	}
	return wait, nil
}
