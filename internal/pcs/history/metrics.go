package history

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Reading is a cluster's metrics: its present state, and what has happened in it since the server started.
// Its maps have fixed keys, or the names of what the cluster now has, so the number of series is bounded.
type Reading struct {
	Cluster, ClusterID string
	// SlurmAnswers is false if Slurm did not answer when it was last asked. Which
	// nodes are busy and which jobs there are is then unknown.
	SlurmAnswers bool
	Counts
	Groups  []GroupReading
	Queues  map[string]Counts
	Budgets []Budget

	// JobsEnded counts runs by each of slurm.EndStates.
	JobsEnded map[string]int
	// JobWaits is the times from submission to start.
	JobWaits Histogram
}

// GroupReading is a Reading's part for one group.
type GroupReading struct {
	Name string
	Counts
	Max     int
	PerHour cost.Money
	// Paused is true while failed boots or a budget stop the group's launches.
	Paused bool
	GroupTally
}

// GroupTally is what a group's instances have done.
type GroupTally struct {
	Launches int
	// Failures has a count for each of FailureReasons.
	Failures map[cluster.Reason]int
	// The phases of a launch: until the agent has registered, from then until Slurm has the node, and both.
	Register, Join, Total Histogram
}

// FailureReasons are the reasons for which a launch fails, or an instance ends unasked.
var FailureReasons = []cluster.Reason{
	cluster.InsufficientCapacity, cluster.LaunchError, cluster.BootstrapFailed, cluster.UnhealthyNode, cluster.ExternallyTerminated,
}

// HistogramBounds are in seconds. They span a warm container's start and a day in a queue.
var HistogramBounds = [...]float64{0.25, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 14400, 86400}

// Histogram counts times.
type Histogram struct {
	Count   uint64
	Seconds float64
	// AtMost counts those within each of HistogramBounds.
	AtMost [len(HistogramBounds)]uint64
}

func (h *Histogram) add(d time.Duration) {
	seconds := max(0, d.Seconds())
	h.Count++
	h.Seconds += seconds
	for i, bound := range HistogramBounds {
		if seconds <= bound {
			h.AtMost[i]++
		}
	}
}

// counters is what has happened in a cluster since the server started.
type counters struct {
	groups    map[string]*GroupTally // by id
	jobsEnded map[string]int
	jobWaits  Histogram
}

// zeros starts a counter for each key, because Prometheus misses the first rise of a counter that appears at 1.
func zeros[K comparable](keys []K) map[K]int {
	counts := map[K]int{}
	for _, key := range keys {
		counts[key] = 0
	}
	return counts
}

func (cs *counters) trackGroups(f cluster.Family) {
	if cs.groups == nil {
		cs.groups, cs.jobsEnded = map[string]*GroupTally{}, zeros(slurm.EndStates)
	}
	maps.DeleteFunc(cs.groups, func(id string, _ *GroupTally) bool { return f.Group(id) == nil })
	for _, g := range f.Groups {
		if cs.groups[g.ID] == nil {
			cs.groups[g.ID] = &GroupTally{Failures: zeros(FailureReasons)}
		}
	}
}

func (cs *counters) countTransition(change transition) {
	g := cs.groups[change.GroupID]
	if g == nil {
		return
	}
	switch {
	case change.status == launched:
		g.Launches++
	case change.status == registered:
		g.Register.add(change.took)
	case change.status == active:
		g.Join.add(change.took)
		g.Total.add(change.at.Sub(change.LaunchedAt))
	case slices.Contains(FailureReasons, change.reason):
		g.Failures[change.reason]++
	}
}

func (cs *counters) countCompletions(ended []slurm.Completion) {
	for _, c := range ended {
		if _, isEnd := cs.jobsEnded[c.State]; !isEnd {
			continue
		}
		cs.jobsEnded[c.State]++
		if c.Nodes != "" && !c.Started.IsZero() {
			cs.jobWaits.add(c.Started.Sub(c.Submitted))
		}
	}
}

func (lc *liveCluster) countNode(counts *Counts, u *instanceUsage) {
	switch {
	case u.Ending:
		// An instance that is being terminated is not counted.
	case u.JoinedAt.IsZero():
		counts.Booting++
	case lc.queue != nil && lc.queue.busy[u.Node]:
		counts.Busy++
	default:
		counts.Idle++
	}
}

func (lc *liveCluster) counts() (counts Counts) {
	for _, u := range lc.live {
		lc.countNode(&counts, u)
	}
	if lc.queue != nil {
		for _, jobs := range lc.queue.jobs {
			counts.PendingJobs += jobs.PendingJobs
			counts.RunningJobs += jobs.RunningJobs
		}
	}
	return counts
}

// Readings returns the metrics of every cluster. It answers from memory, and asks neither the store nor Slurm.
func (r *Recorder) Readings() (all []Reading) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, lc := range r.clusters {
		reading := Reading{
			Cluster: lc.Cluster.Name, ClusterID: lc.Cluster.ID, SlurmAnswers: lc.queue != nil,
			Counts: lc.counts(), Queues: map[string]Counts{}, Budgets: lc.budgets(lc.Family, time.Now()),
			JobsEnded: maps.Clone(lc.counters.jobsEnded), JobWaits: lc.counters.jobWaits,
		}
		for _, g := range lc.Groups {
			reading.Groups = append(reading.Groups, lc.readGroup(g))
		}
		for _, q := range lc.Queues {
			if reading.SlurmAnswers {
				reading.Queues[q.Name] = lc.queue.jobs[q.Name]
			}
		}
		all = append(all, reading)
	}
	return all
}

func (lc *liveCluster) readGroup(g *cluster.Group) GroupReading {
	reading := GroupReading{
		Name: g.Name, Max: g.Spec.Scaling.Max, GroupTally: *lc.counters.groups[g.ID],
		Paused: g.Boots.Breaker.Paused() || lc.spentBudgets[g.ID] != "",
	}
	reading.Failures = maps.Clone(reading.Failures)
	for _, u := range lc.live {
		if u.GroupID == g.ID {
			lc.countNode(&reading.Counts, u)
			reading.PerHour += u.PerHour
		}
	}
	return reading
}
