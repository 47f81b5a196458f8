package cluster

import (
	"context"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/slurm"
)

// What the usage history reads.

// changedInstances is filled by triggers on instances.
var changedInstances = store.Table[Instance]{Name: "instance_news"}

// TakeChangedInstances returns the instances that have changed since its last call,
// as they now are but for their secrets, also if their cluster has gone since.
// They are taken only if the transaction is kept.
func TakeChangedInstances(tx *store.Tx) ([]*Instance, error) {
	changed, err := changedInstances.All(tx)
	if err != nil || len(changed) == 0 {
		return nil, err
	}
	return changed, changedInstances.DeleteScope(tx, "")
}

// Families returns every cluster with its groups and queues.
func Families(tx *store.Tx) ([]Family, error) {
	all, err := clusters.All(tx)
	families := make([]Family, len(all))
	for i := 0; i < len(all) && err == nil; i++ {
		families[i], err = familyOf(tx, all[i])
	}
	return families, err
}

// LiveController returns a cluster's controller, or nil, without reading its other instances.
func (s *Service) LiveController(ctx context.Context, clusterID string) (*Instance, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (*Instance, error) {
		return instances.Named(tx, clusterID, slurm.ControllerHost)
	})
}
