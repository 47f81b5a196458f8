package history

import (
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// liveCluster is what a Recorder keeps in memory of a cluster that exists, so that budgets and metrics need not read the store.
type liveCluster struct {
	cluster.Family
	// live has the instances that have not ended, by id.
	live map[string]*instanceUsage
	// spent has what each group's ended instances have cost, by the group's id.
	spent map[string]*groupSpending
	// spentBudgets has LaunchBar's answer at the last refresh, by the id of each group that a budget stopped.
	spentBudgets map[string]string

	counters counters
	// queue is nil unless Slurm answered when it was last asked.
	queue     *queueView
	collector *collector
}

// trackClusters makes the clusters in memory those that are given. The caller holds r.refreshing.
func (r *Recorder) trackClusters(tx *store.Tx, families []cluster.Family) error {
	clusters := map[string]*liveCluster{}
	for _, family := range families {
		id := family.Cluster.ID
		// Only this function replaces the map, so it may read it without r.mu.
		lc := r.clusters[id]
		if lc == nil {
			var err error
			lc, err = r.loadCluster(tx, id)
			if err != nil {
				return err
			}
		}
		clusters[id] = lc
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, family := range families {
		lc := clusters[family.Cluster.ID]
		lc.Family = family
		lc.counters.trackGroups(family)
	}
	r.clusters = clusters
	return nil
}

func (r *Recorder) loadCluster(tx *store.Tx, clusterID string) (*liveCluster, error) {
	live, err := instanceUsages.Open(tx, clusterID)
	if err != nil {
		return nil, err
	}
	spent, err := groupSpendings.List(tx, clusterID)
	if err != nil {
		return nil, err
	}
	lc := &liveCluster{live: map[string]*instanceUsage{}, spent: map[string]*groupSpending{}, collector: newCollector(r, clusterID)}
	for _, u := range live {
		lc.live[u.InstanceID] = u
	}
	for _, s := range spent {
		lc.spent[s.GroupID] = s
	}
	return lc, nil
}

// apply brings memory into line with a batch that has been stored.
func (r *Recorder) apply(b *batch) {
	for _, u := range b.usages {
		// An instance that has ended moves from live to spent under one hold
		// of the lock, so that no budget counts it twice or not at all.
		r.withCluster(u.ClusterID, func(lc *liveCluster) {
			if u.EndedAt.IsZero() {
				lc.live[u.InstanceID] = u
			} else {
				delete(lc.live, u.InstanceID)
			}
			if s := b.spentWith[u]; s != nil {
				lc.spent[s.GroupID] = s
			}
		})
	}
	for _, t := range b.transitions {
		r.withCluster(t.ClusterID, func(lc *liveCluster) { lc.counters.countTransition(t) })
	}
}

// withCluster calls use with the lock held, unless the cluster has gone.
func (r *Recorder) withCluster(clusterID string, use func(*liveCluster)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if lc := r.clusters[clusterID]; lc != nil {
		use(lc)
	}
}

// collectors returns the collector of one cluster, if that exists, or with no id those of all clusters.
func (r *Recorder) collectors(clusterID string) (found []*collector) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, lc := range r.clusters {
		if clusterID == "" || clusterID == id {
			found = append(found, lc.collector)
		}
	}
	return found
}
