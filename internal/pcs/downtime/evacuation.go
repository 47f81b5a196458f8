package downtime

import (
	"context"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/slurm"
)

// evacuation gets one cluster's jobs off their nodes.
type evacuation struct {
	controller *slurm.Controller
	// ordered has all that Slurm has been told to do, and queue its jobs as last read.
	ordered slurm.Evacuation
	queue   []slurm.Job
}

// run gives jobs so long to end, from when they are first warned. It fails if one could not be warned.
func (e *evacuation) run(ctx context.Context, patience time.Duration, tell func(ending int, deadline time.Time)) error {
	var deadline time.Time
	for {
		queue, err := e.controller.Tasks(ctx)
		if err != nil {
			return err
		}
		e.queue = queue
		ending := len(refsWhere(queue, func(job slurm.Job) bool { return job.State != slurm.JobPending }))
		if ending == 0 {
			return nil
		}
		// A job that a failure leaves running is in the next plan too.
		err = e.order(ctx, slurm.PlanEvacuation(queue))
		if deadline.IsZero() {
			deadline = time.Now().Add(patience)
		}
		tell(ending, deadline)
		if time.Now().After(deadline) {
			return err
		}
		if !retry.Sleep(ctx, lookEvery) {
			return ctx.Err()
		}
	}
}

func (e *evacuation) order(ctx context.Context, plan slurm.Evacuation) error {
	e.ordered.Requeue = append(e.ordered.Requeue, plan.Requeue...)
	e.ordered.Cancel = append(e.ordered.Cancel, plan.Cancel...)
	e.ordered.SendBack = append(e.ordered.SendBack, plan.SendBack...)
	return e.controller.Evacuate(ctx, plan)
}

func (e *evacuation) hastenRestarts(ctx context.Context) error {
	waiting := refsWhere(e.queue, func(job slurm.Job) bool { return job.State == slurm.JobPending && !job.Held })
	requeued := slurm.RefsOf(slices.Concat(e.ordered.Requeue, e.ordered.SendBack))
	return e.controller.StartAfter(ctx, slices.DeleteFunc(requeued, func(ref slurm.JobRef) bool { return !waiting[ref] }), restartAfter)
}

// interrupted leaves out the jobs that had not begun, and any that finished just before it would have been requeued.
func (e *evacuation) interrupted(clusterName string) []InterruptedJob {
	queued := refsWhere(e.queue, func(slurm.Job) bool { return true })
	held := refsWhere(e.queue, func(job slurm.Job) bool { return job.Held })
	var again, waitForRelease []slurm.Job
	for _, job := range e.ordered.Requeue {
		if held[job.Ref] {
			waitForRelease = append(waitForRelease, job)
		} else if queued[job.Ref] {
			again = append(again, job)
		}
	}
	return slices.Concat(
		withFate(clusterName, e.ordered.Cancel, Lost),
		withFate(clusterName, waitForRelease, Held),
		withFate(clusterName, again, StartsAgain),
	)
}

// withFate has each job once, in the order of their ids.
func withFate(clusterName string, jobs []slurm.Job, fate Fate) (interrupted []InterruptedJob) {
	seen := map[slurm.JobRef]bool{}
	for _, job := range slices.SortedFunc(slices.Values(jobs), func(a, b slurm.Job) int { return a.ID - b.ID }) {
		if !seen[job.Ref] {
			interrupted = append(interrupted, InterruptedJob{
				Cluster: clusterName, ID: string(job.Ref), Name: job.Name, User: job.User, Fate: fate, At: time.Now().UTC(),
			})
		}
		seen[job.Ref] = true
	}
	return interrupted
}

func refsWhere(jobs []slurm.Job, match func(slurm.Job) bool) map[slurm.JobRef]bool {
	refs := map[slurm.JobRef]bool{}
	for _, job := range jobs {
		if match(job) {
			refs[job.Ref] = true
		}
	}
	return refs
}
