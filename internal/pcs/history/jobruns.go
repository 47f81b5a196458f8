package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/slurm"
)

// jobRun is the usage record of one run of a job. A job that is requeued has several, and so has one that changes its size.
type jobRun struct {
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
	// Resized is true if StartedAt is when the run last changed its size.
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

// use returns the run's largest share of its instances' cores, memory or GPUs, which is what it pays for.
func (run *jobRun) use(now time.Time) cost.Use {
	use := cost.Use{Span: cost.Span{From: run.StartedAt, To: cmp.Or(run.EndedAt, now)}, Held: run.Cores, Of: run.OfCores}
	return use.OrLarger(run.MemoryMiB, run.OfMemoryMiB).OrLarger(run.GPUs, run.OfGPUs)
}

var jobRuns = store.History[jobRun]{Name: "ledger_runs", Period: func(run *jobRun) store.Period {
	return store.Period{ID: run.ID, Scope: run.ClusterID, From: run.StartedAt, To: run.EndedAt}
}}

// runID includes the time of submission, because Slurm's job ids begin again when they run out.
func runID(clusterID string, run slurm.Run) string {
	return fmt.Sprintf("%s/%d/%d/%d", clusterID, run.Submitted.Unix(), run.JobID, run.Restarts)
}

const maxNameBytes = 1024

// newJobRun makes the record of a run that has lasted until a given time, and finds the
// instance behind each of its nodes. stored is the record that the run has so far, or nil.
func newJobRun(tx *store.Tx, clusterID string, from slurm.Run, until time.Time, stored *jobRun) (*jobRun, []JobNode, error) {
	run := &jobRun{
		ID: runID(clusterID, from), ClusterID: clusterID, JobID: from.JobID, Name: from.Name[:min(len(from.Name), maxNameBytes)],
		User: from.User, Queue: from.Queue, StartedAt: cmp.Or(from.Started, until),
		Cores: from.CPUs, MemoryMiB: from.MemoryMiB, GPUs: from.GPUs,
	}
	if stored != nil && stored.Resized {
		run.StartedAt = stored.StartedAt
		run.Resized = true
	}
	nodes := []JobNode{}
	if from.Started.IsZero() {
		return run, nodes, nil
	}
	names, _ := slurm.ExpandHostlist(from.Nodes) // A list that cannot be read has no nodes of Muster's, and others cost nothing.
	for _, name := range names {
		candidates, err := instanceUsages.NamedDuring(tx, clusterID, name, run.StartedAt, until)
		if err != nil {
			return nil, nil, err
		}
		node := JobNode{Name: name}
		if u := likeliestInstance(candidates, run.StartedAt, until); u != nil {
			node.InstanceID = u.InstanceID
			node.InstanceType = u.Type
			run.InstanceIDs = append(run.InstanceIDs, u.InstanceID)
			run.OfCores += u.Cores
			run.OfMemoryMiB += u.MemoryMiB
			run.OfGPUs += u.GPUs
		}
		nodes = append(nodes, node)
	}
	return run, nodes, nil
}

// likeliestInstance returns the one of a node's instances that was in Slurm for the longest part of a run.
// Slurm's times are whole seconds, so a run may seem to overlap the instance before its own, or the one after.
func likeliestInstance(candidates []*instanceUsage, from, until time.Time) (best *instanceUsage) {
	until = until.Add(time.Second)
	longest := time.Duration(-1)
	for _, u := range candidates {
		var overlap time.Duration
		if !u.JoinedAt.IsZero() {
			start := slices.MaxFunc([]time.Time{from, u.JoinedAt}, time.Time.Compare)
			end := slices.MinFunc([]time.Time{until, cmp.Or(u.EndedAt, until)}, time.Time.Compare)
			overlap = max(0, end.Sub(start))
		}
		if overlap > longest && u.hasLogged(launched) {
			best, longest = u, overlap
		}
	}
	return best
}

// storeCompletion stores the end of a run, and returns its nodes. isNew is false for a repeat:
// a slurmctld that is killed forgets its last seconds, and may then log the end of a job again.
func storeCompletion(tx *store.Tx, clusterID string, c slurm.Completion) (nodes []JobNode, isNew bool, err error) {
	stored, err := jobRuns.Get(tx, runID(clusterID, c.Run))
	if err != nil {
		return nil, false, err
	}
	if stored != nil && stored.Outcome == c.State {
		return nil, false, nil
	}
	// A run can end a second time in another state, as when a finished job is
	// requeued. That belongs in the job log, but the run's cost stays as it was.
	if stored != nil && stored.Outcome != "" {
		_, nodes, err = newJobRun(tx, clusterID, c.Run, stored.EndedAt, stored)
		return nodes, true, err
	}

	run, nodes, err := newJobRun(tx, clusterID, c.Run, c.Ended, stored)
	if err != nil {
		return nil, false, err
	}
	run.Outcome = c.State
	run.EndedAt = c.Ended
	// A job that changes its size goes on. What is left of the run keeps the id,
	// under which Slurm will report it, and the part that has ended gets one of its own.
	if c.State == slurm.JobResizing {
		rest := *run
		rest.Outcome = ""
		rest.StartedAt = c.Ended
		rest.Resized = true
		rest.InstanceIDs = nil
		if err := jobRuns.Put(tx, &rest); err != nil {
			return nil, false, err
		}
		run.ID = fmt.Sprintf("%s/%d", run.ID, run.StartedAt.Unix())
	}
	return nodes, true, jobRuns.Put(tx, run)
}

// storeRunning makes the stored runs that have no end the same as those that Slurm has just listed.
func storeRunning(tx *store.Tx, clusterID string, listed []slurm.Run, now time.Time) error {
	toStore := map[string]slurm.Run{}
	for _, run := range listed {
		if !run.Started.IsZero() {
			toStore[runID(clusterID, run)] = run
		}
	}

	open, err := jobRuns.Open(tx, clusterID)
	if err != nil {
		return err
	}
	for _, run := range open {
		if _, stillRuns := toStore[run.ID]; !stillRuns {
			// The run has left the queue. Its completion will bring the exact time.
			run.EndedAt = now
			if err := jobRuns.Put(tx, run); err != nil {
				return err
			}
		} else if len(run.InstanceIDs) > 0 {
			// The record is complete. One without instances is made again, as they may be known by now.
			delete(toStore, run.ID)
		}
	}

	for id, from := range toStore {
		stored, err := jobRuns.Get(tx, id)
		if err != nil {
			return err
		}
		if stored != nil && stored.Outcome != "" {
			continue // The list was made before the run's end, which has been stored since.
		}
		run, _, err := newJobRun(tx, clusterID, from, now, stored)
		if err != nil {
			return err
		}
		if err := jobRuns.Put(tx, run); err != nil {
			return err
		}
	}
	return nil
}
