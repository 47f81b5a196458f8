package history

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// lease is the ledger's record of a compute instance. Once it is in an account it is never changed.
type lease struct {
	cost.Lease
	InstanceID string `json:"instanceId"`
	ClusterID  string `json:"clusterId"`
	GroupID    string `json:"groupId"`
	Group      string `json:"group"`
	Node       string `json:"node"`
	Type       string `json:"type"`
	Revision   string `json:"revision"`
	// These are what Slurm has to give to jobs on the node.
	Cores     int `json:"cores"`
	MemoryMiB int `json:"memoryMiB,omitempty"`
	GPUs      int `json:"gpus,omitempty"`

	Estimated bool `json:"estimated,omitempty"`
	// Ending is true once the instance is to be terminated.
	Ending bool `json:"ending,omitempty"`
	// Logged is the statuses that the scaling log has of it.
	Logged []status `json:"logged,omitempty"`
}

var leases = store.History[lease]{Name: "ledger_leases", Period: func(l *lease) store.Period {
	return store.Period{ID: l.InstanceID, Scope: l.ClusterID, Name: l.Node, From: l.LaunchedAt, To: l.EndedAt}
}}

func (l *lease) has(s status) bool { return slices.Contains(l.Logged, s) }

// entries is what one refresh adds to the ledger.
type entries struct {
	families map[string]cluster.Family // by cluster id
	now      time.Time
	// outdated are the instances whose groups have changed under them.
	outdated []*lease

	// What has been stored.
	leases      []*lease
	spentWith   map[*lease]*spending
	transitions []transition
}

func newEntries(families []cluster.Family, now time.Time) *entries {
	e := &entries{families: map[string]cluster.Family{}, now: now, spentWith: map[*lease]*spending{}}
	for _, f := range families {
		e.families[f.Cluster.ID] = f
	}
	return e
}

// outdated returns the live instances of which the scaling log has yet to say that they will be replaced.
func (a *account) outdated() (found []*lease) {
	revisions := map[string]string{}
	for _, l := range a.live {
		if _, known := revisions[l.GroupID]; !known {
			if g := a.Group(l.GroupID); g != nil && g.Applied != nil {
				revisions[l.GroupID] = g.Applied.Revision()
			}
		}
		if cmp.Or(revisions[l.GroupID], l.Revision) != l.Revision && l.has(active) && !l.Ending && !l.has(pendingReplacement) {
			found = append(found, l)
		}
	}
	return found
}

func (e *entries) enter(tx *store.Tx) error {
	if err := keepBooks(tx, e.families, e.now); err != nil {
		return err
	}
	for _, old := range e.outdated {
		l := *old
		l.Logged = slices.Clone(l.Logged)
		if err := e.put(tx, &l, transition{at: e.now, status: pendingReplacement, reason: cluster.NodeGroupUpdate}); err != nil {
			return err
		}
	}
	changed, err := cluster.TakeInstanceNews(tx)
	for _, instance := range changed {
		if instance.Role == link.Compute && err == nil {
			err = e.enterInstance(tx, instance)
		}
	}
	if err != nil {
		return err
	}
	slices.SortStableFunc(e.transitions, func(a, b transition) int { return a.at.Compare(b.at) })
	records := map[string][][]byte{}
	for _, t := range e.transitions {
		records[t.ClusterID] = append(records[t.ClusterID], encode(t.record()))
	}
	for clusterID, records := range records {
		err = errors.Join(err, ScalingLog.of(clusterID).Append(tx, records...))
	}
	return err
}

func (e *entries) enterInstance(tx *store.Tx, i *cluster.Instance) error {
	l, err := leases.Get(tx, i.ID)
	if err != nil || l != nil && !l.EndedAt.IsZero() {
		return err
	}
	if l == nil {
		l = &lease{InstanceID: i.ID, ClusterID: i.ClusterID, GroupID: i.Compute.GroupID, Group: i.Compute.GroupName, Node: i.Hostname}
	}
	if g := e.families[i.ClusterID].Group(l.GroupID); g != nil {
		l.Cores = g.Shape.Cores
		l.MemoryMiB, l.GPUs = g.NodeCapacity()
	}
	l.Type, l.Revision, l.Ending = i.Compute.Type, i.Compute.Revision, !i.EndingAt.IsZero()
	l.Lease = cost.Lease{LaunchedAt: i.LaunchedAt, JoinedAt: i.JoinedAt, EndedAt: i.EndedAt}
	if wasLaunched(i) {
		l.PerHour, l.Estimated = cost.FromDollars(i.Compute.PricePerHour), i.Compute.PriceEstimated
	}
	if err := e.put(tx, l, transitionsOf(i)...); err != nil || l.EndedAt.IsZero() {
		return err
	}
	e.spentWith[l], err = addToSpending(tx, l)
	return err
}

// put stores a lease, with those of its transitions that are new.
func (e *entries) put(tx *store.Tx, l *lease, all ...transition) error {
	for _, t := range all {
		if t.lease = l; !l.has(t.status) {
			l.Logged, e.transitions = append(l.Logged, t.status), append(e.transitions, t)
		}
	}
	e.leases = append(e.leases, l)
	return leases.Put(tx, l)
}

// wasLaunched is false of an instance that the provider has not made, or never did.
func wasLaunched(i *cluster.Instance) bool { return i.Address != "" || !i.RegisteredAt.IsZero() }
