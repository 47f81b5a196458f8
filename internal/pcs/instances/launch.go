package instances

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// launching is the state of a stored instance that its provider is not known to have.
// An earlier server may have launched it already, which is harmless: its id is the launch's idempotency key.
func (l *Loop) launching(ctx context.Context, p *pass, i *instance) {
	if l.hasLostItsUser(i.record) {
		p.end(i, cluster.ExternallyTerminated, oneShotRoles[i.record.Role])
		return
	}
	if i.abandoned == nil {
		i.abandoned = cmp.Or(p.whyUnwanted(i.record), i.whyGivenUp(p))
	}
	if i.abandoned != nil {
		l.abandonLaunch(ctx, p, i)
		return
	}
	// No pool had room for it. That takes no call to find out, and the sooner it is stored, the sooner the group is held back.
	if limits := i.record.Compute.NoRoom; limits != "" && !i.call.underWay() {
		p.end(i, cluster.InsufficientCapacity, limits)
		return
	}
	volume, hasVolume := l.readerVolumes.Load(i.id)
	if i.record.Role == cluster.VolumeReader && !hasVolume { // ReadVolume is about to say which, and wakes the loop.
		return
	}
	if !i.backend.mayLaunch(i.record) || !i.call.ready(p) {
		return
	}

	attempt := launchAttempt{options: &l.options, provider: i.backend.provider, family: p.Family, record: i.record}
	attempt.volume, _ = volume.(string)
	i.seen, i.lastCallWasLaunch = observation{}, true
	l.calls.start(ctx, call{
		state: &i.call, slots: i.backend.launchSlots,
		work: func(limited context.Context) error { return attempt.run(limited, ctx) },
		succeeded: func(began time.Time) {
			i.refusal = attempt.refusal
			if attempt.refusal == nil {
				i.seen = observation{Instance: attempt.launched, at: began, acceptedAt: time.Now()}
				l.options.Log.Info("launched", "node", i.hostname, "instance", i.id, "reason", attempt.record.Reason)
			}
		},
	})
}

// ending is why an instance is to end.
type ending struct {
	reason cluster.Reason
	detail string
}

// whyUnwanted says why an instance that has been stored should not be launched after all. It is nil if it should.
func (p *pass) whyUnwanted(record *cluster.Instance) *ending {
	if p.closing() {
		return &ending{cluster.NodeGroupDeletion, "its cluster was deleted"}
	}
	g := p.Group(record.Compute.GroupID)
	if record.Role != link.Compute || g == nil {
		return nil
	}
	_, index := slurm.SplitNodeName(record.Hostname)
	if most := g.Applied.Scaling.Max; index > most || p.groupSizes[g.ID] > most {
		return &ending{cluster.NodeGroupUpdate, "the group's maximum was lowered before it was launched"}
	}
	if p.standards[g.ID] == nil {
		p.standards[g.ID] = g.Standard()
	}
	// It would boot with the new settings under a record of the old. A job keeps the node, which the scaler gives another instance.
	if p.standards[g.ID].Outdated(record) {
		return &ending{cluster.ReplacementRequested, "the group's launch settings changed before it was launched"}
	}
	return nil
}

// A job may be waiting for a launch, so none waits for ever. Time in which the provider cannot be read is not counted.
const (
	// orphanPatience is for a node whose host name an orphan has.
	orphanPatience = 10 * time.Second
	// errorPatience is for a launch that errors stand in the way of.
	errorPatience = time.Minute
	// throttlePatience is for one that is only throttled, or queued behind others. It is half of Slurm's ResumeTimeout.
	throttlePatience = 15 * time.Minute
)

// whyGivenUp says why a launch is no longer waited for. It is nil while it is.
func (i *instance) whyGivenUp(p *pass) *ending {
	b := i.backend
	if i.waitingSince.IsZero() || b.listCall.err != nil {
		i.waitingSince = p.now
	}
	waited := p.now.Sub(i.waitingSince)
	const taken = "an instance that has no record still has its host name"
	switch {
	case b.orphanHosts[i.hostname] && i.record.Role == link.Compute && waited >= orphanPatience:
		// This is no failure of the group's. The scaler keeps jobs off just this node.
		return &ending{cluster.ReplacementRequested, taken}
	case waited < errorPatience:
		return nil
	case b.orphanHosts[i.hostname]:
		return &ending{cluster.LaunchError, taken}
	case i.call.err != nil:
		return &ending{cluster.LaunchError, i.call.err.Error()}
	case b.networkCall.err != nil && !b.mayLaunch(i.record):
		return &ending{cluster.LaunchError, "prepare the cluster's network: " + b.networkCall.err.Error()}
	case waited >= throttlePatience:
		return &ending{cluster.LaunchError, fmt.Sprintf("the provider did not accept the launch within %s", throttlePatience)}
	}
	return nil
}

// abandonLaunch ends an instance only once the provider has said that it does not exist.
// One that an earlier try did launch may have joined, and begun a job.
func (l *Loop) abandonLaunch(ctx context.Context, p *pass, i *instance) {
	switch {
	case i.call.underWay() && i.lastCallWasLaunch:
		i.call.withdraw()
	case i.seen.gone:
		p.end(i, i.abandoned.reason, i.abandoned.detail)
	default:
		l.get(ctx, p, i)
	}
}

// launchAttempt is one call's work on a launch.
type launchAttempt struct {
	options  *Options
	provider provider.Provider
	family   cluster.Family
	// record is shared with every reader of the store: replace it, and never change it.
	record *cluster.Instance
	// volume is what a volume's reader is to read.
	volume string

	// The outcome is one of these, unless run returns an error.
	launched provider.Instance
	refusal  error
}

// run tries the instance in one pool after another, until the provider has room for it. An error means that the outcome
// is unknown, and the launch is to be repeated. Unlimited is ctx without its time limit, which a launch may use up.
func (a *launchAttempt) run(ctx, unlimited context.Context) error {
	for a.record.Compute.NoRoom == "" {
		spec, err := a.spec(ctx)
		if err != nil {
			a.refusal = err
			return unlimited.Err()
		}
		a.launched, err = a.provider.Launch(ctx, spec)
		if err == nil || errors.Is(err, provider.ErrThrottled) {
			return err
		}
		if !errors.Is(err, provider.ErrNoCapacity) {
			return a.checkFailure(unlimited, err)
		}
		if !a.record.Compute.Placed { // Only a node has other pools to try.
			a.refusal = err
			return nil
		}
		moved, err := a.options.Clusters.PlaceElsewhere(ctx, a.record.ID, err)
		if err != nil {
			return err
		}
		a.record = moved
	}
	a.refusal = noRoom(a.record.Compute.NoRoom)
	return nil
}

// checkFailure finds out whether a launch that seemed to fail has lost only its reply. Such an
// instance is kept, as its node may join and begin a job before it could be ended.
func (a *launchAttempt) checkFailure(ctx context.Context, launchErr error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := a.provider.Get(ctx, a.record.ID)
	switch {
	case err == nil && found.Live():
		a.launched = found
	case err == nil || errors.Is(err, provider.ErrNotFound):
		a.refusal = launchErr
	default:
		return fmt.Errorf("launch %s: %w; and whether it exists is unknown: %w", a.record.Hostname, launchErr, err)
	}
	return nil
}

// noRoom is provider.ErrNoCapacity, in words that name the limit.
type noRoom string

func (n noRoom) Error() string { return string(n) }
func (noRoom) Unwrap() error   { return provider.ErrNoCapacity }

// placeElsewhere gives the next best pool to a node for which the provider has found, only after accepting it, that it has no room.
func (l *Loop) placeElsewhere(ctx context.Context, p *pass, i *instance) {
	if !i.call.ready(p) {
		return
	}
	refusal := i.seen.Failure
	var moved *cluster.Instance
	l.calls.start(ctx, call{
		state: &i.call, slots: i.backend.launchSlots,
		work: func(ctx context.Context) (err error) {
			moved, err = l.options.Clusters.PlaceElsewhere(ctx, i.id, refusal)
			return err
		},
		succeeded: func(time.Time) { i.moving = moved.Compute.Placed },
	})
}

// moving is the state of a node that has been given another pool. It keeps its
// id, so what the provider has left of the first launch must go before the next.
func (l *Loop) moving(ctx context.Context, p *pass, i *instance) {
	l.terminate(ctx, p, i, func() { i.moving, i.relaunching, i.termination = false, true, termination{} })
}
