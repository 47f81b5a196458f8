package scaler

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// ExpectDeath is told of an instance that Muster is about to crash on request, so that its jobs are not blamed.
// A provider may show an instance that it is terminating as one that has exited.
func (l *Loop) ExpectDeath(instanceID string) { l.expectedDeaths.Store(instanceID, true) }

func (l *Loop) deathWasExpected(instanceID string) bool {
	_, expected := l.expectedDeaths.Load(instanceID)
	return expected
}

// stopNodeKillers holds or delays the jobs of a plan's crashes, as suspects.go decides. It comes after
// their requeue, as Slurm delays only a job that waits. Slurm's own half minute keeps them from starting meanwhile.
//
// Slurm sets no limit of its own. MaxBatchRequeue goes by batch_flag, which the loss of a node does not
// raise (kill_running_job_by_node_name, in 24.11), nor does `scontrol requeue`.
func (p *pass) stopNodeKillers(ctx context.Context, plan Plan, queue []slurm.Job) {
	if len(plan.Crashes) == 0 {
		return
	}
	p.suspects.forgetAllBut(queue)
	verdict := p.suspects.judge(plan.Crashes, plan.Restart, time.Now())

	for _, hold := range verdict.holds {
		p.options.Log.Warn("holding a job that keeps killing its node", "job", hold.job.Ref, "user", hold.job.User, "cause", hold.cause)
		p.jobsHaveNoNotes, p.holdsJobs = false, true
		if err := p.slurm.HoldJob(ctx, hold.job, hold.cause); err != nil { // It may have ended. If not, its count starts again.
			p.options.Log.Warn("cannot hold a job", "job", hold.job.Ref, "error", err)
		}
	}

	byWait := map[time.Duration][]slurm.JobRef{}
	for _, job := range slices.Sorted(maps.Keys(verdict.startAfter)) {
		wait := verdict.startAfter[job]
		byWait[wait] = append(byWait[wait], job)
		delete(p.restarts, job) // hastenRestarts would undo the delay.
	}
	for _, wait := range slices.Sorted(maps.Keys(byWait)) {
		p.options.Log.Info("moving the start of jobs whose nodes keep dying", "jobs", byWait[wait], "after", wait)
		if err := p.slurm.StartAfter(ctx, byWait[wait], wait); err != nil { // One may have been cancelled, or run on without the node.
			p.options.Log.Warn("cannot move the start of jobs", "error", err)
		}
	}
}
