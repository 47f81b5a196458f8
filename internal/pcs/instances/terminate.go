package instances

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
)

// CodeInstanceStuck is the problem of a cluster that has an instance which will not end.
const CodeInstanceStuck problem.Code = "InstanceStuck"

const (
	// stuckAfter is how long a termination may fail or, unless the provider's TerminationTimeout is longer, last before it is shown.
	stuckAfter = time.Minute
	// shutdownSlack is added to a shutdown script's time limit, for the agent to end the script and say so.
	shutdownSlack = 10 * time.Second
)

// termination is how far the calls of Terminate for an instance have got.
type termination struct {
	began time.Time
	// accepted counts the calls that the provider has accepted. The last began at acceptedAt.
	accepted   int
	acceptedAt time.Time
}

func (i *instance) shutdownDeadline() time.Time {
	deadline := i.record.EndingAt.Add(i.record.Shutdown.Timeout + shutdownSlack)
	return earliest(deadline, i.status().InterruptAt)
}

// hasTimeToShutDown reports whether an instance that is to end must first be left to run its shutdown script.
func (i *instance) hasTimeToShutDown(now time.Time) bool {
	return i.record.Shutdown != nil && i.termination.began.IsZero() && i.status().Death == "" && now.Before(i.shutdownDeadline())
}

// shuttingDown is the state of a node that runs its shutdown script. The script's end reaches
// the server in the boot log, and cluster.Service.RecordBoot then clears the record's Shutdown.
func (l *Loop) shuttingDown(ctx context.Context, p *pass, i *instance) {
	l.observe(ctx, p, i)
	l.passOnInterruption(ctx, p, i, i.status())
	if !i.askedToShutDown {
		l.askAgent(ctx, p, i, link.Request{Shutdown: i.record.Shutdown}, func() { i.askedToShutDown = true })
	}
	p.lookAgainAt(i.shutdownDeadline())
}

// terminating is the state of an instance that is to end now. Its record, which
// holds its host name and its place in a pool, is closed only once it is gone.
func (l *Loop) terminating(ctx context.Context, p *pass, i *instance) {
	if i.terminated {
		p.progress = append(p.progress, cluster.Progress{InstanceID: i.id, State: cluster.Terminated})
		if p.closing() { // The next pass may find the cluster empty, which its deletion waits for.
			p.wait = loop.Again
		}
		return
	}
	record := i.record
	l.terminate(ctx, p, i, func() {
		i.terminated = true
		l.options.Log.Info("terminated", "instance", i.id, "reason", record.Reason, "detail", record.Detail)
	})
}

// orphaned is the state of an instance in the cluster's network that has no live record, as after a restore from a backup.
func (l *Loop) orphaned(ctx context.Context, p *pass, i *instance) {
	i.orphanedAt = earliest(i.orphanedAt, p.now)
	p.lookAgainAt(p.now.Add(loop.WhileWaiting)) // Even if a call hangs, the view and any launch that waits for the name must move on.
	l.terminate(ctx, p, i, func() {
		i.terminated = true
		l.options.Log.Info("terminated", "instance", i.id, "detail", "no live record has its id")
	})
}

// terminate makes the next of the calls of Terminate, which go on until one returns ErrNotFound. Gone is then called.
// That call is made even if Get has said the same, as it lets the provider release what the instance had.
func (l *Loop) terminate(ctx context.Context, p *pass, i *instance, gone func()) {
	if i.termination.began.IsZero() {
		if i.call.underWay() { // A launch that has begun must finish first, or it could outlast the termination.
			i.call.withdraw()
			return
		}
		i.termination.began, i.call = p.now, callState{}
	}
	if !i.isStuck(p.now) && !i.seen.gone {
		i.backend.expectsChange = true
		p.lookAgainAt(i.termination.began.Add(i.backend.terminationPatience()))
	}
	if !i.call.ready(p) || !i.isDueAnotherTerminate(p) {
		return
	}
	i.checkedListing = i.backend.listing.serial
	var notFound bool
	l.calls.start(ctx, call{
		state: &i.call, slots: i.backend.terminateSlots,
		work: func(ctx context.Context) error {
			err := i.backend.provider.Terminate(ctx, i.id)
			notFound = errors.Is(err, provider.ErrNotFound)
			if notFound {
				return nil
			}
			return err
		},
		succeeded: func(began time.Time) {
			i.termination.accepted++
			i.termination.acceptedAt = began
			if notFound {
				i.seen = observation{at: time.Now(), gone: true}
				gone()
			}
		},
	})
}

// isDueAnotherTerminate spaces the repeats of a call that was accepted. The first comes
// at once, which is enough for a container, and so does any that a listing gives cause for.
func (i *instance) isDueAnotherTerminate(p *pass) bool {
	t, listing := i.termination, i.backend.listing
	_, listed := listing.instances[i.id]
	seemsGone := !listed && listing.serial != i.checkedListing && !listing.asOf.Before(t.began)
	if t.accepted <= 1 || seemsGone {
		return true
	}
	due := t.acceptedAt.Add(callBackoff.After(t.accepted - 1))
	if p.now.Before(due) {
		p.lookAgainAt(due)
		return false
	}
	return true
}

// isStuck reports whether a termination has taken so long that someone should look into it.
func (i *instance) isStuck(now time.Time) bool {
	if i.termination.began.IsZero() || i.seen.gone {
		return false
	}
	keepsFailing := i.call.err != nil && now.Sub(i.call.failingSince) >= stuckAfter
	return keepsFailing || now.Sub(i.termination.began) >= i.backend.terminationPatience()
}

func (b *backend) terminationPatience() time.Duration {
	return max(stuckAfter, b.provider.Capabilities().TerminationTimeout)
}

// terminationError says what is wrong with an instance's termination. It is nil for one that is only slow.
func (i *instance) terminationError(now time.Time) error {
	switch {
	case !i.termination.began.IsZero() && !i.seen.gone && i.call.err != nil:
		return fmt.Errorf("terminate %s (%s): %w", i.hostname, i.id, i.call.err)
	case i.isStuck(now):
		return fmt.Errorf("%s (%s) is still there %s after it was terminated", i.hostname, i.id, i.backend.terminationPatience())
	}
	return nil
}

// showStuck keeps the problem board up to date with the instances that will not end.
func (l *Loop) showStuck(p *pass, all []*instance) {
	const mostNamed = 3
	var stuck int
	var causes []string
	var since time.Time
	for _, i := range all {
		if !i.isStuck(p.now) {
			continue
		}
		stuck++
		since = earliest(since, i.termination.began)
		if stuck <= mostNamed {
			causes = append(causes, fmt.Sprintf("%.300s", i.terminationError(p.now)))
		}
	}
	if stuck == 0 {
		l.options.Problems.Clear(p.Cluster.ID, CodeInstanceStuck)
		return
	}
	if stuck > mostNamed {
		causes = append(causes, fmt.Sprintf("and %d more", stuck-mostNamed))
	}
	found := problem.Problem{
		Code: CodeInstanceStuck, Severity: problem.Warning, ClusterID: p.Cluster.ID, Cluster: p.Cluster.Name, Since: since,
		Cause: "An instance will not end, and its name cannot be used until it does: " + strings.Join(causes, "; ") + ".",
		Fix:   "Muster keeps trying, and jobs use the other nodes. Look on its machine for what holds it, such as a hung mount.",
	}
	isNew := l.options.Problems.Raise(found)
	if isNew {
		l.options.Log.Warn(found.Cause, "problem", found.Code)
	}
}

// earliest returns the earlier of two times, of which either may be zero for none.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
