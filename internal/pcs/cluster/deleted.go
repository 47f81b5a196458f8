package cluster

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/lib/store"
)

// A cluster's volumes have one of these before its id. The home volume outlives
// the cluster, and so does the state volume if it has an accounting database.
const (
	HomeVolumePrefix  = "home-"
	StateVolumePrefix = "slurm-"
)

// Deleted says whose the volumes are that a cluster has left. It is stored as the deletion begins.
type Deleted struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Region    string    `json:"region"`
	DeletedAt time.Time `json:"deletedAt"`
	// KeepsState is true if the state volume has an accounting database, or may have.
	KeepsState bool `json:"keepsState,omitempty"`
}

var deletedClusters = store.Table[Deleted]{Name: "deleted_clusters", Key: func(d *Deleted) store.Key { return store.Key{ID: d.ID} }}

// RecordDeletion stores that a cluster is being deleted, and returns whether its
// state volume is to be kept. HasAccounting is asked only at the first try, as
// later ones find the controller gone.
func (s *Service) RecordDeletion(ctx context.Context, c *Cluster, hasAccounting func() bool) (keepsState bool, err error) {
	deleted, err := store.Read(ctx, s.options.DB, func(tx *store.Tx) (*Deleted, error) { return deletedClusters.Get(tx, c.ID) })
	if err != nil {
		return false, err
	}
	// A cluster whose deletion failed runs no more, so the first answer stays true.
	if deleted == nil {
		deleted = &Deleted{ID: c.ID, Name: c.Name, Region: c.Region, KeepsState: hasAccounting()}
	}
	deleted.DeletedAt = time.Now().UTC()
	return deleted.KeepsState, s.options.DB.Update(ctx, func(tx *store.Tx) error { return deletedClusters.Put(tx, deleted) })
}

// DeletedClusters returns those that may have left a volume.
func (s *Service) DeletedClusters(ctx context.Context) ([]*Deleted, error) {
	return store.Read(ctx, s.options.DB, deletedClusters.All)
}

// ForgetDeleted drops the record of a cluster of which nothing is left.
func (s *Service) ForgetDeleted(ctx context.Context, clusterID string) error {
	return s.options.DB.Update(ctx, func(tx *store.Tx) error { return deletedClusters.Delete(tx, clusterID) })
}
