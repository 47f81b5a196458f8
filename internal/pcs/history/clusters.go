package history

import (
	"context"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// clusterHistory is the usage record of one cluster, live or deleted.
type clusterHistory struct {
	ClusterID string    `json:"clusterId"`
	Name      string    `json:"name"`
	Region    string    `json:"region"`
	DeletedAt time.Time `json:"deletedAt,omitzero"`
	// Read is how far each of the controller's spools has been stored.
	Read map[link.Spool]link.SpoolPosition `json:"read"`
}

// A row has a name only while its cluster exists, so that ListNamed finds the live clusters without reading the deleted ones.
var clusterHistories = store.Table[clusterHistory]{Name: "ledger_books", Key: func(h *clusterHistory) store.Key {
	key := store.Key{ID: h.ClusterID}
	if h.DeletedAt.IsZero() {
		key.Name = h.ClusterID
	}
	return key
}}

// storeClusters adds a record for each new cluster, and marks that of each cluster that has gone as deleted.
func storeClusters(tx *store.Tx, families map[string]cluster.Family, now time.Time) error {
	recorded, err := clusterHistories.ListNamed(tx, "")
	if err != nil {
		return err
	}
	known := map[string]bool{}
	for _, h := range recorded {
		known[h.ClusterID] = true
		if _, exists := families[h.ClusterID]; exists {
			continue
		}
		h.DeletedAt = now
		if err := clusterHistories.Put(tx, h); err != nil {
			return err
		}
		// Slurm has gone with the cluster, so it will never report the ends of the jobs that were running.
		if err := storeRunning(tx, h.ClusterID, nil, now); err != nil {
			return err
		}
	}
	for id, f := range families {
		if known[id] {
			continue
		}
		h := &clusterHistory{ClusterID: id, Name: f.Cluster.Name, Region: f.Cluster.Region, Read: map[link.Spool]link.SpoolPosition{}}
		if err := clusterHistories.Put(tx, h); err != nil {
			return err
		}
	}
	return nil
}

// FindDeleted returns the id of the last deleted cluster that had a name or an
// id, in the given region if there is one there. It returns "" if there is none.
func (r *Recorder) FindDeleted(ctx context.Context, region, identifier string) (string, error) {
	found, err := r.findClusters(ctx, identifier)
	if fault.Is(err, fault.KindNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	for _, h := range slices.Backward(found) {
		if h.Region == region {
			return h.ClusterID, nil
		}
	}
	return found[len(found)-1].ClusterID, nil
}

// findClusters returns the clusters that have or had a name or an id, oldest first. With no identifier it returns all.
func (r *Recorder) findClusters(ctx context.Context, identifier string) ([]*clusterHistory, error) {
	all, err := store.Read(ctx, r.options.DB, clusterHistories.All)
	if err != nil || identifier == "" {
		return all, err
	}
	var found []*clusterHistory
	var names []string
	for _, h := range all {
		names = append(names, h.Name)
		if h.Name == identifier || h.ClusterID == identifier {
			found = append(found, h)
		}
	}
	if len(found) == 0 {
		return nil, fault.NotFound(fault.Resource{Type: string(cluster.KindCluster), ID: identifier},
			"there is and was no cluster %q%s; `muster cost` lists them", identifier, fault.Suggest(identifier, names))
	}
	return found, nil
}
