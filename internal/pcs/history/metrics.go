package history

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Reading is how a cluster stands, and what has happened in it since the server
// started. Its maps' keys are fixed, or the names of what the cluster now has.
type Reading struct {
	Cluster, ClusterID string
	// SlurmAnswers is false if Slurm did not when it was last asked. Which nodes
	// are busy and which jobs there are is then unknown.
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
	// Paused is true while the group's breaker or a budget stops its launches.
	Paused bool
	GroupTally
}

// GroupTally is what a group's instances have done.
type GroupTally struct {
	Launches int
	// Failures has each of FailureReasons.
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
	h.Count, h.Seconds = h.Count+1, h.Seconds+seconds
	for i, bound := range HistogramBounds {
		if seconds <= bound {
			h.AtMost[i]++
		}
	}
}

type tallies struct {
	groups    map[string]*GroupTally // by id
	jobsEnded map[string]int
	jobWaits  Histogram
}

// zeros lets Prometheus see a counter's first rise, which it misses in one that appears at 1.
func zeros[K comparable](keys []K) map[K]int {
	counts := map[K]int{}
	for _, key := range keys {
		counts[key] = 0
	}
	return counts
}

func (t *tallies) follow(f cluster.Family) {
	if t.groups == nil {
		t.groups, t.jobsEnded = map[string]*GroupTally{}, zeros(slurm.EndStates)
	}
	maps.DeleteFunc(t.groups, func(id string, _ *GroupTally) bool { return f.Group(id) == nil })
	for _, g := range f.Groups {
		if t.groups[g.ID] == nil {
			t.groups[g.ID] = &GroupTally{Failures: zeros(FailureReasons)}
		}
	}
}

func (t *tallies) countTransition(change transition) {
	switch g := t.groups[change.GroupID]; {
	case g == nil:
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

func (t *tallies) countCompletions(ended []slurm.Completion) {
	for _, c := range ended {
		if _, isEnd := t.jobsEnded[c.State]; isEnd {
			if t.jobsEnded[c.State]++; c.Nodes != "" && !c.Started.IsZero() {
				t.jobWaits.add(c.Started.Sub(c.Submitted))
			}
		}
	}
}

// queueView is what is kept of Slurm's list of jobs.
type queueView struct {
	busy map[string]bool   // by node
	jobs map[string]Counts // by queue
}

func viewOf(listed []slurm.Run) *queueView {
	view := &queueView{map[string]bool{}, map[string]Counts{}}
	for _, r := range listed {
		counts := view.jobs[r.Queue]
		if r.Started.IsZero() {
			counts.PendingJobs++
		} else {
			counts.RunningJobs++
		}
		view.jobs[r.Queue] = counts
		names, _ := slurm.ExpandHostlist(r.Nodes) // nodes that are not Muster's are not counted
		for _, name := range names {
			view.busy[name] = true
		}
	}
	return view
}

func (a *account) countNode(counts *Counts, l *lease) {
	switch {
	case l.Ending:
	case l.JoinedAt.IsZero():
		counts.Booting++
	case a.queue != nil && a.queue.busy[l.Node]:
		counts.Busy++
	default:
		counts.Idle++
	}
}

func (a *account) counts() (counts Counts) {
	for _, l := range a.live {
		a.countNode(&counts, l)
	}
	if a.queue != nil {
		for _, jobs := range a.queue.jobs {
			counts.PendingJobs, counts.RunningJobs = counts.PendingJobs+jobs.PendingJobs, counts.RunningJobs+jobs.RunningJobs
		}
	}
	return counts
}

// Readings returns one for each cluster. It asks nothing of the store or of Slurm.
func (l *Recorder) Readings() (all []Reading) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.accounts {
		r := Reading{
			Cluster: a.Cluster.Name, ClusterID: a.Cluster.ID, SlurmAnswers: a.queue != nil, Counts: a.counts(), Queues: map[string]Counts{},
			Budgets: a.budgets(a.Family, time.Now()), JobsEnded: maps.Clone(a.tallies.jobsEnded), JobWaits: a.tallies.jobWaits,
		}
		for _, g := range a.Groups {
			r.Groups = append(r.Groups, a.readGroup(g))
		}
		for _, q := range a.Queues {
			if r.SlurmAnswers {
				r.Queues[q.Name] = a.queue.jobs[q.Name]
			}
		}
		all = append(all, r)
	}
	return all
}

func (a *account) readGroup(g *cluster.Group) GroupReading {
	r := GroupReading{Name: g.Name, Max: g.Spec.Scaling.Max, Paused: g.Boots.Breaker.Paused() || a.bars[g.ID] != "", GroupTally: *a.tallies.groups[g.ID]}
	r.Failures = maps.Clone(r.Failures)
	for _, l := range a.live {
		if l.GroupID == g.ID {
			a.countNode(&r.Counts, l)
			r.PerHour += l.PerHour
		}
	}
	return r
}
