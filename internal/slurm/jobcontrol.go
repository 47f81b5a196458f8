package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// jobsPerCommand keeps a command within the limits on its length and its time. Slurm's tools send a request for each job.
const jobsPerCommand = 500

// onJobs runs a command that takes jobs as its last arguments, as often as it takes to name them all.
func (c *Client) onJobs(ctx context.Context, jobs []JobRef, command ...string) (err error) {
	for some := range slices.Chunk(refTexts(jobs), jobsPerCommand) {
		_, failure := c.run(ctx, slices.Concat(command, some)...)
		err = errors.Join(err, failure)
	}
	return err
}

func (c *Client) updateJobs(ctx context.Context, jobs []JobRef, change string) (err error) {
	for some := range slices.Chunk(refTexts(jobs), jobsPerCommand) {
		_, failure := c.run(ctx, "scontrol", "update", "jobid="+strings.Join(some, ","), change)
		err = errors.Join(err, failure)
	}
	return err
}

// CancelJobs cancels jobs. One that has ended already is no error.
func (c *Client) CancelJobs(ctx context.Context, jobs []JobRef) error {
	return c.onJobs(ctx, jobs, "scancel", "--quiet")
}

// NoteJobs sets the Note of jobs.
func (c *Client) NoteJobs(ctx context.Context, jobs []JobRef, note string) error {
	return c.updateJobs(ctx, jobs, "admincomment="+note)
}

// CloseQueue stops a partition from taking or starting jobs.
func (c *Client) CloseQueue(ctx context.Context, name string) error {
	_, err := c.run(ctx, "scontrol", "update", "partitionname="+name, "state=inactive")
	return err
}

// Requeue sends running jobs SIGTERM and, once they have ended or KillWait has passed, puts them
// back in the queue. It leaves alone one that has finished or been cancelled since it was seen.
func (c *Client) Requeue(ctx context.Context, jobs []JobRef) error {
	return c.onJobs(ctx, jobs, "scontrol", "requeue", "incomplete")
}

// RunAgain puts jobs that have ended back in the queue.
func (c *Client) RunAgain(ctx context.Context, jobs []JobRef) error {
	return c.onJobs(ctx, jobs, "scontrol", "requeue")
}

// sendBackScript requeues the jobs $1, of which $2 were submitted with --no-requeue, and
// then runs its other arguments, if any. A job that has not begun is not run twice by this.
const sendBackScript = `
jobs=$1 forbidding=$2
shift 2
[ -z "$forbidding" ] || scontrol update jobid="$forbidding" requeue=1
[ -z "$jobs" ] || scontrol requeue incomplete "$jobs"
code=$?
[ $# = 0 ] || { "$@"; code=$?; }
[ -z "$forbidding" ] || scontrol update jobid="$forbidding" requeue=0
exit $code`

// SendBack returns batch jobs to the queue that have been given nodes and have not begun. Accounting
// shows them as requeued, where the loss of a node would show as NODE_FAIL, which workflow managers take for final.
func (c *Client) SendBack(ctx context.Context, unbegun []Job) error {
	return c.sendBackThen(ctx, unbegun)
}

func (c *Client) sendBackThen(ctx context.Context, unbegun []Job, command ...string) error {
	forbidding := slices.DeleteFunc(slices.Clone(unbegun), func(job Job) bool { return job.Requeues })
	// In a session of its own, the script runs to its end though the server dies.
	script := []string{"setsid", "--fork", "--wait", "sh", "-c", sendBackScript, "send-back", joinRefs(RefsOf(unbegun)), joinRefs(RefsOf(forbidding))}
	_, err := c.run(ctx, append(script, command...)...)
	return err
}

// WarnJobs sends SIGTERM to all the processes of running jobs, and does no more. It takes two
// orders, as --full reaches only the batch script's processes (_kill_all_active_steps, in 24.11).
func (c *Client) WarnJobs(ctx context.Context, jobs []JobRef) error {
	stepsErr := c.onJobs(ctx, jobs, "scancel", "--quiet", "--signal=TERM")
	return errors.Join(stepsErr, c.onJobs(ctx, jobs, "scancel", "--quiet", "--signal=TERM", "--full"))
}

// StartAfter replaces the time before which pending jobs may not start.
func (c *Client) StartAfter(ctx context.Context, jobs []JobRef, wait time.Duration) error {
	return c.updateJobs(ctx, jobs, fmt.Sprintf("starttime=now+%d", int(wait.Seconds())))
}

// Notify prints a line on the terminal of an interactive job.
func (c *Client) Notify(ctx context.Context, id int, text string) error {
	_, err := c.run(ctx, "scontrol", "notify", strconv.Itoa(id), text)
	return err
}

// KillWait is how long a cluster with these settings gives a job between SIGTERM and SIGKILL.
func (s Settings) KillWait() time.Duration {
	seconds, err := strconv.Atoi(s.Get("KillWait"))
	if err != nil {
		seconds = 30
	}
	return time.Duration(max(seconds, 5)) * time.Second // slurmd allows no less
}
