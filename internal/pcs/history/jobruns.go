package history

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/slurm"
)

// run is one run of a job, or the part of one before a change of its size.
type run struct {
	ID        string `json:"id"`
	ClusterID string `json:"clusterId"`
	JobID     int    `json:"jobId"`
	Name      string `json:"name"`
	User      string `json:"user"`
	Queue     string `json:"queue"`
	// Outcome is the state that Slurm logged. A run that has only been seen in the queue has none.
	Outcome string `json:"outcome,omitempty"`

	StartedAt time.Time `json:"startedAt"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
	// Resized says that StartedAt is when the run last changed its size.
	Resized bool `json:"resized,omitempty"`

	// The run held Cores of the OfCores that its instances have together, and so on.
	InstanceIDs []string `json:"instanceIds,omitempty"`
	Cores       int      `json:"cores"`
	OfCores     int      `json:"ofCores"`
	MemoryMiB   int      `json:"memoryMiB,omitempty"`
	OfMemoryMiB int      `json:"ofMemoryMiB,omitempty"`
	GPUs        int      `json:"gpus,omitempty"`
	OfGPUs      int      `json:"ofGpus,omitempty"`
}

// use is the run's hold on its instances: its largest share of their cores, memory or GPUs.
func (r *run) use(now time.Time) cost.Use {
	use := cost.Use{Span: cost.Span{From: r.StartedAt, To: cmp.Or(r.EndedAt, now)}, Held: r.Cores, Of: r.OfCores}
	return use.OrLarger(r.MemoryMiB, r.OfMemoryMiB).OrLarger(r.GPUs, r.OfGPUs)
}

var runs = store.History[run]{Name: "ledger_runs", Period: func(r *run) store.Period {
	return store.Period{ID: r.ID, Scope: r.ClusterID, From: r.StartedAt, To: r.EndedAt}
}}

// runID has the time of submission because Slurm's ids begin again when they run out.
func runID(clusterID string, r slurm.Run) string {
	return fmt.Sprintf("%s/%d/%d/%d", clusterID, r.Submitted.Unix(), r.JobID, r.Restarts)
}

const maxNameBytes = 1024

// newRun finds the instances of a run, which has lasted until a given time. Known is what was stored of it, or nil.
func newRun(tx *store.Tx, clusterID string, from slurm.Run, until time.Time, known *run) (*run, []JobNode, error) {
	r := &run{
		ID: runID(clusterID, from), ClusterID: clusterID, JobID: from.JobID, Name: from.Name[:min(len(from.Name), maxNameBytes)],
		User: from.User, Queue: from.Queue, StartedAt: cmp.Or(from.Started, until),
		Cores: from.CPUs, MemoryMiB: from.MemoryMiB, GPUs: from.GPUs,
	}
	if known != nil && known.Resized {
		r.StartedAt, r.Resized = known.StartedAt, true
	}
	nodes := []JobNode{}
	if from.Started.IsZero() {
		return r, nodes, nil
	}
	names, _ := slurm.ExpandHostlist(from.Nodes) // nodes that are not Muster's cost nothing
	for _, name := range names {
		candidates, err := leases.NamedDuring(tx, clusterID, name, r.StartedAt, until)
		if err != nil {
			return nil, nil, err
		}
		node := JobNode{Name: name}
		if l := longestHost(candidates, r.StartedAt, until); l != nil {
			node.InstanceID, node.InstanceType = l.InstanceID, l.Type
			r.InstanceIDs, r.OfCores = append(r.InstanceIDs, l.InstanceID), r.OfCores+l.Cores
			r.OfMemoryMiB, r.OfGPUs = r.OfMemoryMiB+l.MemoryMiB, r.OfGPUs+l.GPUs
		}
		nodes = append(nodes, node)
	}
	return r, nodes, nil
}

// longestHost picks among a node's instances. Slurm's times are whole seconds,
// so a run may seem to touch the instance before its own, or the one after.
func longestHost(candidates []*lease, from, until time.Time) (best *lease) {
	until = until.Add(time.Second)
	longest := time.Duration(-1)
	for _, l := range candidates {
		var overlap time.Duration
		if !l.JoinedAt.IsZero() {
			overlap = max(0, min(until.Sub(from), until.Sub(l.JoinedAt), cmp.Or(l.EndedAt, until).Sub(from), cmp.Or(l.EndedAt, until).Sub(l.JoinedAt)))
		}
		if overlap > longest && l.has(launched) {
			best, longest = l, overlap
		}
	}
	return best
}

// enterCompletion stores the end of a run, and returns its nodes. It returns false for a repeat:
// a slurmctld that is killed forgets its last seconds, and may then end a job again.
func enterCompletion(tx *store.Tx, clusterID string, c slurm.Completion) (nodes []JobNode, fresh bool, err error) {
	known, err := runs.Get(tx, runID(clusterID, c.Run))
	if err != nil || known != nil && known.Outcome == c.State {
		return nil, false, err
	}
	if known != nil && known.Outcome != "" { // as when a finished job is requeued
		_, nodes, err = newRun(tx, clusterID, c.Run, known.EndedAt, known)
		return nodes, true, err
	}
	r, nodes, err := newRun(tx, clusterID, c.Run, c.Ended, known)
	if err != nil {
		return nil, false, err
	}
	r.Outcome, r.EndedAt = c.State, c.Ended
	if c.State == slurm.JobResizing {
		rest := *r
		rest.Outcome, rest.StartedAt, rest.Resized, rest.InstanceIDs = "", c.Ended, true, nil
		r.ID, err = fmt.Sprintf("%s/%d", r.ID, r.StartedAt.Unix()), runs.Put(tx, &rest)
	}
	return nodes, true, errors.Join(err, runs.Put(tx, r))
}

// enterRunning makes the open runs those that Slurm has just listed.
func enterRunning(tx *store.Tx, clusterID string, listed []slurm.Run, now time.Time) error {
	unstored := map[string]slurm.Run{}
	for _, r := range listed {
		if !r.Started.IsZero() {
			unstored[runID(clusterID, r)] = r
		}
	}
	if err := closeRuns(tx, clusterID, unstored, now); err != nil {
		return err
	}
	for id, from := range unstored {
		r, err := runs.Get(tx, id)
		if err == nil && (r == nil || r.Outcome == "") {
			if r, _, err = newRun(tx, clusterID, from, now, r); err == nil {
				err = runs.Put(tx, r)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// closeRuns ends the open runs that are not listed, until their completions say
// better. It takes the others from the list, but for any with no instance yet.
func closeRuns(tx *store.Tx, clusterID string, listed map[string]slurm.Run, now time.Time) error {
	open, err := runs.Open(tx, clusterID)
	for _, r := range open {
		if _, goesOn := listed[r.ID]; !goesOn {
			r.EndedAt = now
			err = errors.Join(err, runs.Put(tx, r))
		} else if len(r.InstanceIDs) > 0 {
			delete(listed, r.ID)
		}
	}
	return err
}
