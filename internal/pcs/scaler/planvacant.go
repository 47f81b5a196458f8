package scaler

import (
	"cmp"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/slurm"
)

// planVacant plans for a node with no instance. Bar is why it may not have one, if it may not.
func (p *planner) planVacant(group Group, s slot, bar obstacle) {
	switch {
	case s.PowerDownAsked && !s.Busy() && s.Power == slurm.PoweringUp:
		// Before it powered the node down, Slurm would wait for it to come up.
		p.planBarred(s, obstacle{cmp.Or(bar.reason, "no job wants it"), true})
	case s.PowerDownAsked && !s.Busy():
		p.lookAgain(loop.WhileChanging)
	case s.Power == slurm.On:
		p.lose(s, time.Time{})
	case p.world.Now.Before(s.vacantUntil()):
		p.lookAgain(s.vacantUntil().Sub(p.world.Now))
	case bar.reason != "":
		p.keepFromJobs(s, bar)
	default:
		p.planLaunchable(group, s)
	}
}

// keepFromJobs takes a node that may not have an instance out of service, or keeps its reason up to date if it is out already.
func (p *planner) keepFromJobs(s slot, bar obstacle) {
	if s.openToJobs() {
		p.planBarred(s, bar)
		return
	}
	if reason := slurm.Reason(bar.reason); s.HeldByMuster() && s.HoldReason() != reason {
		p.plan.Relabel[reason] = append(p.plan.Relabel[reason], s.name)
	}
	p.lookAgain(loop.WhileWaiting)
}

// planLaunchable plans for a node that has no instance, and may have one.
func (p *planner) planLaunchable(group Group, s slot) {
	switch {
	case s.Power == slurm.PoweringDown: // Slurm ignores a node until that is over.
		if s.static || s.OutOfService() {
			p.lookAgain(loop.WhileChanging)
		}
	case s.OutOfService() && !s.HeldByAdmin():
		p.plan.Release = append(p.plan.Release, s.name)
	case s.Down: // An administrator set it down, and a slurmd that registered would undo that.
	case (s.demanded() || s.static) && p.world.Now.Before(group.RetryAt):
		p.lookAgain(group.RetryAt.Sub(p.world.Now))
	case s.demanded():
		p.plan.Launch = append(p.plan.Launch, Launch{s.name, cluster.SchedulerRequested})
	case s.static:
		p.plan.Launch = append(p.plan.Launch, Launch{s.name, cluster.MaintainMinCapacity})
	case s.Silent && !s.Drained: // An administrator resumed it; see slurm.Controller.Release.
		p.plan.PowerDown = append(p.plan.PowerDown, s.name)
	}
}

// limitAfterShortage keeps back the launches that would take a group more than one past the size at
// which it lately ran out of room, until the provider has accepted that one. It shows whether there
// is more room now, so a try that fails leaves one record, and not hundreds.
func (p *planner) limitAfterShortage() {
	for _, group := range p.world.Groups {
		if group.RanOutAt == nil {
			continue
		}
		stored, accepted := p.countInstances(group)
		if accepted > *group.RanOutAt {
			continue
		}
		var allowed []Launch
		for _, launch := range p.plan.Launch {
			if name, _ := slurm.SplitNodeName(launch.Node); name != group.Name {
				allowed = append(allowed, launch)
			} else if stored <= *group.RanOutAt {
				allowed = append(allowed, launch)
				stored++
			}
		}
		p.plan.Launch = allowed
	}
}

// countInstances counts a group's instances that are not ending, and those of them that the provider has accepted.
func (p *planner) countInstances(group Group) (stored, accepted int) {
	for node, instance := range p.world.Instances {
		if name, _ := slurm.SplitNodeName(node); name != group.Name || instance.State == cluster.Terminating {
			continue
		}
		stored++
		if instance.State != cluster.Pending {
			accepted++
		}
	}
	return stored, accepted
}
