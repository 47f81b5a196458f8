package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Plan is what to do next.
type Plan struct {
	// NeedsJobs says that the plan is a draft. It must be made again, with the
	// world's Jobs as they are once the nodes in Reset have been fenced.
	NeedsJobs bool

	Launch []Launch
	// Relaunch is the ids of stored instances whose launch may have been cut short.
	Relaunch []string
	// Joined is the ids of instances that Slurm has now heard from.
	Joined []string
	// Rejoin is the nodes whose slurmd must register anew; see slurm.Node.Rejoin.
	Rejoin []string
	End    []End

	// Drain, Reset and Relabel list nodes under the reason to give them.
	Drain, Reset, Relabel      map[string][]string
	Resume, Release, PowerDown []string
	// Lost is the nodes of Reset whose instances died under Slurm.
	Lost []string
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
	return len(p.Launch)+len(p.Relaunch)+len(p.Joined)+len(p.Rejoin)+len(p.End)+len(p.Shrink)+
		len(p.Drain)+len(p.Reset)+len(p.Relabel)+len(p.Resume)+len(p.Release)+len(p.PowerDown)+len(p.Requeue)+len(p.RunAgain)+len(p.Warn) > 0
}

// Hooks and exits wake the reconciler. These are for the changes that have neither.
const (
	lookWhileChanging = 500 * time.Millisecond
	lookWhileWaiting  = 2 * time.Second
	lookAtRest        = 30 * time.Second
)

// bootTimeout is how long an instance may run without Slurm hearing from it. It
// is just short of Slurm's own patience, so that the failure is seen for what it is.
const bootTimeout = slurm.ResumeTimeout - 30*time.Second

// MakePlan decides what to do. It is a pure function.
//
// Slurm chooses which nodes are needed and when they are idle. The planner
// gives an instance to each node that Slurm is powering up, and ends a healthy
// one only after Slurm has powered its node down, so that it can never race
// with the start of a job.
func MakePlan(world World) Plan {
	p := planner{world: world, jobs: jobsByNode(world.Jobs), plan: Plan{
		Drain: map[string][]string{}, Reset: map[string][]string{}, Relabel: map[string][]string{}, Shrink: map[string]int{},
		Warn: map[string][]slurm.JobRef{}, Restart: map[slurm.JobRef]time.Duration{}, LookAgain: lookAtRest,
	}}
	if !world.Observed { // unknown is not idle
		p.lookAgain(lookWhileWaiting)
		return p.plan
	}
	for _, group := range world.Groups {
		p.planGroup(group)
	}
	p.giveBack()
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
	// passing is true of one that ends by itself, and so is worth waiting out.
	passing bool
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

// staysOutOfService is false of a node that Slurm will put back in service by itself.
func (s slot) staysOutOfService() bool {
	return s.OutOfService() && !s.Timed && (s.Down || !s.PowerDownAsked)
}

func (p *planner) planGroup(group Group) {
	var vacant []slot
	members, needed, names := 0, group.Max, make([]string, group.Nodes)
	for i := range names {
		names[i] = slurm.NodeName(group.Name, i+1)
		if _, occupied := p.world.Instances[names[i]]; occupied {
			members++
		}
	}
	p.hasCanary = group.OnTrial && p.findsCanary(group, members)
	for i, name := range names {
		index := i + 1
		node, known := p.world.Nodes[name]
		instance, occupied := p.world.Instances[name]
		s := slot{node, name, index <= group.Min, index > group.Max}
		switch {
		case !known:
		case instance.State == cluster.Pending && instance.Dead != "" && (s.surplus || members > group.Max):
			p.plan.End = append(p.plan.End, End{instance.ID, cluster.NodeGroupUpdate, "the group's maximum was lowered before it was launched"})
		case occupied:
			p.planOccupied(group, s, instance)
		case s.surplus:
			p.planVacant(group, s, obstacle{reason: surplusReason(group)})
		default:
			vacant = append(vacant, s)
		}
		// Dropping a node from the configuration kills its jobs, so it must first be unable to get any.
		if s.surplus && (occupied || s.Busy() || !s.staysOutOfService()) {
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

// planVacant plans for a node with no instance.
func (p *planner) planVacant(group Group, s slot, bar obstacle) {
	switch {
	case s.PowerDownAsked && !s.Busy() && s.Power == slurm.PoweringUp: // Slurm would first wait for it to come up
		p.planBarred(s, obstacle{cmp.Or(bar.reason, "no job wants it"), true})
	case s.PowerDownAsked && !s.Busy():
		p.lookAgain(lookWhileChanging)
	case s.Power == slurm.On:
		p.lose(s)
	case bar.reason != "" && (!s.OutOfService() || s.demanded() && !s.Down):
		p.planBarred(s, bar)
	case bar.reason != "":
		if reason := slurm.Reason(bar.reason); s.HeldByMuster() && s.HoldReason() != reason {
			p.plan.Relabel[reason] = append(p.plan.Relabel[reason], s.name)
		}
		p.lookAgain(lookWhileWaiting)
	case s.Power == slurm.PoweringDown:
		if s.static || s.OutOfService() {
			p.lookAgain(lookWhileChanging)
		}
	case s.OutOfService() && !s.HeldByAdmin():
		p.plan.Release = append(p.plan.Release, s.name)
	case s.Down: // an administrator's doing; a slurmd that registered would undo it
	case (s.demanded() || s.static) && p.world.Now.Before(group.RetryAt):
		p.lookAgain(group.RetryAt.Sub(p.world.Now))
	case s.demanded():
		p.plan.Launch = append(p.plan.Launch, Launch{s.name, cluster.SchedulerRequested})
	case s.static:
		p.plan.Launch = append(p.plan.Launch, Launch{s.name, cluster.MaintainMinCapacity})
	case s.Silent && !s.Drained: // an administrator resumed it; see slurm.Controller.Release
		p.plan.PowerDown = append(p.plan.PowerDown, s.name)
	}
}

func (p *planner) planOccupied(group Group, s slot, instance Instance) {
	heard := instance.State == cluster.Registered && s.Booted.Unix() >= instance.LaunchedAt.Unix()
	// The node may have come and gone while no server was watching.
	joined := instance.State == cluster.Running || s.Power == slurm.On || heard && s.Power != slurm.PoweringUp
	retirement := retirementOf(group, s, instance)
	end := func(reason cluster.Reason, detail string) {
		p.plan.End = append(p.plan.End, End{instance.ID, reason, detail})
	}

	switch {
	case instance.State == cluster.Terminating && s.Power == slurm.On && !s.PowerDownAsked:
		p.reset(s, "its instance is being terminated")
	case instance.State == cluster.Terminating:
		p.drainIfSurplus(group, s)
		p.lookAgain(lookWhileWaiting)
	case !instance.InterruptAt.IsZero() && (instance.Dead != "" || !p.world.Now.Before(instance.InterruptAt)):
		end(retirement.Reason, retirement.Detail)
	case instance.Failure != nil:
		end(failureReason(instance.Failure), instance.Failure.Error())
	case instance.State == cluster.Pending && !joined:
		p.plan.Relaunch = append(p.plan.Relaunch, instance.ID)
	case instance.Dead != "" && joined:
		end(cluster.UnhealthyNode, instance.Dead)
		if s.Power == slurm.On && s.Busy() { // its jobs need not wait for the provider to clear up
			p.lose(s)
		}
	case instance.Dead != "":
		end(cluster.BootstrapFailed, instance.Dead)

	case s.Power == slurm.On && s.Down && s.PowerDownAsked: // after a reset, even a node that never came up reads so
		p.lookAgain(lookWhileChanging)
	case s.Power == slurm.On && instance.State != cluster.Running:
		p.plan.Joined = append(p.plan.Joined, instance.ID)
	case s.Power == slurm.On && s.Lapsed() && !s.Busy():
		end(cluster.UnhealthyNode, "Slurm has given up on hearing from the node")
	case s.Power == slurm.On:
		p.planRunning(group, s, instance, retirement)

	// A slurmctld that was killed comes back with its nodes as they were a few seconds before.
	case joined && s.Busy() && slices.ContainsFunc(p.jobsOn(s.name), (*placedJob).Runs):
		p.plan.Rejoin = append(p.plan.Rejoin, s.name)
	case instance.HasOrphan: // its log will say whether that job has finished
		p.lookAgain(lookWhileChanging)
	case joined || s.Power == slurm.PoweringDown:
		end(cmp.Or(retirement.Reason, cluster.SchedulerRequested), cmp.Or(retirement.Detail, "Slurm powered the node down"))
		p.drainIfSurplus(group, s)
	case p.world.Now.Sub(instance.LaunchedAt) > bootTimeout:
		end(cluster.BootstrapFailed, fmt.Sprintf("Slurm did not hear from the node within %s", bootTimeout))
	case retirement.Reason != "" && !s.Busy() && !s.PowerDownAsked && len(p.jobsOn(s.name)) == 0:
		p.reset(s, retirement.Detail) // no job needs its boot to finish
	case heard:
		p.plan.Rejoin = append(p.plan.Rejoin, s.name)
	default:
		p.lookAgain(lookWhileChanging)
	}
}

func failureReason(err error) cluster.Reason {
	if errors.Is(err, provider.ErrNoCapacity) {
		return cluster.InsufficientCapacity
	}
	return cluster.LaunchError
}

// retirementOf says why an instance should go once it is idle. It is zero if it should stay.
func retirementOf(group Group, s slot, instance Instance) End {
	switch {
	case !instance.InterruptAt.IsZero():
		return End{Reason: cluster.ExternallyTerminated, Detail: interruptionDetail(instance.InterruptAt)}
	case s.surplus:
		return End{Reason: cluster.NodeGroupUpdate, Detail: surplusReason(group)}
	case s.BrokenDown():
		return End{Reason: cluster.UnhealthyNode, Detail: "Slurm drained the node: " + s.Reason}
	case instance.Outdated && !s.HeldByAdmin():
		return End{Reason: cluster.ReplacementRequested, Detail: "the group's launch settings have changed"}
	case instance.Unwanted != "" && !s.HeldByAdmin():
		return End{Reason: cluster.ReplacementRequested, Detail: instance.Unwanted}
	}
	return End{}
}

func (p *planner) planRunning(group Group, s slot, instance Instance, retirement End) {
	interrupted := !instance.InterruptAt.IsZero()
	if interrupted {
		p.lookAgain(instance.InterruptAt.Sub(p.world.Now))
	}
	switch {
	case s.PowerDownAsked && !s.Busy(): // the suspend hook will tell
	case s.NeedsPinning():
		p.plan.Drain[s.Reason] = append(p.plan.Drain[s.Reason], s.name)
	case retirement.Reason == "":
		if s.HeldByMuster() { // the update that retired it was undone
			p.plan.Resume = append(p.plan.Resume, s.name)
		}
	case !s.OutOfService():
		p.drain(s, retirement.Detail)
	case s.Busy() && interrupted:
		p.evict(s, instance)
	case s.Busy(), retirement.Reason == cluster.ReplacementRequested && s.static && p.hasCanary:
		p.lookAgain(lookWhileWaiting)
	case interrupted && s.HeldByAdmin(): // Slurm would lift the drain as it powered the node down
	default:
		p.plan.PowerDown = append(p.plan.PowerDown, s.name)
		p.hasCanary = p.hasCanary || group.OnTrial && s.static && !s.HeldByAdmin()
	}
}

// findsCanary reports whether a static node is trying the group's new settings.
// The rest wait for it: if it fails, they have only to be put back in service.
func (p *planner) findsCanary(group Group, members int) bool {
	// A vacant node can try nothing in a shortage, until another gives up its place.
	full := group.obstacleTo(members + 1).passing
	for index := 1; index <= group.Min; index++ {
		name := slurm.NodeName(group.Name, index)
		node := p.world.Nodes[name]
		instance, occupied := p.world.Instances[name]
		untouched := instance.Outdated && node.Power == slurm.On && !node.PowerDownAsked
		if !untouched && (occupied || !full) && !node.HeldByAdmin() {
			return true
		}
	}
	return false
}

func (p *planner) drain(s slot, reason string) {
	if !s.OutOfService() {
		reason = slurm.Reason(reason)
		p.plan.Drain[reason] = append(p.plan.Drain[reason], s.name)
	}
}

// drainIfSurplus is for a node whose instance is ending. Slurm lifted its drain as it powered it down, and would soon give it a job.
func (p *planner) drainIfSurplus(group Group, s slot) {
	if s.surplus && !s.Busy() {
		p.drain(s, surplusReason(group))
	}
}

func (p *planner) lookAgain(after time.Duration) { p.plan.LookAgain = min(p.plan.LookAgain, after) }
