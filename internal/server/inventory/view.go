package inventory

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// View is an Inventory in the terms of the API, which knows nothing of where items are stored.
type View struct{ inventory *Inventory }

// View returns the inventory as the API serves it.
func (inv *Inventory) View() View { return View{inv} }

// List returns every item. Measuring walks their files, so it is done only on request.
func (v View) List(ctx context.Context, measured bool) ([]*client.StorageItem, error) {
	items, err := v.inventory.List(ctx)
	if err == nil && measured {
		err = v.inventory.Measure(ctx, items...)
	}
	listed := make([]*client.StorageItem, len(items))
	for i, item := range items {
		listed[i] = &item.StorageItem
	}
	return listed, err
}

// Find returns, with its size, the item that Restore or Remove would take.
func (v View) Find(ctx context.Context, region, id string) (*client.StorageItem, error) {
	item, err := v.inventory.Find(ctx, region, id)
	if err != nil {
		return nil, err
	}
	return &item.StorageItem, v.inventory.Measure(ctx, item)
}

// Restore is Inventory.Restore.
func (v View) Restore(ctx context.Context, region, id string, into *cluster.Cluster) (client.Restored, error) {
	return v.inventory.Restore(ctx, region, id, into)
}

// Remove is Inventory.Remove.
func (v View) Remove(ctx context.Context, region, id string) (*client.StorageItem, error) {
	item, err := v.inventory.Remove(ctx, region, id)
	if err != nil {
		return nil, err
	}
	return &item.StorageItem, nil
}
