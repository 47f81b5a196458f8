package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// instanceUsage is the usage record of one compute instance. It outlasts the cluster's own record of that instance.
// One that is in a liveCluster is never changed: the next batch replaces it.
type instanceUsage struct {
	cost.Charge
	InstanceID string `json:"instanceId"`
	ClusterID  string `json:"clusterId"`
	GroupID    string `json:"groupId"`
	Group      string `json:"group"`
	Node       string `json:"node"`
	Type       string `json:"type"`
	Revision   string `json:"revision"`
	// Cores, MemoryMiB and GPUs are what Slurm can give to jobs on the node.
	Cores     int `json:"cores"`
	MemoryMiB int `json:"memoryMiB,omitempty"`
	GPUs      int `json:"gpus,omitempty"`

	// Estimated is true if the price is Muster's estimate of a Spot price.
	Estimated bool `json:"estimated,omitempty"`
	// Ending is true once the instance is to be terminated.
	Ending bool `json:"ending,omitempty"`
	// Logged has the statuses that the scaling log has for the instance, so that none is logged twice.
	Logged []status `json:"logged,omitempty"`
}

var instanceUsages = store.History[instanceUsage]{Name: "ledger_leases", Period: func(u *instanceUsage) store.Period {
	return store.Period{ID: u.InstanceID, Scope: u.ClusterID, Name: u.Node, From: u.LaunchedAt, To: u.EndedAt}
}}

func (u *instanceUsage) hasLogged(s status) bool { return slices.Contains(u.Logged, s) }

// batch is what one refresh stores, in one transaction.
type batch struct {
	// families has every cluster, by id.
	families map[string]cluster.Family
	now      time.Time
	// outdated has the instances that an update of their group will replace.
	outdated []*instanceUsage

	// The method store fills in the rest, for Recorder.apply.
	usages      []*instanceUsage
	transitions []transition
	// spentWith has, for each instance that has ended, its group's spending with that instance added.
	spentWith map[*instanceUsage]*groupSpending
}

func newBatch(families []cluster.Family, now time.Time) *batch {
	b := &batch{families: map[string]cluster.Family{}, now: now, spentWith: map[*instanceUsage]*groupSpending{}}
	for _, f := range families {
		b.families[f.Cluster.ID] = f
	}
	return b
}

func (r *Recorder) outdatedInstances() (found []*instanceUsage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, lc := range r.clusters {
		found = append(found, lc.outdated()...)
	}
	return found
}

// outdated returns the instances that an update of their group will replace, unless the scaling log has said so already.
func (lc *liveCluster) outdated() (found []*instanceUsage) {
	// A revision is a hash, so each group's is worked out only once.
	revisions := map[string]string{}
	for _, u := range lc.live {
		if _, known := revisions[u.GroupID]; !known {
			if g := lc.Group(u.GroupID); g != nil && g.Applied != nil {
				revisions[u.GroupID] = g.Applied.Revision()
			}
		}
		current := cmp.Or(revisions[u.GroupID], u.Revision)
		if u.Revision != current && u.hasLogged(active) && !u.Ending && !u.hasLogged(pendingReplacement) {
			found = append(found, u)
		}
	}
	return found
}

func (b *batch) store(tx *store.Tx) error {
	if err := storeClusters(tx, b.families, b.now); err != nil {
		return err
	}
	// The outdated instances go first: they are copies from memory, and must not overwrite the newer changes below.
	for _, old := range b.outdated {
		u := *old
		u.Logged = slices.Clone(u.Logged)
		if err := b.put(tx, &u, transition{at: b.now, status: pendingReplacement, reason: cluster.NodeGroupUpdate}); err != nil {
			return err
		}
	}
	changed, err := cluster.TakeChangedInstances(tx)
	if err != nil {
		return err
	}
	for _, instance := range changed {
		if instance.Role != link.Compute {
			continue
		}
		if err := b.storeInstance(tx, instance); err != nil {
			return err
		}
	}
	return b.appendToScalingLogs(tx)
}

// storeInstance brings an instance's usage record up to date. A record that has ended is final.
func (b *batch) storeInstance(tx *store.Tx, i *cluster.Instance) error {
	u, err := instanceUsages.Get(tx, i.ID)
	if err != nil {
		return err
	}
	if u == nil {
		u = &instanceUsage{InstanceID: i.ID, ClusterID: i.ClusterID, GroupID: i.Compute.GroupID, Group: i.Compute.GroupName, Node: i.Hostname}
	} else if !u.EndedAt.IsZero() {
		return nil
	}

	if g := b.families[i.ClusterID].Group(u.GroupID); g != nil {
		u.Cores = g.Shape.Cores
		u.MemoryMiB, u.GPUs = g.NodeCapacity()
	}
	u.Type = i.Compute.Type
	u.Revision = i.Compute.Revision
	u.Ending = !i.EndingAt.IsZero()
	u.Charge = cost.Charge{LaunchedAt: i.LaunchedAt, JoinedAt: i.JoinedAt, EndedAt: i.EndedAt}
	if wasLaunched(i) {
		u.PerHour = cost.FromDollars(i.Compute.PricePerHour)
		u.Estimated = i.Compute.PriceEstimated
	}
	if err := b.put(tx, u, transitionsOf(i)...); err != nil {
		return err
	}
	if !u.EndedAt.IsZero() {
		b.spentWith[u], err = addToSpending(tx, u)
	}
	return err
}

// put stores a usage record, and adds to the batch those of its transitions that have not been logged.
func (b *batch) put(tx *store.Tx, u *instanceUsage, transitions ...transition) error {
	for _, t := range transitions {
		if u.hasLogged(t.status) {
			continue
		}
		t.instanceUsage = u
		u.Logged = append(u.Logged, t.status)
		b.transitions = append(b.transitions, t)
	}
	b.usages = append(b.usages, u)
	return instanceUsages.Put(tx, u)
}

// appendToScalingLogs logs the batch's transitions, in the order of their times.
func (b *batch) appendToScalingLogs(tx *store.Tx) error {
	slices.SortStableFunc(b.transitions, func(x, y transition) int { return x.at.Compare(y.at) })
	byCluster := map[string][][]byte{}
	for _, t := range b.transitions {
		byCluster[t.ClusterID] = append(byCluster[t.ClusterID], encode(t.record()))
	}
	for clusterID, records := range byCluster {
		if err := ScalingLog.of(clusterID).Append(tx, records...); err != nil {
			return err
		}
	}
	return nil
}

// wasLaunched is false for an instance that the provider has not yet made, or never did.
func wasLaunched(i *cluster.Instance) bool { return i.Address != "" || !i.RegisteredAt.IsZero() }
