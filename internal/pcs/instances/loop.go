// Package instances makes the providers have the instances that the store has.
// Of a cluster's three loops it is the only one that calls a provider, and it
// never waits for one: a pass starts calls, and a later pass takes their results.
//
// The scaler and the control loop decide which instances there should be, and
// store that. This loop moves each stored instance through the states in
// states.go, and publishes what it learns as a View.
//
// It keeps nothing that it cannot find again in the store and at the providers,
// so the server may be killed at any moment.
package instances

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/lib/panics"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
)

// Agent takes requests for one instance. link.Machine implements it.
type Agent interface {
	Do(ctx context.Context, request link.Request, output io.Writer) error
}

// Providers has the server's providers by name. One that hosts clusters must be a
// provider.ClusterProvider; one that only runs their groups' nodes need not.
type Providers map[string]provider.Provider

// Options configures a Loop.
type Options struct {
	ClusterID string
	Clusters  *cluster.Service
	Providers Providers
	Specs     SpecOptions
	// Agent returns a handle on an instance's agent.
	Agent func(instanceID string) Agent
	// ServerStarted tells the instances of an earlier server from this one's.
	ServerStarted time.Time
	// Wake asks for another pass of this loop, and WakeOthers for one of the scaler and the control loop. Neither may block.
	Wake, WakeOthers func()
	Problems         *problem.Board
	Log              *slog.Logger
}

// Loop looks after the instances of one cluster. Pass is for one goroutine; the other methods are for any.
type Loop struct {
	options Options
	calls   *calls
	view    atomic.Pointer[View]

	// These belong to the goroutine that calls Pass.
	backends   map[string]*backend  // by provider name
	tracked    map[string]*instance // by id
	agentSlots *slots

	// These are how other goroutines ask something of the next pass.
	refresh       atomic.Bool
	busy          atomic.Pointer[[]string] // the ids last given to Guard
	readerVolumes sync.Map                 // a volume's name, by the id of its reader
	lifetimes     lifetimes
}

// New returns a Loop, which does nothing until Pass is called.
func New(options Options) *Loop {
	l := &Loop{
		options: options, calls: newCalls(options.Wake), agentSlots: newSlots(),
		backends: map[string]*backend{}, tracked: map[string]*instance{},
	}
	l.view.Store(&View{})
	return l
}

// Refresh has the providers' listings read again soon, as something may have changed there.
func (l *Loop) Refresh() {
	l.refresh.Store(true)
	l.calls.wakeLoop()
}

// Wait returns when no call is under way. Calls end with the context of the pass that started them.
func (l *Loop) Wait() { l.calls.running.Wait() }

// pass is what one pass has read, and what it has still to write.
type pass struct {
	*cluster.Snapshot
	now time.Time
	// groupSizes counts the compute instances by group id, those that are ending too.
	groupSizes map[string]int
	// standards has, by group id, those that the pass has needed.
	standards map[string]*cluster.Standard
	// progress is written in one transaction, however many instances it tells of.
	progress []cluster.Progress
	// wait is how soon the next pass has something to do.
	wait time.Duration
	errs []error
}

func (p *pass) lookAgainAt(at time.Time) { p.wait = min(p.wait, max(at.Sub(p.now), 0)) }

// closing reports whether the cluster is being deleted or has failed, so that nothing more may be made for it.
func (p *pass) closing() bool {
	return slices.Contains([]cluster.Status{cluster.Deleting, cluster.CreateFailed, cluster.DeleteFailed}, p.Cluster.Status)
}

// mostErrors keeps a fault that thousands of instances share from filling the log.
const mostErrors = 3

// report makes an error one of those that the pass returns.
func (p *pass) report(err error) {
	_, panicked := errors.AsType[*panics.Error](err)
	if panicked || err != nil && len(p.errs) < mostErrors {
		p.errs = append(p.errs, err)
	}
}

// Pass takes the next step for each instance, and returns how long to wait for the next pass if nothing happens.
// The calls that it starts outlive it, so the context must be the loop's own.
func (l *Loop) Pass(ctx context.Context) (wait time.Duration, err error) {
	// The store is read last. A record is written before its instance is launched or
	// waited on, so this order keeps a new instance from passing for an orphan or for dead.
	l.calls.collect()
	awaited := l.lifetimes.ids()
	snapshot, err := l.options.Clusters.Snapshot(ctx, l.options.ClusterID)
	if err != nil {
		return 0, err
	}
	if snapshot == nil {
		return 0, loop.ErrClusterGone
	}
	p := &pass{
		Snapshot: snapshot, now: time.Now(), wait: loop.AtRest,
		groupSizes: map[string]int{}, standards: map[string]*cluster.Standard{},
	}

	backends := l.backendsInUse(p)
	all := l.track(p, backends)
	for _, i := range all {
		l.step(ctx, p, i)
	}
	refresh := l.refresh.Swap(false)
	hosts := hostsOf(snapshot, l.options.Clusters.HostOf(snapshot.Cluster).Slurm)
	for _, b := range backends {
		l.ensureNetwork(ctx, p, b, hosts)
		l.list(ctx, p, b, refresh)
		l.guard(ctx, p, b)
	}

	// The store is written before the others are woken, as they read both it and the view.
	p.report(l.options.Clusters.Record(ctx, p.progress...))
	l.publish(p, all, backends)
	l.endLifetimes(awaited)
	return p.wait, errors.Join(p.errs...)
}

// track matches what the loop remembers with the store and the listings. It returns the recorded instances, and then the orphans.
func (l *Loop) track(p *pass, backends []*backend) []*instance {
	all := make([]*instance, 0, len(p.Instances))
	for _, i := range l.tracked {
		i.record = nil
	}
	for _, record := range p.Instances {
		if record.Role == link.Compute {
			p.groupSizes[record.Compute.GroupID]++
		}
		b := l.backends[p.Cluster.ProviderOf(record)]
		if b == nil { // backendsInUse has reported it.
			continue
		}
		if l.tracked[record.ID] == nil {
			l.tracked[record.ID] = &instance{id: record.ID, hostname: record.Hostname, backend: b}
		}
		i := l.tracked[record.ID]
		i.record = record
		all = append(all, i)
	}
	return append(all, l.trackOrphans(backends)...)
}

// trackOrphans returns the instances that a provider has, or may have, and the store does not know to be live.
func (l *Loop) trackOrphans(backends []*backend) []*instance {
	for _, b := range backends {
		b.orphanHosts = map[string]bool{}
		for id, listed := range b.listing.instances {
			if l.tracked[id] == nil {
				l.tracked[id] = &instance{id: id, hostname: listed.Hostname, backend: b}
			}
		}
	}
	orphans := map[string]*instance{}
	for id, i := range l.tracked {
		switch {
		case i.record != nil:
		case !i.terminated:
			orphans[id] = i
			i.backend.orphanHosts[i.hostname] = true
		case i.backend.listing.asOf.After(i.seen.at):
			// Until now it was remembered, so that a listing from before its end could not bring it back as an orphan.
			delete(l.tracked, id)
		}
	}
	sorted := make([]*instance, 0, len(orphans))
	for _, id := range slices.Sorted(maps.Keys(orphans)) {
		sorted = append(sorted, orphans[id])
	}
	return sorted
}
