package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
)

const sweepOrphansEvery = time.Minute

// sweepOrphans looks after the instances that no reconciler does, until the context ends.
func (m *Manager) sweepOrphans(ctx context.Context) {
	if err := m.endOldReaders(ctx); err != nil && ctx.Err() == nil {
		m.options.Log.Warn("cannot end the readers of volumes", "error", err)
	}
	for {
		for name, p := range m.options.Providers {
			if err := m.endOrphans(ctx, name, p); err != nil && ctx.Err() == nil {
				m.options.Log.Warn("cannot sweep strays", "provider", name, "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(sweepOrphansEvery):
		}
	}
}

// endOrphans ends the instances, and then the networks, of clusters that the store
// does not have, as after a restore. A provider lists only this installation's
// instances. Volumes are left, for `muster storage` to show as strays.
func (m *Manager) endOrphans(ctx context.Context, name string, p provider.ClusterProvider) error {
	// A cluster is stored before its first launch, so with the list read first no new cluster is taken for unknown.
	listed, err := p.List(ctx, provider.AllClusters)
	if err != nil {
		return err
	}
	clusters, err := m.options.Clusters.AllClusters(ctx)
	if err != nil {
		return err
	}
	orphans := slices.DeleteFunc(listed, func(i provider.Instance) bool {
		return slices.ContainsFunc(clusters, func(c *cluster.Cluster) bool { return c.ID == i.ClusterID })
	})
	errs := inParallel(ctx, orphans, func(ctx context.Context, _ int, i provider.Instance) error {
		m.options.Log.Warn("ending a stray of an unknown cluster", "provider", name, "cluster", i.ClusterID, "node", i.Hostname, "instance", i.ID)
		return provider.TerminateAndWait(ctx, p, i.ID)
	})
	deleted := map[string]bool{}
	for _, i := range orphans {
		if !deleted[i.ClusterID] {
			deleted[i.ClusterID], errs = true, append(errs, p.DeleteNetwork(ctx, i.ClusterID))
		}
	}
	return errors.Join(errs...)
}
