package slurm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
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

// Evacuation is how to get every job off its nodes. A job is in one of the first three lists.
type Evacuation struct {
	// Requeue are batch jobs that start again, and Cancel the running jobs that cannot.
	Requeue, Cancel []JobRef
	// Withdraw are batch jobs that wait for their nodes to boot. They have not
	// begun, so they go back to the queue even if they forbid a requeue.
	Withdraw []JobRef

	noRequeue, suspended []JobRef
	booting              []string // hostlists
}

// PlanEvacuation sorts the jobs that have nodes. The parts of a heterogeneous job share one fate.
func PlanEvacuation(jobs []Job) (e Evacuation) {
	parts := map[JobRef][]Job{}
	var refs []JobRef
	for _, job := range jobs {
		if !job.Runs() && job.State != JobConfiguring {
			continue
		}
		if parts[job.Ref] == nil {
			refs = append(refs, job.Ref)
		}
		parts[job.Ref] = append(parts[job.Ref], job)
	}
	for _, ref := range refs {
		e.add(ref, parts[ref])
	}
	return e
}

func (e *Evacuation) add(ref JobRef, parts []Job) {
	interactive, requeues, begun := false, true, true
	for _, part := range parts {
		interactive, requeues = interactive || part.Interactive, requeues && part.Requeues
		if part.State == JobConfiguring {
			begun, e.booting = false, append(e.booting, part.Nodes)
		}
	}
	if parts[0].State == JobSuspended {
		e.suspended = append(e.suspended, ref)
	}
	switch {
	case interactive, begun && !requeues:
		e.Cancel = append(e.Cancel, ref)
	case begun:
		e.Requeue = append(e.Requeue, ref)
	default:
		e.Withdraw = append(e.Withdraw, ref)
		if !requeues {
			e.noRequeue = append(e.noRequeue, ref)
		}
	}
}

// Evacuate has Slurm send SIGTERM to each job's script and steps, and SIGKILL after
// KillWait. Slurm settles a job's fate first, so how it then exits changes nothing.
// A failure for one job does not keep the others from being warned.
func (c *Controller) Evacuate(ctx context.Context, e Evacuation) error {
	held, wakeErr := c.wakeSuspended(ctx, e.suspended)
	var requeue, requeueHeld []JobRef
	for _, ref := range e.Requeue {
		if slices.Contains(held, ref) {
			requeueHeld = append(requeueHeld, ref)
		} else {
			requeue = append(requeue, ref)
		}
	}
	// Without "incomplete", a job that has just finished would run again (_job_requeue_op in Slurm 24.11).
	requeueErr := c.inBatches(ctx, requeue, `scontrol requeue incomplete "$1"`)
	holdErr := c.inBatches(ctx, requeueHeld, `scontrol requeuehold incomplete "$1"`)
	cancelErr := c.inBatches(ctx, e.Cancel, `IFS=,; scancel --quiet $1`)
	return errors.Join(wakeErr, requeueErr, holdErr, cancelErr, c.withdraw(ctx, e))
}

// resumeLag is for the order to resume to reach the nodes, of which Slurm gives no word.
const resumeLag = 2 * time.Second

// wakeSuspended resumes jobs, as slurmd kills a suspended one with no warning (_rpc_terminate_job in
// Slurm 24.11). It returns those that a person had suspended, which are not to go on by themselves.
func (c *Controller) wakeSuspended(ctx context.Context, suspended []JobRef) (byHand []JobRef, err error) {
	if len(suspended) == 0 {
		return nil, nil
	}
	out, err := c.run(ctx, "squeue", "--all", "--noheader", "--states=suspended", "--format=%Q %i")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(out)) {
		// Preemption leaves a job its priority.
		if label, isHeld := strings.CutPrefix(strings.TrimSpace(line), "0 "); isHeld {
			leader, _, _ := strings.Cut(label, "+")
			byHand = append(byHand, JobRef(leader))
		}
	}
	err = c.inBatches(ctx, suspended, `scontrol resume "$1"`)
	select {
	case <-time.After(resumeLag):
	case <-ctx.Done():
	}
	return byHand, err
}

func (c *Controller) withdraw(ctx context.Context, e Evacuation) error {
	forbidding := setOfRefs(e.noRequeue)
	allowing := slices.DeleteFunc(slices.Clone(e.Withdraw), func(ref JobRef) bool { return forbidding[ref] })
	allowedErr := c.inBatches(ctx, allowing, `scontrol requeue incomplete "$1"`)
	forcedErr := c.inBatches(ctx, e.noRequeue, `scontrol update jobid="$1" requeue=1; scontrol requeue incomplete "$1"; scontrol update jobid="$1" requeue=0`)
	var hookErr error
	if len(e.booting) > 0 { // as in resetScript, this ends the prologs that wait for the nodes
		slices.Sort(e.booting)
		_, hookErr = c.run(ctx, HookSuspend.path(), strings.Join(slices.Compact(e.booting), ","))
	}
	return errors.Join(allowedErr, forcedErr, hookErr)
}

func setOfRefs(refs []JobRef) map[JobRef]bool {
	set := make(map[JobRef]bool, len(refs))
	for _, ref := range refs {
		set[ref] = true
	}
	return set
}

// inBatches runs a script with some of the jobs as its argument, with commas between, until all
// have been. In a session of its own, each run goes on to its end though the server dies.
func (c *Controller) inBatches(ctx context.Context, jobs []JobRef, script string) (err error) {
	for batch := range slices.Chunk(jobs, jobsPerCommand) {
		_, batchErr := c.run(ctx, "setsid", "--fork", "--wait", "sh", "-c", script, "evacuate", joinRefs(batch))
		err = errors.Join(err, batchErr)
	}
	return err
}

// Casualty is a job whose run was ended by the loss of its nodes.
type Casualty struct {
	// Label is the id as squeue shows it.
	Label, Name, User string
	Requeued          bool
}

// Casualties returns the jobs that Slurm has failed for a lost node, or requeued, since a
// time. It is not settled while a job is completing, as that may yet be one.
func (c *Controller) Casualties(ctx context.Context, since time.Time) (casualties []Casualty, settled bool, err error) {
	fields := []string{"JobArrayID", "Name", "UserName", "State", "RestartCnt", "SubmitTime", "EndTime"}
	separator := "|" + rand.Text()[:16] // no job's name can hold it
	out, err := c.run(ctx, "env", "SLURM_TIME_FORMAT=%s", "squeue", "--all", "--states=all", "--noheader", "--sort=i",
		"--Format="+strings.Join(fields, ":"+separator+",")+":"+separator)
	if err != nil {
		return nil, false, err
	}
	cells := strings.Split(string(out), separator)
	if len(cells)%len(fields) != 1 {
		return nil, false, fmt.Errorf("squeue printed %d fields, which are not those of whole jobs", len(cells)-1)
	}
	settled, since = true, since.Truncate(time.Second)
	for job := range slices.Chunk(cells[:len(cells)-1], len(fields)) {
		casualty := Casualty{Label: strings.TrimSpace(job[0]), Name: job[1], User: job[2]}
		restarts, _ := strconv.Atoi(job[4]) // it is always a number
		switch state, submitted, ended := job[3], timeOf(job[5]), timeOf(job[6]); {
		case state == JobCompleting:
			settled = false
		case state == "NODE_FAIL" && !ended.Before(since):
			casualties = append(casualties, casualty)
		case restarts > 0 && !submitted.Before(since): // a requeue renews the time of submission (batch_requeue_fini)
			casualty.Requeued = true
			casualties = append(casualties, casualty)
		}
	}
	return casualties, settled, nil
}
