package slurm

import (
	"context"
	"fmt"
	"time"
)

// step is what brings Slurm nearer to a lostEvent.
type step int

const (
	// stepDone means that Slurm knows, or that nothing more can be done.
	stepDone step = iota
	// stepWait is for a job that must first be given nodes, finish completing, or have its node asked.
	stepWait
	stepCancel
	// stepComplete ends a job that has nodes as its script did, without running that.
	stepComplete
	stepRequeue
	// stepRunAgain is for a job that Slurm takes to have ended of the SIGTERM of a requeue.
	stepRunAgain
	// stepTurnBack returns a job to the queue while its last run's fate is unknown.
	stepTurnBack
	// stepGiveUp cancels a job whose run was cut short, and that forbids another.
	stepGiveUp
	// stepRelease lets such a job start again.
	stepRelease
	// stepForget is for a run of a job that Slurm does not know at all.
	stepForget
)

// failedStatus is the wait status of an exit with 1, which is what Slurm gives a job that loses its node.
const failedStatus = 1 << 8

// next compares an event with the job as Slurm has it, which is the zero Job if Slurm does not.
func (e lostEvent) next(job Job) step {
	finished := !job.Waits() && !job.Runs() && job.State != JobCompleting
	switch {
	case e.Fate == requeued || e.Fate == interrupted:
		return e.nextOfRequeue(job, finished)
	case job.ID == 0 && e.Fate == launched:
		return stepForget
	case finished:
		return stepDone
	case e.Fate == cancelled:
		return stepCancel
	case e.Fate == withdrawn:
		return e.nextOfWithdrawal(job)
	case e.Fate == exited:
		return e.nextOfExit(job)
	}
	return e.nextOfForgottenRun(job)
}

func (e lostEvent) nextOfWithdrawal(job Job) step {
	const root = 0
	waitedThen := job.State == JobPending && !job.Submitted.After(e.At) || job.State == JobConfiguring && job.Started.After(e.At)
	if waitedThen && (e.By == job.UserID || e.By == root) {
		return stepCancel
	}
	return stepDone
}

func (e lostEvent) nextOfExit(job Job) step {
	switch {
	case job.Restarts > e.Restarts && !job.Submitted.After(e.SavedAt.Add(time.Second)) && !e.Forgotten:
		return stepDone // RequeueExit has put it back in the queue, which leaves no record, and that was saved
	case job.State == JobPending, job.State == JobCompleting:
		return stepWait
	}
	return stepComplete
}

func (e lostEvent) nextOfRequeue(job Job, finished bool) step {
	switch {
	case job.Restarts > e.Restarts:
		return stepDone
	case job.State == JobCompleting:
		return stepWait
	case finished && job.Requeues && (job.State == "FAILED" || job.State == "COMPLETED"):
		return stepRunAgain
	case finished:
		return stepDone
	case job.Requeues && job.Runs():
		return stepRequeue
	case job.Requeues, e.Fate == requeued:
		return stepDone
	case job.State == JobPending:
		return stepWait
	}
	return stepComplete
}

func (e lostEvent) nextOfForgottenRun(job Job) step {
	switch {
	case job.Interactive: // its srun has the allocation or has given up, and nothing would start it again
		return stepDone
	case !e.Forgotten && (job.Restarts > e.Restarts || job.Restarts == e.Restarts && !job.Waits()):
		return stepDone // the start was saved, or the run's end too
	case job.Runs():
		return stepRequeue // Slurm has an earlier run
	case job.State == JobCompleting:
		return stepWait
	case e.Fate == launched && job.State == JobConfiguring:
		return stepTurnBack
	case e.Fate == launched:
		return stepWait
	case e.WaitStatus != nil && !job.Requeues:
		return e.nextOfExit(job)
	case e.Begun && !job.Requeues:
		return stepGiveUp
	}
	return stepRelease
}

// completeJob calls the function with which salloc ends its job, which no command offers.
const completeJob = `
import ctypes, glob, sys
slurm = ctypes.CDLL(glob.glob("/usr/lib/*/slurm-wlm/libslurmfull.so")[0], ctypes.RTLD_GLOBAL)
slurm.slurm_init(None)
for job in sys.argv[1:]:
    number, status = job.split("=")
    if slurm.slurm_complete_job(int(number), ctypes.c_uint32(int(status))):
        sys.exit("Slurm did not complete job " + number)`

// complete ends jobs that have nodes, each with a wait status. Slurm then does all
// that follows a script's end: dependencies, the array's count, RequeueExit and accounting.
func (c *Client) complete(ctx context.Context, statuses map[int]int) error {
	if len(statuses) == 0 {
		return nil
	}
	args := []string{"python3", "-S", "-c", completeJob}
	for id, status := range statuses {
		args = append(args, fmt.Sprintf("%d=%d", id, status))
	}
	_, err := c.run(ctx, args...)
	return err
}
