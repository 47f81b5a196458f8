package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/server/guard"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Restore brings an item back into use. Accounting goes into the given cluster,
// or with nil into the one that has the old one's name. Region stands in for an item's own, if that is not known.
func (inv *Inventory) Restore(ctx context.Context, region, id string, into *cluster.Cluster) (restored client.Restored, err error) {
	inv.changing.Lock()
	defer inv.changing.Unlock()
	item, err := inv.Find(ctx, region, id)
	if err != nil {
		return restored, err
	}
	restored = client.Restored{From: &item.StorageItem, Region: cmp.Or(item.Region, region)}
	if into != nil && item.Kind != client.StorageAccounting {
		return restored, fault.Invalid("--cluster", "is only for accounting, and %s is of the kind %s; leave it out", item.ID, item.Kind)
	}
	switch item.Kind {
	case client.StorageFileSystem:
		restored.FileSystemID, err = inv.options.FileSystems.Restore(ctx, restored.Region,
			provider.Storage{Pool: item.Region, Share: item.ID})
	case client.StorageHome:
		restored.FileSystemID, err = inv.options.FileSystems.Restore(ctx, restored.Region, provider.Storage{Volume: item.ID})
	case client.StorageAccounting:
		err = inv.restoreAccounting(ctx, item, into, &restored)
	case client.StorageObjects:
		err = fault.Conflict(item.resource(), "the store has no bucket or key for this content; "+
			"it returns by itself with a store that has. "+
			"Otherwise take what you need from %s, where each file is one object or a part of one", item.Locations[0])
	default:
		err = fault.Conflict(item.resource(), "%s cannot be swapped in under a running server; take what you need from %s",
			item.ID, item.Locations[0])
	}
	if err != nil {
		return restored, explain(err, "cannot restore "+item.ID+", which is still there")
	}
	inv.options.Log.Info("restored", "id", item.ID, "as", cmp.Or(restored.FileSystemID, restored.Cluster))
	return restored, nil
}

func (inv *Inventory) restoreAccounting(ctx context.Context, item *Item, into *cluster.Cluster, restored *client.Restored) (err error) {
	if into == nil {
		if into, err = inv.namesake(ctx, item); err != nil {
			return err
		}
	}
	snapshot, err := inv.options.Clusters.Snapshot(ctx, into.ID)
	if err != nil {
		return err
	}
	if snapshot == nil || !snapshot.Cluster.Status.Usable() {
		return fault.Conflict(item.resource(), "the cluster %s is not ACTIVE; try again when it is", into.Name)
	}
	controller := snapshot.RunningController()
	_, sameProvider := item.places[into.Provider]
	switch {
	case snapshot.Cluster.Spec.Accounting != cluster.ModeStandard:
		return fault.Conflict(item.resource(), "the cluster %s has no accounting; switch it on with "+
			"`aws pcs update-cluster --cluster-identifier %[1]s --slurm-configuration 'accounting={mode=STANDARD}'`", into.Name)
	case !sameProvider:
		return fault.Conflict(item.resource(), "the cluster %s runs on %s, where %s is not; choose a cluster of the old one's provider",
			into.Name, into.Provider, item.ID)
	case controller == nil:
		return fault.Conflict(item.resource(), "the controller of %s is not up; `muster status` says why", into.Name)
	}
	restored.Cluster, restored.Region = into.Name, into.Region
	return inv.options.Fleet.ReadStateVolume(ctx, snapshot, item.ID, func(readerID string) (err error) {
		restored.Jobs, err = slurm.MergeAccounting(ctx, inv.options.Machine(readerID), inv.options.Machine(controller.ID), into.Name)
		return err
	})
}

// namesake returns the cluster that has taken the name of an item's.
func (inv *Inventory) namesake(ctx context.Context, item *Item) (*cluster.Cluster, error) {
	all, err := inv.options.Clusters.AllClusters(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range all {
		if c.Name == item.clusterName && c.Region == item.Region {
			return c, nil
		}
	}
	return nil, fault.Conflict(item.resource(), "accounting records are restored into a cluster that has accounting; "+
		"name one with --cluster, after `muster create NAME --accounting` if there is none")
}

// ReclaimShares gives a file system its files back if it was deleted only after
// the backup or copy that the store now is. It must come before shares are ensured.
func (inv *Inventory) ReclaimShares(ctx context.Context) error {
	last, err := store.Read(ctx, inv.options.DB, guard.LastAcceptance)
	if err != nil || !last.Unsettled {
		return err
	}
	items, err := inv.providersItems(ctx)
	for _, live := range items {
		if live.Kind != client.StorageFileSystem || live.State != client.StorageLive || len(live.places) > 0 {
			continue
		}
		strays := slices.DeleteFunc(slices.Clone(items), func(item *Item) bool {
			return item.State != client.StorageStray || item.Region != live.Region || item.ResourceID != live.ID
		})
		if len(strays) != 1 { // of several, only the operator knows which
			continue
		}
		from := provider.Storage{Pool: live.Region, Share: strays[0].ID}
		if failed := inv.options.FileSystems.Shares.RenameStorage(ctx, from, live.Region, live.ID); failed != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", live.ID, failed))
		}
	}
	return err
}
