package instances

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/muster-hpc/muster/internal/lib/panics"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
)

// An instance is in one of these states, each of which has a function of its name.
//
//	           accepted           the record says
//	launching ─────────► live ──── "terminating" ───► shuttingDown ───► terminating ───► (the record is closed)
//	  │   ▲               │                           if it has a          ▲      ErrNotFound
//	  │   └─── moving ◄───┘                           script to run        │
//	  │    gone       no room after all                                    │
//	  └─────────────────────── refused ────────────────────────────────────┘
//
//	orphaned: a provider has it and the store does not. It is terminated in the same way.
//
// The state is worked out anew at each pass, from the record and from what the provider has said.
// The record's booting, registered and running are all live here: the agent and the scaler tell those apart.

// instance is what the loop remembers of one instance.
type instance struct {
	id, hostname string
	backend      *backend
	// record is as the present pass read it. It is nil for an orphan.
	record     *cluster.Instance
	orphanedAt time.Time

	// call is for the provider, which gets one call at a time about an instance. agentCall is for the agent.
	call, agentCall callState
	seen            observation
	// checkedListing is the serial number of the last listing that has led to a call.
	checkedListing int

	// waitingSince is when the present wait for a launch began. abandoned is nil unless that launch is no longer to be made.
	waitingSince time.Time
	abandoned    *ending
	// refusal is why the provider has turned the launch down for good.
	refusal error
	// lastCallWasLaunch says what call is under way, if one is.
	lastCallWasLaunch bool
	// After a refusal that came only after the launch, moving is true until the
	// first launch's remains have gone, and then relaunching until the next is accepted.
	moving, relaunching bool
	// noticeGiven is the time of the interruption that the agent has been told of.
	noticeGiven     time.Time
	askedToShutDown bool
	termination     termination
	// terminated is true once Terminate has returned ErrNotFound for an instance that is to end.
	terminated bool
}

func (l *Loop) step(ctx context.Context, p *pass, i *instance) {
	switch {
	case i.record == nil:
		l.orphaned(ctx, p, i)
	case i.record.State == cluster.Terminating && i.hasTimeToShutDown(p.now):
		l.shuttingDown(ctx, p, i)
	case i.record.State == cluster.Terminating:
		l.terminating(ctx, p, i)
	case i.refusal != nil:
		p.end(i, reasonOf(i.refusal), i.refusal.Error())
	case i.moving:
		l.moving(ctx, p, i)
	case i.awaitsLaunch():
		l.launching(ctx, p, i)
	default:
		l.live(ctx, p, i)
	}

	// A termination that fails has a problem of its own, which names the instance.
	_, panicked := errors.AsType[*panics.Error](i.call.err)
	if panicked || i.termination.began.IsZero() {
		p.report(i.call.err)
	}
	if bug, panicked := errors.AsType[*panics.Error](i.agentCall.err); panicked {
		p.report(bug)
	}
}

func (i *instance) awaitsLaunch() bool {
	return (i.record.State == cluster.Pending || i.relaunching) && !i.seen.exists()
}

// Ending is what to record of an instance for this loop to end it.
func Ending(instanceID string, reason cluster.Reason, detail string) cluster.Progress {
	return cluster.Progress{InstanceID: instanceID, State: cluster.Terminating, Reason: reason, Detail: detail}
}

// end stores that an instance is to be terminated, which the next pass begins.
// If the reason is a failed launch, storing it also holds back the group's further launches.
func (p *pass) end(i *instance, reason cluster.Reason, detail string) {
	p.progress = append(p.progress, Ending(i.id, reason, detail))
	p.wait = loop.Again
}

func reasonOf(refusal error) cluster.Reason {
	if errors.Is(refusal, provider.ErrNoCapacity) {
		return cluster.InsufficientCapacity
	}
	return cluster.LaunchError
}

// live is the state of an instance that the provider has accepted, and that nobody has asked to end.
func (l *Loop) live(ctx context.Context, p *pass, i *instance) {
	i.relaunching, i.waitingSince, i.abandoned = false, time.Time{}, nil
	l.observe(ctx, p, i)
	status := i.status()
	recordLaunch(p, i)
	l.passOnInterruption(ctx, p, i, status)

	switch {
	case i.record.Role == link.Compute:
		l.liveNode(ctx, p, i, status)
	case l.hasLostItsUser(i.record):
		p.end(i, cluster.ExternallyTerminated, oneShotRoles[i.record.Role])
	default:
		liveOutsideSlurm(p, i, status)
	}
}

// recordLaunch stores that an instance has been accepted, and its address once it has one.
func recordLaunch(p *pass, i *instance) {
	launched := cluster.Progress{InstanceID: i.id, State: cluster.Booting}
	if i.seen.Address.IsValid() && i.record.Address != i.seen.Address.String() {
		launched.Address = i.seen.Address.String()
	}
	if i.record.State == cluster.Pending || launched.Address != "" {
		p.progress = append(p.progress, launched)
	}
}

// liveNode ends a compute instance only if it never ran. The scaler ends any other, as it must see to the node's jobs as well.
func (l *Loop) liveNode(ctx context.Context, p *pass, i *instance, status Status) {
	failure, record := i.seen.Failure, i.record
	switch {
	case errors.Is(failure, provider.ErrNoCapacity) && record.Compute.Placed && record.State.Before(cluster.Registered):
		l.placeElsewhere(ctx, p, i)
	case failure != nil && status.InterruptAt.IsZero():
		p.end(i, reasonOf(failure), failure.Error())
	case status.Death != "" && record.State == cluster.Running && record.DiedAt.IsZero():
		// The node stops costing now, though the scaler cannot end it while Slurm does not answer.
		p.progress = append(p.progress, cluster.Progress{InstanceID: i.id, DiedAt: p.now.UTC()})
	}
}

// liveOutsideSlurm ends a controller, a login instance, a rehearsal or a volume's reader that is of no more use.
// None of them runs jobs, so there is nothing to wait for. The control loop replaces the first two.
func liveOutsideSlurm(p *pass, i *instance, status Status) {
	replaceable := i.record.Role == link.Controller || i.record.Role == link.Login
	switch {
	case status.Overdue(p.now):
		p.end(i, cluster.ExternallyTerminated, InterruptionDetail(status.InterruptAt))
	case status.Retirement.CutOff && replaceable:
		p.end(i, cluster.ReplacementRequested, status.Retirement.Reason)
	case status.Death != "" && replaceable && i.record.State == cluster.Running:
		p.end(i, cluster.UnhealthyNode, status.Death)
	case status.Death != "":
		p.end(i, cluster.BootstrapFailed, status.Death)
	case !status.InterruptAt.IsZero():
		p.lookAgainAt(status.InterruptAt)
	}
}

// oneShotRoles has the roles of instances that serve one request, and the words with which each ends.
var oneShotRoles = map[link.Role]string{link.Rehearsal: "the rehearsal is over", cluster.VolumeReader: "its volume has been read"}

// hasLostItsUser reports whether an instance serves a request that was made of an earlier server.
func (l *Loop) hasLostItsUser(record *cluster.Instance) bool {
	_, oneShot := oneShotRoles[record.Role]
	return oneShot && record.LaunchedAt.Before(l.options.ServerStarted)
}

// passOnInterruption stores the provider's notice that an instance is to be taken
// away, and has a node's agent publish it in the instance's metadata. Neither needs Slurm.
func (l *Loop) passOnInterruption(ctx context.Context, p *pass, i *instance, status Status) {
	at := status.InterruptAt
	if at.IsZero() {
		return
	}
	if !at.Equal(i.record.InterruptAt) && i.record.State.Before(cluster.Terminating) {
		p.report(l.options.Clusters.Interrupt(ctx, i.record, at))
	}
	if i.record.Role != link.Compute || status.Death != "" || at.Equal(i.noticeGiven) {
		return
	}
	l.askAgent(ctx, p, i, link.Request{Interrupt: &at}, func() {
		i.noticeGiven = at
		l.options.Log.Info("interruption noticed", "node", i.hostname, "instance", i.id, "at", at)
	})
}

// InterruptionDetail is the Detail of an instance that ends because it is taken away.
func InterruptionDetail(at time.Time) string {
	return fmt.Sprintf("interrupted: the instance is taken away at %s", at.UTC().Format(time.RFC3339))
}

// askAgent sends a request that may be repeated. An agent that does not answer is asked again by a later pass.
func (l *Loop) askAgent(ctx context.Context, p *pass, i *instance, request link.Request, answered func()) {
	if !i.agentCall.ready(p) {
		return
	}
	l.calls.start(ctx, call{
		state: &i.agentCall, slots: l.agentSlots,
		work: func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, loop.AskTimeout)
			defer cancel()
			return l.options.Agent(i.id).Do(ctx, request, io.Discard)
		},
		succeeded: func(time.Time) { answered() },
	})
}
