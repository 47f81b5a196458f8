package instances

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
)

// A listing may be stale, and may omit a new instance. So it never decides anything
// against an instance: where it differs from what is known, Get is asked.

// observation is the provider's last word on an instance. The zero value means that nothing is known.
type observation struct {
	provider.Instance
	// gone is true if that word was ErrNotFound.
	gone bool
	// at is when it was true.
	at time.Time
	// acceptedAt is when the instance was first known to exist.
	acceptedAt time.Time
}

func (o observation) exists() bool { return !o.at.IsZero() && !o.gone }

// waitsToRun reports whether the launch has been accepted, and has neither run nor failed.
func (o observation) waitsToRun() bool { return o.exists() && o.Live() && !o.Address.IsValid() }

func (o observation) matches(listed provider.Instance) bool {
	return o.exists() && o.Address == listed.Address && o.Live() == listed.Live() &&
		o.InterruptAt.Equal(listed.InterruptAt) && o.Retirement == listed.Retirement
}

// death says what became of the instance. It is empty if the instance runs, waits to, or has not been heard of.
func (o observation) death() string {
	switch {
	case o.gone:
		return "the instance has disappeared"
	case o.Failure != nil:
		return o.Failure.Error()
	case o.Exit == nil:
		return ""
	}
	output := strings.TrimSpace(o.Exit.Output)
	lastLine := output[strings.LastIndexByte(output, '\n')+1:]
	return strings.TrimSuffix(fmt.Sprintf("the instance ended with status %d: %.300s", o.Exit.Code, lastLine), ": ")
}

// observe brings what is known of a launched instance up to date.
func (l *Loop) observe(ctx context.Context, p *pass, i *instance) {
	if i.seen.death() != "" { // The dead stay dead.
		return
	}
	listing := i.backend.listing
	listed, isListed := listing.instances[i.id]
	unchecked := listing.serial != i.checkedListing
	differs := !isListed || !i.seen.matches(listed)

	switch {
	case i.seen.at.IsZero() && isListed && listed.Live() && listed.Address.IsValid():
		// A new server takes the listing's word for the instances that are well, which spares a call for each.
		i.seen = observation{Instance: listed, at: listing.asOf, acceptedAt: p.now}
	case unchecked && differs && !listing.asOf.Before(i.seen.at):
		l.get(ctx, p, i)
	case unchecked && i.seen.waitsToRun() && i.record.Role != link.Compute:
		// Slurm tells of a node that has started. Nothing tells of a controller or a login instance, and the listing may lag.
		l.get(ctx, p, i)
	}
	if i.seen.waitsToRun() && i.record.State.Before(cluster.Registered) {
		l.boundStart(ctx, p, i)
	}
	if i.seen.waitsToRun() {
		i.backend.expectsChange = true
	}
}

// boundStart fails a launch that has not run within the provider's StartTimeout, going by a Get from after that time.
func (l *Loop) boundStart(ctx context.Context, p *pass, i *instance) {
	timeout := i.backend.provider.Capabilities().StartTimeout
	deadline := i.seen.acceptedAt.Add(timeout)
	switch {
	case timeout == 0:
	case p.now.Before(deadline):
		p.lookAgainAt(deadline)
	case i.seen.at.Before(deadline):
		l.get(ctx, p, i)
	default:
		i.seen.Failure = fmt.Errorf("the instance did not run within %s of its launch", timeout)
	}
}

// get asks the provider about one instance, unless another call about it is under way.
func (l *Loop) get(ctx context.Context, p *pass, i *instance) {
	if !i.call.ready(p) {
		return
	}
	i.lastCallWasLaunch = false
	serial := i.backend.listing.serial
	var answer observation
	l.calls.start(ctx, call{
		state: &i.call, slots: i.backend.getSlots,
		work: func(ctx context.Context) (err error) {
			answer.Instance, err = i.backend.provider.Get(ctx, i.id)
			if errors.Is(err, provider.ErrNotFound) {
				answer = observation{gone: true}
				return nil
			}
			return err
		},
		succeeded: func(began time.Time) {
			answer.at, answer.acceptedAt = began, earliest(i.seen.acceptedAt, began)
			i.seen, i.checkedListing = answer, serial
		},
	})
}

// listing is a provider's answer to List. The zero value is from before the first.
type listing struct {
	// serial counts the listings from 1.
	serial    int
	instances map[string]provider.Instance // by id
	// asOf is the time before which every change is in the listing.
	asOf time.Time
}

// list reads a provider's listing when something may have changed, and now and then in case a hint was lost.
func (l *Loop) list(ctx context.Context, p *pass, b *backend, refresh bool) {
	lag := b.provider.Capabilities().ListingLag
	if refresh {
		b.listIsDue, b.laggingUntil = true, p.now.Add(lag)
	}
	interval := loop.AtRest
	if b.expectsChange || b.listedAt.Before(b.laggingUntil) {
		interval = max(loop.WhileWaiting, lag/6)
	}
	b.expectsChange = false
	p.report(b.listCall.err)

	if next := b.listedAt.Add(interval); !b.listIsDue && b.listCall.failures == 0 && p.now.Before(next) {
		p.lookAgainAt(next)
		return
	}
	if !b.listCall.ready(p) {
		return
	}
	b.listIsDue, b.listedAt = false, p.now
	byID := map[string]provider.Instance{}
	l.calls.start(ctx, call{
		state: &b.listCall,
		work: func(ctx context.Context) error {
			all, err := b.provider.List(ctx, l.options.ClusterID)
			for _, listed := range all {
				byID[listed.ID] = listed
			}
			return err
		},
		succeeded: func(began time.Time) {
			b.listing = listing{serial: b.listing.serial + 1, instances: byID, asOf: began.Add(-lag)}
		},
	})
}
