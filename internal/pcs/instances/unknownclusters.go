package instances

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/provider"
)

// Sweeper ends one provider's instances, and then its networks, of clusters that the store does not
// have, as after a restore. No loop looks after those. A provider lists only this
// installation's instances. Volumes are left, for `muster storage` to show as strays.
type Sweeper struct {
	Clusters *cluster.Service
	Provider provider.Provider
	Log      *slog.Logger
	// networks has the ids of the unknown clusters whose networks have yet to be deleted.
	// Once their instances have gone, nothing else tells of them.
	networks []string
}

// Sweep waits for the instances to go. What it leaves undone, the next call does.
func (s *Sweeper) Sweep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, max(callTimeout, s.Provider.Capabilities().TerminationTimeout))
	defer cancel()
	// A cluster is stored before its first launch, so with the listing read first no new cluster is taken for unknown.
	listed, err := s.Provider.List(ctx, provider.AllClusters)
	if err != nil {
		return err
	}
	clusters, err := s.Clusters.AllClusters(ctx)
	if err != nil {
		return err
	}
	orphans := slices.DeleteFunc(listed, func(i provider.Instance) bool {
		return slices.ContainsFunc(clusters, func(c *cluster.Cluster) bool { return c.ID == i.ClusterID })
	})
	for _, orphan := range orphans {
		if !slices.Contains(s.networks, orphan.ClusterID) {
			s.networks = append(s.networks, orphan.ClusterID)
		}
	}

	errs := loop.ForEach(ctx, orphans, func(ctx context.Context, _ int, i provider.Instance) error {
		s.Log.Warn("ending an instance of an unknown cluster", "cluster", i.ClusterID, "node", i.Hostname, "instance", i.ID)
		return provider.TerminateAndWait(ctx, s.Provider, i.ID)
	})
	var left []string
	for _, clusterID := range s.networks {
		if err := s.Provider.DeleteNetwork(ctx, clusterID); err != nil {
			left, errs = append(left, clusterID), append(errs, err)
		}
	}
	s.networks = left
	return errors.Join(errs...)
}
