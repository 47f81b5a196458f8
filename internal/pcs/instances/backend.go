package instances

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// backend is the loop's dealings with one provider. Backends share nothing, so one that is away holds up no other.
type backend struct {
	name     string
	provider provider.Provider
	// Each kind of call has its own slots, so that terminations which hang delay no launch.
	launchSlots, terminateSlots, getSlots *slots

	listCall callState
	listing  listing
	// listedAt is when the last listing was asked for. listIsDue is true if a hint has come since.
	listedAt  time.Time
	listIsDue bool
	// laggingUntil is when listings will have caught up with the last hint.
	laggingUntil time.Time
	// expectsChange is set during a pass if an instance is about to run or to go.
	expectsChange bool
	// orphanHosts has the host names that orphans hold.
	orphanHosts map[string]bool

	networkCall callState
	// hosts is what the network was last given. It is nil until the network has been ensured.
	hosts nodeCounts

	guardCall callState
	// guarded is the last of the scaler's reports that the provider has been given.
	guarded *[]string
}

// backendsInUse returns a backend for each provider that the cluster uses or, under this server, has used.
func (l *Loop) backendsInUse(p *pass) []*backend {
	for _, name := range p.Providers() {
		switch open := l.options.Providers[name]; {
		case open == nil:
			p.report(missingProvider(name))
		case l.backends[name] == nil:
			l.backends[name] = &backend{
				name: name, provider: open, launchSlots: newSlots(), terminateSlots: newSlots(), getSlots: newSlots(),
			}
		}
	}
	var backends []*backend
	for _, name := range slices.Sorted(maps.Keys(l.backends)) {
		backends = append(backends, l.backends[name])
	}
	return backends
}

// mayLaunch reports whether an instance's host name is in the network, and is free.
// Only a listing can show that an orphan has the name, so the first launch waits for one.
func (b *backend) mayLaunch(record *cluster.Instance) bool {
	if b.hosts == nil || b.listing.serial == 0 || b.orphanHosts[record.Hostname] {
		return false
	}
	group, index := slurm.SplitNodeName(record.Hostname)
	return record.Role != link.Compute || index <= b.hosts[group]
}

// LoginHost is the built-in login instance's host name. It cannot be a node's, as those end in a number.
const LoginHost = "login"

// nodeCounts has how many nodes of each group have host names, by the group's name.
type nodeCounts map[string]int

// hostsOf counts the nodes that Slurm knows of, and those that the next operation is about to give it.
func hostsOf(snapshot *cluster.Snapshot, host slurm.Host) nodeCounts {
	groups := snapshot.SlurmConfig(host, nil).Groups
	if next := snapshot.NextChange(); next != nil {
		groups = append(groups, snapshot.SlurmConfig(host, next).Groups...)
	}
	counts := nodeCounts{}
	for _, group := range groups {
		if group.Nodes > counts[group.Name] {
			counts[group.Name] = group.Nodes
		}
	}
	return counts
}

func networkOf(c *cluster.Cluster, counts nodeCounts) provider.Network {
	fixed := append([]string{slurm.ControllerHost, LoginHost}, cluster.RehearsalHosts...)
	var nodes []string
	for group, count := range counts {
		for index := 1; index <= count; index++ {
			nodes = append(nodes, slurm.NodeName(group, index))
		}
	}
	slices.Sort(nodes)
	// The half beyond the cluster's limit is for surplus nodes that are still draining.
	limit, _ := c.Size.Limits()
	return provider.Network{ClusterID: c.ID, Size: limit*3/2 + len(fixed), Hosts: slices.Concat(fixed, nodes)}
}

// ensureNetwork keeps the cluster's network at a provider up to date. Every network has every name, as any node may look up any other.
func (l *Loop) ensureNetwork(ctx context.Context, p *pass, b *backend, hosts nodeCounts) {
	upToDate := b.hosts != nil && maps.Equal(b.hosts, hosts) && b.networkCall.failures == 0
	if upToDate || p.closing() {
		return
	}
	p.report(b.networkCall.err)
	if !b.networkCall.ready(p) {
		return
	}
	network := networkOf(p.Cluster, hosts)
	l.calls.start(ctx, call{
		state:     &b.networkCall,
		work:      func(ctx context.Context) error { return b.provider.EnsureNetwork(ctx, network) },
		succeeded: func(time.Time) { b.hosts = hosts },
	})
}

// Guard names the instances that have jobs, for the providers that can spare them
// evictions. It reports whether the cluster has such a provider. It does not block.
func (l *Loop) Guard(busyIDs []string) (guards bool) {
	if !l.View().guards {
		return false
	}
	l.busy.Store(&busyIDs)
	l.options.Wake()
	return true
}

// guard passes on each report that Guard is given, even one that is like the last: a job has its node from before
// the launch, when the provider has nothing to guard yet. Until the scaler has spoken, an earlier server's guards stand.
func (l *Loop) guard(ctx context.Context, p *pass, b *backend) {
	guard, able := b.provider.(provider.EvictionGuard)
	report := l.busy.Load()
	if !able || report == b.guarded {
		return
	}
	if b.guardCall.err != nil {
		p.report(fmt.Errorf("guard busy nodes from eviction: %w", b.guardCall.err))
	}
	if !b.guardCall.ready(p) {
		return
	}
	busy := slices.DeleteFunc(slices.Clone(*report), func(id string) bool { return l.tracked[id] == nil || l.tracked[id].backend != b })
	l.calls.start(ctx, call{
		state:     &b.guardCall,
		work:      func(ctx context.Context) error { return guard.Guard(ctx, l.options.ClusterID, busy) },
		succeeded: func(time.Time) { b.guarded = report },
	})
}
