package scaler

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Slurm is what the scaler asks of a cluster's Slurm. *slurm.Controller implements it.
type Slurm interface {
	Nodes(ctx context.Context) (map[string]slurm.Node, error)
	Drain(ctx context.Context, nodes []string, reason string) error
	Relabel(ctx context.Context, nodes []string, reason string) error
	Fence(ctx context.Context, nodes []string) error
	Disconnect(ctx context.Context, nodes []string) error
	Reset(ctx context.Context, nodes []string, reason string, unbegun []slurm.Job) error
	Resume(ctx context.Context, nodes []string) error
	Release(ctx context.Context, nodes []string) error
	PowerDown(ctx context.Context, nodes []string) error

	Jobs(ctx context.Context) ([]slurm.Job, error)
	NoteJobs(ctx context.Context, jobs []slurm.JobRef, note string) error
	Requeue(ctx context.Context, jobs []slurm.JobRef) error
	RunAgain(ctx context.Context, jobs []slurm.JobRef) error
	SendBack(ctx context.Context, unbegun []slurm.Job) error
	WarnJobs(ctx context.Context, jobs []slurm.JobRef) error
	StartAfter(ctx context.Context, jobs []slurm.JobRef, wait time.Duration) error
	HoldJob(ctx context.Context, job slurm.Job, cause string) error
	Notify(ctx context.Context, id int, text string) error
}

// tellSlurm carries out a plan's orders to Slurm. One that fails does not keep the rest from being tried.
func (p *pass) tellSlurm(ctx context.Context, plan Plan) error {
	// Nodes are given back before their job is, so that none is left behind if the server dies in between.
	errs := []error{ifAny(ctx, plan.PowerDown, p.slurm.PowerDown)}
	// Nodes are drained before jobs are requeued, so that no job comes back to the node that it has left.
	errs = append(errs, plan.Drain.Each(ctx, p.slurm.Drain))
	errs = append(errs, p.takeJobsOff(ctx, plan))
	errs = append(errs, plan.Relabel.Each(ctx, p.slurm.Relabel))
	errs = append(errs, ifAny(ctx, plan.Resume, p.slurm.Resume))
	errs = append(errs, ifAny(ctx, plan.Release, p.slurm.Release))
	errs = append(errs, p.warnJobs(ctx, plan))
	return errors.Join(errs...)
}

func (p *pass) takeJobsOff(ctx context.Context, plan Plan) error {
	// A dead node's address is forgotten first, so that no order to end a job reaches the node's next instance.
	if err := ifAny(ctx, plan.Lost, p.slurm.Disconnect); err != nil {
		return err
	}
	for job, after := range plan.Restart {
		p.restarts[job] = restart{since: time.Now(), safeAt: time.Now().Add(after)}
	}
	// A job that cannot be requeued, perhaps as it has just ended, must not keep a dead node in service.
	requeueErr := ifAny(ctx, plan.Requeue, p.slurm.Requeue)
	runAgainErr := ifAny(ctx, plan.RunAgain, p.slurm.RunAgain)
	resetErr := plan.Reset.Each(ctx, func(ctx context.Context, nodes []string, reason string) error {
		return p.slurm.Reset(ctx, nodes, reason, plan.SendBack)
	})
	return errors.Join(requeueErr, runAgainErr, resetErr)
}

// warnJobs signals, once, the jobs of interrupted instances that cannot be requeued.
func (p *pass) warnJobs(ctx context.Context, plan Plan) error {
	if err := ifAny(ctx, sortedValues(plan.Warn), p.slurm.WarnJobs); err != nil {
		return err
	}
	for id := range plan.Warn {
		p.warned[id] = true
	}
	return nil
}

// restart is a job that Muster has sent back to the queue. From safeAt, no order to end its last run can hit the next.
type restart struct{ since, safeAt time.Time }

// longestRequeueDelay is more than Slurm holds a requeued job for. A later start is someone's choice.
const longestRequeueDelay = time.Minute

// hastenRestarts shortens the holds of the jobs that Muster requeued, each once
// all its nodes have let go of it. It says how soon to look for the rest.
func (p *pass) hastenRestarts(ctx context.Context) (wait time.Duration, err error) {
	wait = loop.AtRest
	if len(p.restarts) == 0 {
		return wait, nil
	}
	jobs, err := p.slurm.Jobs(ctx)
	if err != nil {
		return loop.WhileWaiting, err
	}
	now := time.Now()
	completing, due := map[slurm.JobRef]restart{}, map[time.Duration][]slurm.JobRef{}
	for _, job := range jobs {
		restart, ours := p.restarts[job.Ref]
		after := max(restart.safeAt.Sub(now).Round(time.Second), restartPromptly)
		switch hold := job.Eligible.Sub(now); {
		case !ours:
		case job.State == slurm.JobCompleting: // The longer that takes, the less often it is looked at.
			completing[job.Ref] = restart
			wait = min(wait, afterActing+now.Sub(restart.since)/4, loop.WhileWaiting)
		case job.State == slurm.JobPending && hold > after && hold < longestRequeueDelay:
			due[after] = append(due[after], job.Ref)
		}
	}
	p.restarts = completing
	for _, after := range slices.Sorted(maps.Keys(due)) {
		if err := p.slurm.StartAfter(ctx, due[after], after); err != nil {
			p.options.Log.Warn("requeued jobs wait out Slurm's hold", "error", err)
		}
	}
	return wait, nil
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
