package scaler

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/slurm"
)

// occupied is a node together with its instance.
type occupied struct {
	slot
	instance Instance
}

// heardFrom reports whether the instance's slurmd has registered with slurmctld.
func (o occupied) heardFrom() bool {
	return o.instance.State == cluster.Registered && o.SlurmdStarted.Unix() >= o.instance.LaunchedAt.Unix()
}

// hasJoined reports whether Slurm has ever had the instance up. It may have come and gone while no server was watching.
func (o occupied) hasJoined() bool {
	return o.instance.State == cluster.Running || o.Power == slurm.On || o.heardFrom() && o.Power != slurm.PoweringUp
}

// planOccupied plans for a node that has an instance. What has become of the instance comes first, and then what Slurm makes of the node.
func (p *planner) planOccupied(group Group, o occupied) {
	retirement := retirementOf(group, o.slot, o.instance)
	interruptAt := o.instance.InterruptAt
	switch {
	case o.instance.State == cluster.Terminating:
		p.planEnding(group, o)
	case !interruptAt.IsZero() && (o.instance.Dead != "" || !p.world.Now.Before(interruptAt)):
		p.end(o, retirement.Reason, retirement.Detail)
	case o.instance.State == cluster.Pending && !o.hasJoined(): // The instances loop launches it, or gives up.
		p.lookAgain(loop.WhileChanging)
	case o.instance.Dead != "":
		p.planDead(o)
	case o.Power == slurm.On:
		p.planUp(group, o, retirement)
	default:
		p.planNotUp(group, o, retirement)
	}
}

func (p *planner) end(o occupied, reason cluster.Reason, detail string) {
	p.plan.End = append(p.plan.End, End{o.instance.ID, reason, detail})
}

// planDead plans for an instance that has died unannounced.
func (p *planner) planDead(o occupied) {
	if !o.hasJoined() {
		p.end(o, cluster.BootstrapFailed, o.instance.Dead)
		return
	}
	p.end(o, cluster.UnhealthyNode, o.instance.Dead)
	// Its jobs need not wait for the provider to clear up. After a crash of slurmctld they may run on a node that is not up.
	if o.Busy() && (o.Power == slurm.On || p.runsAJob(o.name)) {
		p.lose(o.slot, o.instance.DiedAt)
		p.noteCrash(o)
	}
}

// planUp plans for a live instance whose node Slurm takes to be up.
func (p *planner) planUp(group Group, o occupied, retirement End) {
	switch {
	case o.Down && o.PowerDownAsked: // After a reset, even a node that never came up reads as up for a moment.
		p.lookAgain(loop.WhileChanging)
	case o.instance.State != cluster.Running:
		p.plan.Joined = append(p.plan.Joined, o.instance.ID)
	case o.Lapsed() && !o.Busy():
		p.end(o, cluster.UnhealthyNode, "Slurm has given up on hearing from the node")
	default:
		p.planRunning(group, o.slot, o.instance, retirement)
	}
}

// planNotUp plans for a live instance whose node Slurm has powered down, or has yet to see come up.
func (p *planner) planNotUp(group Group, o occupied, retirement End) {
	switch {
	case o.hasJoined() && o.Busy() && p.runsAJob(o.name):
		// A slurmctld that was killed comes back with its nodes as they were a few seconds before.
		p.plan.Rejoin = append(p.plan.Rejoin, o.name)
	case o.instance.HasForgottenRun: // Its log will say whether that job has finished.
		p.lookAgain(loop.WhileChanging)
	case o.hasJoined() || o.Power == slurm.PoweringDown:
		p.end(o, cmp.Or(retirement.Reason, cluster.SchedulerRequested), cmp.Or(retirement.Detail, "Slurm powered the node down"))
		p.drainIfSurplus(group, o.slot)
	default:
		p.planBooting(o, retirement)
	}
}

// planBooting plans for a live instance that has not joined yet.
func (p *planner) planBooting(o occupied, retirement End) {
	switch {
	case p.world.Now.Sub(o.instance.LaunchedAt) > joinTimeout:
		p.end(o, cluster.BootstrapFailed, fmt.Sprintf("Slurm did not hear from the node within %s", joinTimeout))
	case retirement.Reason != "" && !o.Busy() && !o.PowerDownAsked && len(p.jobsOn(o.name)) == 0:
		p.reset(o.slot, retirement.Detail) // No job needs its boot to finish.
	case o.heardFrom(): // See slurm.Node.Rejoin.
		p.plan.Rejoin = append(p.plan.Rejoin, o.name)
	case o.instance.State == cluster.Registered && o.instance.OutlivedSlurmctld:
		// A slurmd registers only once, and a slurmctld that was killed may not have saved that it did.
		p.plan.Rejoin = append(p.plan.Rejoin, o.name)
	default:
		p.lookAgain(loop.WhileChanging)
	}
}

// A node cannot have another instance until its last has gone. These are how long
// that may take before the node is kept from jobs, so that they use others.
const (
	// lingerIdle ends while Slurm is still powering the node down, when no job can have been given it. A container has gone long before.
	lingerIdle = time.Second
	// lingerUnderJob is longer, because the job that has the node must then be requeued.
	lingerUnderJob = 10 * time.Second
)

const stillShuttingDown = "its last instance is still shutting down"

// planEnding plans for a node whose instance is being terminated, which may take minutes or never end.
func (p *planner) planEnding(group Group, o occupied) {
	if o.Power == slurm.On && !o.PowerDownAsked {
		p.planEndingWhileUp(o)
		return
	}
	p.drainIfSurplus(group, o.slot)
	patience := lingerIdle
	if o.demanded() {
		patience = lingerUnderJob
	}
	left := o.instance.EndingAt.Add(patience).Sub(p.world.Now)
	switch {
	case o.Power == slurm.On, o.PowerDownAsked && o.Power == slurm.Off && !o.Busy(): // Slurm is about to power it down.
		p.lookAgain(loop.WhileWaiting)
	case !o.openToJobs(), o.surplus && !o.Busy(): // It is out of service, and is put back once it is vacant.
	case left > 0:
		p.lookAgain(left)
	case o.Power == slurm.PoweringDown && !o.demanded() && !o.Busy():
		// A reset would leave it Silent, which only a second power-down clears, and so delay its next job by seconds.
		p.drain(o.slot, stillShuttingDown)
	default:
		p.planBarred(o.slot, obstacle{reason: stillShuttingDown, temporary: !o.instance.Stuck})
	}
}

// planEndingWhileUp plans for an instance that is ended under Slurm, as by TerminateInstances.
func (p *planner) planEndingWhileUp(o occupied) {
	left := o.instance.EndingAt.Add(lingerUnderJob).Sub(p.world.Now)
	switch {
	case o.instance.Dead != "":
		p.lose(o.slot, o.instance.DiedAt)
	case o.Busy() && !o.instance.ShuttingDown && left > 0:
		// Once the instance has gone its jobs surely have too, and they can start again without Slurm's long hold.
		p.lookAgain(min(left, loop.WhileWaiting))
	default:
		p.reset(o.slot, "its instance is being terminated")
	}
}

// retirementOf says why an instance should go once it is idle. It is zero if it should stay.
func retirementOf(group Group, s slot, instance Instance) End {
	switch {
	case !instance.InterruptAt.IsZero():
		return End{Reason: cluster.ExternallyTerminated, Detail: instances.InterruptionDetail(instance.InterruptAt)}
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

// planRunning plans for a healthy node. One that is to be retired is drained, left to finish its jobs, and then powered down.
func (p *planner) planRunning(group Group, s slot, instance Instance, retirement End) {
	interrupted := !instance.InterruptAt.IsZero()
	if interrupted {
		p.lookAgain(instance.InterruptAt.Sub(p.world.Now))
	}
	switch {
	case s.PowerDownAsked && !s.Busy(): // The suspend hook will tell when Slurm has done so.
	case retirement.Reason == "":
		if s.HeldByMuster() { // The update that retired it has been undone.
			p.plan.Resume = append(p.plan.Resume, s.name)
		}
	case !s.OutOfService():
		p.drain(s, retirement.Detail)
	case s.Busy() && interrupted:
		p.evict(s, instance)
	case s.Busy(), retirement.Reason == cluster.ReplacementRequested && s.static && p.hasCanary:
		p.lookAgain(loop.WhileWaiting)
	case interrupted && s.HeldByAdmin(): // Slurm would lift the drain as it powered the node down.
	default:
		p.plan.PowerDown = append(p.plan.PowerDown, s.name)
		p.hasCanary = p.hasCanary || group.OnTrial && s.static && !s.HeldByAdmin()
	}
}

// findsCanary reports whether a static node is trying the group's new settings.
// The rest wait for it: if it fails, they have only to be put back in service.
func (p *planner) findsCanary(group Group, members int) bool {
	// A vacant node can try nothing in a shortage, until another gives up its place.
	full := group.obstacleTo(members + 1).temporary
	for index := 1; index <= group.Min; index++ {
		name := slurm.NodeName(group.Name, index)
		node := p.world.Nodes[name]
		instance, hasInstance := p.world.Instances[name]
		untouched := instance.Outdated && node.Power == slurm.On && !node.PowerDownAsked
		if !untouched && !instance.Stuck && (hasInstance || !full) && !node.HeldByAdmin() {
			return true
		}
	}
	return false
}
