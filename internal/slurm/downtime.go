package slurm

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

// pausedQueuesPath lists the partitions that PauseQueues has changed: each one's name, its
// state before, and its state since. It is beside slurmctld's own record of those
// states, so that the two stay together through any crash, backup or restore.
const pausedQueuesPath = StateDir + "/paused-queues"

// partitionStates prints each partition's name and state.
const partitionStates = `scontrol --all --oneliner show partitions | sed -n 's/^PartitionName=\([^ ]*\) .* State=\([A-Z]*\) .*/\1 \2/p'`

// DOWN and INACTIVE are what UP and DRAIN are to submissions, but start no job.
const pauseQueues = `
changes=$(` + partitionStates + ` | sed -n 's/ UP$/ UP DOWN/p; s/ DRAIN$/ DRAIN INACTIVE/p')
[ -n "$changes" ] || exit 0
echo "$changes" >>` + pausedQueuesPath + `
sync ` + pausedQueuesPath + `
while read -r name _ paused; do
	scontrol update partitionname="$name" state="$paused"
done <<<"$changes"`

// PauseQueues keeps every job from starting, until ResumeQueues. Jobs can still be submitted.
func (c *Controller) PauseQueues(ctx context.Context) error {
	_, err := c.run(ctx, scriptArgs(pauseQueues)...)
	return err
}

// QueuesArePaused reports whether ResumeQueues has anything left to do.
func (c *Controller) QueuesArePaused(ctx context.Context) (bool, error) {
	out, err := c.run(ctx, "sh", "-c", "[ ! -s "+pausedQueuesPath+" ] || echo paused")
	return len(out) > 0, err
}

// The list stays until slurmctld has saved the partitions, which it does within
// five seconds of a change. An older list is of changes that were never made.
const resumeQueues = `
list=` + pausedQueuesPath + `
[ -e $list ] || exit 0
present=$(` + partitionStates + `)
while read -r name before paused; do
	if grep -qxF "$name $paused" <<<"$present"; then
		touch $list
		scontrol update partitionname="$name" state="$before"
	fi
done <$list
if [ ` + StateDir + `/part_state -nt $list ] || [ -n "$(find $list -mmin +1)" ]; then
	rm $list
fi`

// ResumeQueues undoes PauseQueues, but for a partition that someone has given
// another state since. It is to be repeated until QueuesArePaused is false.
func (c *Controller) ResumeQueues(ctx context.Context) error {
	_, err := c.run(ctx, scriptArgs(resumeQueues)...)
	return err
}

// Evacuation is how to get every job off its nodes.
type Evacuation struct {
	// Requeue are batch jobs that start again, and Cancel the jobs that cannot.
	Requeue, Cancel []Job
	// SendBack are batch jobs that wait for their nodes to boot. They have not
	// begun, so they go back to the queue even if they forbid a requeue.
	SendBack []Job
}

// PlanEvacuation sorts the jobs that have nodes. The components of a heterogeneous job share one fate.
func PlanEvacuation(jobs []Job) (e Evacuation) {
	forbidding := map[JobRef]bool{}
	for _, job := range jobs {
		forbidding[job.Ref] = forbidding[job.Ref] || !job.Requeues
	}
	for _, job := range jobs {
		switch booting := job.State == JobConfiguring; {
		case !booting && !job.Runs():
		case booting && !job.Interactive:
			e.SendBack = append(e.SendBack, job)
		case forbidding[job.Ref]:
			e.Cancel = append(e.Cancel, job)
		default:
			e.Requeue = append(e.Requeue, job)
		}
	}
	return e
}

// Evacuate has Slurm send SIGTERM to each job's script and steps, and SIGKILL after
// KillWait. Slurm settles a job's fate first, so how it then exits changes nothing.
// A failure for one job does not keep the others from being warned.
func (c *Controller) Evacuate(ctx context.Context, e Evacuation) error {
	sendBackErr := c.sendBackAndEndPrologs(ctx, e.SendBack) // first, before their nodes come up
	suspendedByHand, wakeErr := c.wakeSuspended(ctx, slices.Concat(e.Requeue, e.Cancel))
	var again, held []JobRef
	for _, job := range e.Requeue {
		if suspendedByHand[job.Ref] {
			held = append(held, job.Ref)
		} else {
			again = append(again, job.Ref)
		}
	}
	requeueErr := c.Requeue(ctx, again)
	holdErr := c.onJobs(ctx, held, "scontrol", "requeuehold", "incomplete")
	return errors.Join(sendBackErr, wakeErr, requeueErr, holdErr, c.CancelJobs(ctx, RefsOf(e.Cancel)))
}

// sendBackAndEndPrologs calls the hook as Reset does: a job that gets a second prolog while its first runs never starts.
func (c *Controller) sendBackAndEndPrologs(ctx context.Context, unbegun []Job) (err error) {
	for some := range slices.Chunk(unbegun, jobsPerCommand) {
		hostlists := make([]string, len(some))
		for i, job := range some {
			hostlists[i] = job.Nodes
		}
		err = errors.Join(err, c.sendBackThen(ctx, some, HookSuspend.path(), strings.Join(hostlists, ",")))
	}
	return err
}

// resumeLag is for the order to resume to reach the nodes, of which Slurm gives no word.
const resumeLag = 2 * time.Second

// wakeSuspended resumes jobs, as slurmd kills a suspended one with no warning (_rpc_terminate_job,
// in 24.11). It returns those that a person had suspended, which are not to go on by themselves.
func (c *Controller) wakeSuspended(ctx context.Context, jobs []Job) (byHand map[JobRef]bool, err error) {
	suspended := slices.DeleteFunc(jobs, func(job Job) bool { return job.State != JobSuspended })
	if len(suspended) == 0 {
		return nil, nil
	}
	// A suspension by hand takes a job's priority away, and preemption does not (_job_suspend_op).
	priorities, err := c.readColumn(ctx, JobSuspended, "%Q")
	if err != nil {
		return nil, err
	}
	byHand = map[JobRef]bool{}
	for _, job := range suspended {
		byHand[job.Ref] = priorities[job.ID] == "0"
	}
	err = c.onJobs(ctx, RefsOf(suspended), "scontrol", "resume")
	retry.Sleep(ctx, resumeLag)
	return byHand, err
}

// readColumn returns, by Job.ID, a one-word field that Job lacks, of the jobs in a state.
func (c *Controller) readColumn(ctx context.Context, state, format string) (map[int]string, error) {
	out, err := c.run(ctx, "env", "SLURM_TIME_FORMAT=%s", "squeue", "--all", "--noheader", "--states="+state, "--format=%A "+format)
	cells := map[int]string{}
	for line := range strings.Lines(string(out)) {
		id, cell, _ := strings.Cut(strings.TrimSpace(line), " ")
		cells[leastOf(id)] = cell
	}
	return cells, err
}

// Casualties returns the jobs that Slurm has failed for a lost node since a time, and
// those that it has requeued. It is not settled while a job is completing, as that may yet be one.
func (c *Controller) Casualties(ctx context.Context, since time.Time) (failed, requeued []Job, settled bool, err error) {
	jobs, err := readJobs(ctx, c.machine, "--array", "--states=all")
	if err != nil {
		return nil, nil, false, err
	}
	failedAt, err := c.readColumn(ctx, "NODE_FAIL", "%e")
	settled, since = true, since.Truncate(time.Second)
	for _, job := range jobs {
		switch {
		case job.State == JobCompleting:
			settled = false
		case job.isFollower():
		case !timeOf(failedAt[job.ID]).Before(since):
			failed = append(failed, job)
		case job.Restarts > 0 && !job.Submitted.Before(since):
			requeued = append(requeued, job)
		}
	}
	return failed, requeued, settled, err
}
