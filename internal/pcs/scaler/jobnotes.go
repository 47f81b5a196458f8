package scaler

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// noteEvery spares Slurm, as a pause may last for days and its queue be long.
const noteEvery = 5 * time.Second

// mostNotesAtOnce keeps a long queue from holding up repairs, as each note is a request of its own.
// The first in line get theirs first.
const mostNotesAtOnce = 500

// noteWaitingJobs tells users who have only Slurm's commands that a group of
// their job's queue is held back, and takes the note off when it no longer is.
// It also takes the cause of a hold off a job that has been released.
func (p *pass) noteWaitingJobs(ctx context.Context, groups []Group) error {
	notes := map[string]string{} // by group name
	for _, g := range groups {
		if reason := cmp.Or(g.Paused, g.Shortage); reason != "" {
			notes[g.Name] = slurm.Reason("group " + g.Name + ": " + reason)
		}
	}
	paused := len(notes) > 0
	if !paused && p.jobsHaveNoNotes || (paused || p.holdsJobs) && time.Since(p.jobsNotedAt) < noteEvery {
		return nil
	}
	p.jobsNotedAt = time.Now()
	jobs, err := p.slurm.Jobs(ctx)
	if err != nil {
		return err
	}
	up := map[string]bool{}
	for _, i := range p.Instances {
		up[i.Hostname] = i.State.Before(cluster.Terminating)
	}
	p.awaitedGroups = p.groupsAwaitedBy(jobs)
	p.holdsJobs = p.mayHoldAny(jobs)
	changes, changed := map[string][]slurm.JobRef{}, 0
	for _, job := range jobs {
		note := p.noteFor(job, notes, up)
		if job.Note == note {
			continue
		}
		if changed == mostNotesAtOnce {
			break
		}
		changed++
		changes[note] = append(changes[note], job.ComponentRef())
		if job.Interactive && note != "" {
			_ = p.slurm.Notify(ctx, job.ID, note) // Its user may have just given up.
		}
	}
	for _, note := range slices.Sorted(maps.Keys(changes)) {
		if err := p.slurm.NoteJobs(ctx, changes[note], note); err != nil {
			p.options.Log.Debug("cannot note jobs", "error", err) // One may have just ended.
		}
	}
	p.jobsHaveNoNotes = !paused && !p.holdsJobs && len(changes) == 0
	return nil
}

// mayHoldAny reports whether one of the jobs may have a hold of Muster's. A held task is hidden while others of its array wait.
func (p *pass) mayHoldAny(jobs []slurm.Job) bool {
	return slices.ContainsFunc(jobs, func(job slurm.Job) bool {
		return job.HoldCause() != "" || p.holdsJobs && job.WaitingArray() != ""
	})
}

// noteFor returns the note that a job should have. Up says which nodes have an instance that is not ending.
func (p *pass) noteFor(job slurm.Job, notes map[string]string, up map[string]bool) (note string) {
	if job.HoldCause() != "" {
		return job.Note
	}
	if comment := job.NoteWithoutHold(); comment != "" && !strings.HasPrefix(comment, slurm.ReasonPrefix) { // It is an administrator's.
		return comment
	}
	if job.Held {
		return ""
	}
	switch job.State {
	case slurm.JobPending:
		for _, g := range p.GroupsOfQueues(job.Queue) {
			note = cmp.Or(note, notes[g.Name])
		}
	case slurm.JobConfiguring:
		for _, name := range job.NodeNames() {
			if group, _ := slurm.SplitNodeName(name); notes[group] != "" && !up[name] {
				return notes[group]
			}
		}
	}
	return note
}

// groupsAwaitedBy returns the names of the groups that would let a waiting job run if they had more nodes.
func (p *pass) groupsAwaitedBy(jobs []slurm.Job) map[string]bool {
	awaited, seen := map[string]bool{}, map[string]bool{}
	for _, job := range jobs {
		// A job that has just been sent back waits for its start time, and then for nodes again.
		sentBack := job.State == slurm.JobPending && job.Restarts > 0 && time.Until(job.Eligible) < longestRequeueDelay && !job.Held
		if seen[job.Queue] || !job.WaitsForNodes() && !sentBack {
			continue
		}
		seen[job.Queue] = true
		for _, g := range p.GroupsOfQueues(job.Queue) {
			awaited[g.Name] = true
		}
	}
	return awaited
}
