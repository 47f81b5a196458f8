package scaler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Plan is what to do next.
type Plan struct {
	// NeedsJobs says that the plan is a draft. It must be made again, with the
	// world's Jobs as they are once the nodes in Reset have been fenced.
	NeedsJobs bool

	Launch []Launch
	// Joined is the ids of instances that Slurm has now heard from.
	Joined []string
	// Rejoin is the nodes whose slurmd must register anew; see slurm.Node.Rejoin.
	Rejoin []string
	End    []End

	Drain, Reset, Relabel      slurm.ByReason
	Resume, Release, PowerDown []string
	// Lost is the nodes of Reset whose instances died under Slurm.
	Lost []string
	// Crashes is those of them that one of their jobs may have killed.
	Crashes []Crash
	// SendBack is the batch jobs that have not begun on the nodes of Reset. They return to the queue first, even with --no-requeue.
	SendBack []slurm.Job
	// Requeue is the running jobs to end and run again.
	Requeue []slurm.JobRef
	// RunAgain is the jobs that have failed of the loss of a node.
	RunAgain []slurm.JobRef
	// Warn has the jobs that can only be told of an instance's end, by its id.
	Warn map[string][]slurm.JobRef
	// Restart has the jobs that the plan sends back to the queue, and how soon each may safely start.
	Restart map[slurm.JobRef]time.Duration
	// Shrink gives a group's new number of nodes, by its name.
	Shrink map[string]int

	// LookAgain is how soon something will have changed that no event tells of.
	LookAgain time.Duration
}

// Launch is a node that needs an instance.
type Launch struct {
	Node   string
	Reason cluster.Reason
}

// End is an instance to terminate.
type End struct {
	InstanceID string
	Reason     cluster.Reason
	Detail     string
}

// Acts reports whether the plan changes anything.
func (p Plan) Acts() bool {
	instances := len(p.Launch) + len(p.Joined) + len(p.Rejoin) + len(p.End) + len(p.Shrink)
	nodes := len(p.Drain) + len(p.Reset) + len(p.Relabel) + len(p.Resume) + len(p.Release) + len(p.PowerDown)
	jobs := len(p.Requeue) + len(p.RunAgain) + len(p.Warn) + len(p.Restart)
	return instances+nodes+jobs > 0
}

// joinTimeout is how long Slurm may go without hearing from a node that has been given an instance. Like Slurm's own
// patience it counts from the request, and it is just short of that, so that the failure is seen for what it is.
// A provider's StartTimeout bounds only the first part of this time, until the instance runs.
const joinTimeout = slurm.ResumeTimeout - 30*time.Second

// MakePlan decides what to do. It is a pure function.
//
// Slurm chooses which nodes are needed and when they are idle. The planner
// gives an instance to each node that Slurm is powering up, and ends a healthy
// one only after Slurm has powered its node down, so that it can never race
// with the start of a job.
func MakePlan(world World) Plan {
	p := planner{world: world, jobs: jobsByNode(world.Jobs), plan: Plan{
		Drain: slurm.ByReason{}, Reset: slurm.ByReason{}, Relabel: slurm.ByReason{}, Shrink: map[string]int{},
		Warn: map[string][]slurm.JobRef{}, Restart: map[slurm.JobRef]time.Duration{}, LookAgain: loop.AtRest,
	}}
	for _, job := range world.LostRuns {
		p.plan.Restart[job] = restartPromptly
	}
	for _, group := range world.Groups {
		if !group.ProviderAway {
			p.planGroup(group)
		}
	}
	p.giveBack()
	p.limitAfterShortage()
	return p.plan
}

type planner struct {
	world World
	jobs  map[string][]*placedJob
	plan  Plan
	// turnedAway has the jobs that cannot have all their nodes.
	turnedAway []*placedJob
	// hasCanary is true once a static node of the group being planned is trying the group's new settings.
	hasCanary bool
}

// obstacle is why a node may not have an instance. The zero value is none.
type obstacle struct {
	reason string
	// temporary is true of one that ends by itself, and so is worth waiting out.
	temporary bool
}

func surplusReason(group Group) string {
	return fmt.Sprintf("above the group's maximum of %d", group.Max)
}

// slot is one of a group's nodes.
type slot struct {
	slurm.Node
	name            string
	static, surplus bool
}

// demanded reports whether Slurm is waiting for the node to come up.
func (s slot) demanded() bool { return s.Allocated || s.PowerUpAsked || s.Power == slurm.PoweringUp }

// openToJobs reports whether the node may be given a job, or has one that waits for it to come up.
func (s slot) openToJobs() bool { return !s.OutOfService() || s.demanded() && !s.Down }

// staysOutOfService is false of a node that Slurm will put back in service by itself.
func (s slot) staysOutOfService() bool {
	return s.OutOfService() && !s.Timed && (s.Down || !s.PowerDownAsked)
}

func (p *planner) planGroup(group Group) {
	var vacant []slot
	members, needed, names := 0, group.Max, make([]string, group.Nodes)
	for i := range names {
		names[i] = slurm.NodeName(group.Name, i+1)
		if _, hasInstance := p.world.Instances[names[i]]; hasInstance {
			members++
		}
	}
	p.hasCanary = group.OnTrial && p.findsCanary(group, members)
	for i, name := range names {
		index := i + 1
		node, known := p.world.Nodes[name]
		instance, hasInstance := p.world.Instances[name]
		orphan, hasOrphan := p.world.Orphans[name]
		s := slot{node, name, index <= group.Min, index > group.Max}
		switch {
		case !known: // Slurm has yet to be given the node.
		case hasInstance:
			p.planOccupied(group, occupied{s, instance})
		case hasOrphan: // Like any instance that is ending, it may run a job until it has gone.
			p.planEnding(group, occupied{s, Instance{EndingAt: orphan.FoundAt, Stuck: orphan.Stuck}})
		case s.surplus:
			p.planVacant(group, s, obstacle{reason: surplusReason(group)})
		default:
			vacant = append(vacant, s)
		}
		// Dropping a node from the configuration kills its jobs, so it must first be unable to get any.
		if s.surplus && (hasInstance || s.Busy() || !s.staysOutOfService()) {
			needed = index
		}
	}
	if needed < group.Nodes {
		p.plan.Shrink[group.Name] = needed
	}

	// Surplus instances count against the maximum while they drain. The nodes
	// that this leaves no room for are kept from jobs, the least wanted first.
	slices.SortStableFunc(vacant, func(a, b slot) int { return cmp.Compare(b.priority(), a.priority()) })
	for i, s := range vacant {
		p.planVacant(group, s, group.obstacleTo(members+i+1))
	}
}

// obstacleTo says why the group may not grow to a number of instances.
func (g Group) obstacleTo(size int) obstacle {
	switch {
	case g.Paused != "":
		return obstacle{reason: g.Paused}
	case size > g.Max:
		return obstacle{reason: "the group is at its maximum until its surplus nodes have drained"}
	case g.Shortage != "" && size > g.Fits:
		return obstacle{g.Shortage, true}
	}
	return obstacle{}
}

func (s slot) priority() int {
	switch {
	case s.demanded():
		return 3
	case s.HeldByAdmin() && !s.static:
		return 0
	case s.static:
		return 2
	default:
		return 1
	}
}

func (p *planner) drain(s slot, reason string) {
	if !s.OutOfService() {
		reason = slurm.Reason(reason)
		p.plan.Drain[reason] = append(p.plan.Drain[reason], s.name)
	}
}

// drainIfSurplus is for a node whose instance is ending.
// Slurm lifted its drain as it powered it down, and would soon give it a job.
func (p *planner) drainIfSurplus(group Group, s slot) {
	if s.surplus && !s.Busy() {
		p.drain(s, surplusReason(group))
	}
}

func (p *planner) lookAgain(after time.Duration) { p.plan.LookAgain = min(p.plan.LookAgain, after) }
