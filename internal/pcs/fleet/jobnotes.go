package fleet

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

// mostNotesAtOnce keeps a long queue from holding up repairs, as each note is a request of its own. The first in line get theirs first.
const mostNotesAtOnce = 500

// noteWaitingJobs tells users who have only Slurm's commands that a group of
// their job's queue is held back, and takes the note off when it no longer is.
func (r *reconciler) noteWaitingJobs(ctx context.Context) error {
	notes := map[string]string{} // by group name
	for _, g := range r.groupsAt(time.Now()) {
		if reason := cmp.Or(g.Paused, g.Shortage); reason != "" {
			notes[g.Name] = slurm.Reason("group " + g.Name + ": " + reason)
		}
	}
	paused := len(notes) > 0
	if !paused && r.jobsHaveNoNotes || paused && time.Since(r.jobsNotedAt) < noteEvery {
		return nil
	}
	r.jobsNotedAt = time.Now()
	jobs, err := r.scheduler.Jobs(ctx)
	if err != nil {
		return err
	}
	up := map[string]bool{}
	for _, i := range r.Instances {
		up[i.Hostname] = i.State.Before(cluster.Terminating)
	}
	r.awaitedGroups = r.groupsAwaitedBy(jobs)
	changes, changed := map[string][]slurm.JobRef{}, 0
	for _, job := range jobs {
		note := r.noteFor(job, notes, up)
		if ours := job.Note == "" || strings.HasPrefix(job.Note, slurm.ReasonPrefix); !ours || job.Note == note {
			continue
		}
		if changed == mostNotesAtOnce {
			break
		}
		changed++
		changes[note] = append(changes[note], job.ComponentRef())
		if job.Interactive && note != "" {
			_ = r.scheduler.Notify(ctx, job.ID, note) // its user may have just given up
		}
	}
	for _, note := range slices.Sorted(maps.Keys(changes)) {
		if err := r.scheduler.NoteJobs(ctx, changes[note], note); err != nil {
			r.Log.Debug("cannot note jobs", "error", err) // one may have just ended
		}
	}
	r.jobsHaveNoNotes = !paused && len(changes) == 0
	return nil
}

func (r *reconciler) noteFor(job slurm.Job, notes map[string]string, up map[string]bool) (note string) {
	if job.Held {
		return ""
	}
	switch job.State {
	case slurm.JobPending:
		for _, g := range r.GroupsOfQueues(job.Queue) {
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
func (r *reconciler) groupsAwaitedBy(jobs []slurm.Job) map[string]bool {
	awaited, seen := map[string]bool{}, map[string]bool{}
	for _, job := range jobs {
		// A job that has just been sent back waits for its start time, and then for nodes again.
		sentBack := job.State == slurm.JobPending && job.Restarts > 0 && time.Until(job.Eligible) < longestHold && !job.Held
		if seen[job.Queue] || !job.WaitsForNodes() && !sentBack {
			continue
		}
		seen[job.Queue] = true
		for _, g := range r.GroupsOfQueues(job.Queue) {
			awaited[g.Name] = true
		}
	}
	return awaited
}
