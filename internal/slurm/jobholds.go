package slurm

import (
	"context"
	"strings"
)

// holdPrefix starts the part of a job's Note that says why Muster has held it. It
// differs from ReasonPrefix, whose notes are of groups and come and go with their troubles.
const holdPrefix = "held by muster: "

// holdJoint parts an administrator's comment from the cause of a hold.
const holdJoint = "; "

// HoldJob puts an administrator's hold on a job, and adds the cause to its Note. A job that runs is held once it is requeued.
// Both changes are one request to slurmctld, so no crash can leave a hold without its cause.
func (c *Client) HoldJob(ctx context.Context, job Job, cause string) error {
	_, err := c.run(ctx, "scontrol", "update", "jobid="+string(job.Ref), "priority=0", "admincomment="+job.NoteWithHold(cause))
	return err
}

// NoteWithHold returns the Note that HoldJob gives the job. An administrator's comment stays in front of the cause.
func (j Job) NoteWithHold(cause string) string {
	hold := holdPrefix + strings.TrimPrefix(Reason(cause), ReasonPrefix)
	comment := j.NoteWithoutHold()
	if comment == "" || strings.HasPrefix(comment, ReasonPrefix) {
		return hold
	}
	return comment + holdJoint + hold
}

// NoteWithoutHold returns the Note without what HoldJob added.
func (j Job) NoteWithoutHold() string {
	comment, _, found := strings.Cut(j.Note, holdPrefix)
	if !found {
		return j.Note
	}
	return strings.TrimSuffix(comment, holdJoint)
}

// HoldCause returns the cause that was given to HoldJob. It is empty if Muster has not held the job, or it has been released.
func (j Job) HoldCause() string {
	if !j.HasHold {
		return ""
	}
	_, cause, _ := strings.Cut(j.Note, holdPrefix)
	return cause
}

// WaitingArray returns the number of the array whose waiting tasks the line stands for, or "" if it is one job or task.
// Every task of that array which waits is in the line, even one that was requeued or is held; see Client.Tasks.
func (j Job) WaitingArray() string {
	array, _, isMany := strings.Cut(j.Label, "_[")
	if !isMany {
		return ""
	}
	return array
}

// Array returns the number of the array whose tasks are named, or "".
func (r JobRef) Array() string {
	array, _, isTask := strings.Cut(string(r), "_")
	if !isTask {
		return ""
	}
	return array
}

// HasBegun reports whether the job's nodes have booted and run their prologs, so that its script may have started.
func (j Job) HasBegun() bool { return !j.Waits() && j.Reason != reasonProlog }
