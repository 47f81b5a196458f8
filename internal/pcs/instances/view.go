package instances

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// View is what the loop knew at the end of a pass. It never changes.
type View struct {
	statuses  map[string]Status       // by instance id
	providers map[string]ProviderView // by name
	// guards is true if one of the providers is an EvictionGuard.
	guards bool
	// terminationErrs has, by id, the instances that a provider fails to terminate, and those that are stuck.
	terminationErrs map[string]error
	// Orphans has the orphans by the host names that they hold. It must not be changed.
	Orphans map[string]Orphan
	// Emptied is true of a cluster that is being deleted, once no instance or orphan is left and no network is being made.
	Emptied bool
}

// Orphan is an instance that has no live record, and is being terminated.
type Orphan struct {
	// FoundAt is when the loop first saw it without one.
	FoundAt time.Time
	// Stuck is as in Status.
	Stuck bool
}

// Status is what an instance's provider has said of it. The zero value means that nothing is known, and unknown is not dead.
type Status struct {
	// Address is valid once the instance has run.
	Address netip.Addr
	// Death says what became of an instance that will never run again. It is empty for any other.
	Death string
	// Exited is true if its first process has ended, and false of one that has vanished with its machine or its supervisor.
	Exited bool
	// InterruptAt is zero unless the instance is to be taken away, and then says when.
	InterruptAt time.Time
	Retirement  provider.Retirement
	// Stuck is true once the instance's termination has taken so long that it may never end.
	Stuck bool
}

// Overdue reports whether the instance's notice has run out. A provider that has
// lost touch with the instance's machine goes on listing it as if it ran.
func (s Status) Overdue(now time.Time) bool {
	return !s.InterruptAt.IsZero() && !now.Before(s.InterruptAt)
}

// ProviderView is how a provider serves the cluster.
type ProviderView struct {
	// Readable is true if the provider has been listed, and has not failed a listing since. If it has, ListErr says why.
	Readable bool
	ListErr  error
	// NetworkErr is nil unless the cluster's network cannot be brought up to date.
	NetworkErr error
	hosts      nodeCounts
}

// Resolves reports whether the names of all a configuration's nodes resolve in the cluster's network.
func (v ProviderView) Resolves(config slurm.Config) bool {
	return v.hosts != nil && !slices.ContainsFunc(config.Groups, func(g slurm.Group) bool { return g.Nodes > v.hosts[g.Name] })
}

// View returns the latest. A caller that reads the store too should do so afterwards, as that is never behind the view.
func (l *Loop) View() *View { return l.view.Load() }

// Of returns an instance's status. Its InterruptAt is the earlier of the provider's and the record's.
func (v *View) Of(record *cluster.Instance) Status {
	status := v.statuses[record.ID]
	status.InterruptAt = earliest(record.InterruptAt, status.InterruptAt)
	return status
}

// TerminationErrOf says what is wrong with an instance's termination. It is nil for one that is only slow.
func (v *View) TerminationErrOf(instanceID string) error { return v.terminationErrs[instanceID] }

// TerminationErr is that of any one instance, orphans included, or nil.
func (v *View) TerminationErr() error {
	if len(v.terminationErrs) == 0 {
		return nil
	}
	return v.terminationErrs[slices.Min(slices.Collect(maps.Keys(v.terminationErrs)))]
}

// Provider returns the view of a provider by its name.
func (v *View) Provider(name string) ProviderView { return v.providers[name] }

func (i *instance) status() Status {
	status := Status{InterruptAt: i.record.InterruptAt}
	if i.moving || i.awaitsLaunch() { // What is known is of an earlier try.
		return status
	}
	status.Address, status.Death, status.Retirement = i.seen.Address, i.seen.death(), i.seen.Retirement
	status.Exited = i.seen.Exit != nil
	status.InterruptAt = earliest(status.InterruptAt, i.seen.InterruptAt)
	if i.record.Role != link.Compute || i.record.State == cluster.Terminating {
		return status
	}
	// This loop moves or ends a launch that has failed, and the scaler should not take it for a failed boot.
	if i.seen.Failure != nil && status.InterruptAt.IsZero() {
		status.Death = ""
	}
	if i.record.State == cluster.Booting && status.Retirement.CutOff { // It cannot register, so it can never join.
		status.Death = status.Retirement.Reason
	}
	return status
}

// publish replaces the view, and wakes the other loops if the pass has brought news for them.
func (l *Loop) publish(p *pass, all []*instance, backends []*backend) {
	last := l.View()
	view := &View{
		statuses: make(map[string]Status, len(all)), providers: map[string]ProviderView{}, terminationErrs: map[string]error{},
		Orphans: map[string]Orphan{}, Emptied: p.closing() && len(all) == 0,
	}
	news := slices.ContainsFunc(p.progress, func(progress cluster.Progress) bool { return !progress.State.Before(cluster.Terminating) })
	for _, i := range all {
		if err := i.terminationError(p.now); err != nil {
			view.terminationErrs[i.id] = err
		}
		if i.record == nil {
			view.Orphans[i.hostname] = Orphan{FoundAt: i.orphanedAt, Stuck: i.isStuck(p.now)}
			continue
		}
		status, before := i.status(), last.statuses[i.id]
		status.Stuck = i.isStuck(p.now)
		view.statuses[i.id] = status
		if i.record.Role == link.Compute { // Slurm tells the scaler of a node that has come up, and a read of Slurm is dear.
			before.Address = status.Address
		}
		news = news || status != before
	}
	for _, b := range backends {
		now, before := b.view(), last.providers[b.name]
		view.providers[b.name] = now
		_, guards := b.provider.(provider.EvictionGuard)
		view.guards = view.guards || guards
		view.Emptied = view.Emptied && (now.Readable || b.name != p.Cluster.Provider) && !b.networkCall.underWay()
		news = news || now.differsFrom(before)
	}
	news = news || !maps.Equal(view.Orphans, last.Orphans)
	news = news || view.Emptied != last.Emptied || len(view.terminationErrs) != len(last.terminationErrs)

	l.view.Store(view)
	l.showStuck(p, all)
	if news {
		l.options.WakeOthers()
	}
}

func (b *backend) view() ProviderView {
	return ProviderView{
		Readable: b.listing.serial > 0 && b.listCall.err == nil, ListErr: b.listCall.err, NetworkErr: b.networkCall.err, hosts: b.hosts,
	}
}

func (v ProviderView) differsFrom(other ProviderView) bool {
	sameErrors := (v.ListErr == nil) == (other.ListErr == nil) && (v.NetworkErr == nil) == (other.NetworkErr == nil)
	sameHosts := (v.hosts == nil) == (other.hosts == nil) && maps.Equal(v.hosts, other.hosts)
	return v.Readable != other.Readable || !sameErrors || !sameHosts
}
