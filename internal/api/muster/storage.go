package muster

import (
	"cmp"
	"context"
	"path"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// Storage is the inventory of what holds disk space.
type Storage interface {
	// List returns every item, with sizes only if measured is true.
	List(ctx context.Context, measured bool) ([]*client.StorageItem, error)
	// Find returns, with its size, the item that Restore or Remove would take.
	Find(ctx context.Context, region, id string) (*client.StorageItem, error)
	Restore(ctx context.Context, region, id string, into *cluster.Cluster) (client.Restored, error)
	Remove(ctx context.Context, region, id string) (*client.StorageItem, error)
}

func (a api) listStorage(ctx context.Context, r *wire.Request, in client.ListStorageRequest) (list client.StorageList, err error) {
	switch {
	case in.DeletedBy != "":
		list.Items, err = a.deletedBy(ctx, r.Region, in.DeletedBy)
		return list, err
	case in.ID != "":
		list.Items = make([]*client.StorageItem, 1)
		list.Items[0], err = a.Storage.Find(ctx, r.Region, in.ID)
	default:
		list.Items, err = a.Storage.List(ctx, true)
	}
	if err != nil {
		return list, err
	}
	return list, a.nameStacks(ctx, list.Items)
}

func (a api) deletedBy(ctx context.Context, region, stackName string) ([]*client.StorageItem, error) {
	deleter, err := a.findStack(ctx, region, stackName)
	if err != nil {
		return nil, err
	}
	deleted, err := a.deletedResources(ctx, deleter, deleter.Operation.FirstEvent-1)
	if err != nil || len(deleted) == 0 {
		return []*client.StorageItem{}, err
	}
	items, err := a.Storage.List(ctx, false)
	return slices.DeleteFunc(items, func(item *client.StorageItem) bool {
		return item.State != client.StorageKept || item.Region != region || !deleted[item.ResourceID]
	}), err
}

// deletedResources returns the ids of what a stack and those in it have begun to delete since an event.
func (a api) deletedResources(ctx context.Context, of *stack.Stack, after int64) (map[string]bool, error) {
	ids := map[string]bool{}
	for {
		batch, err := a.Stacks.Follow(ctx, of.Region, of.ID, after, 0)
		if err != nil {
			return nil, err
		}
		for _, event := range batch.Events {
			after = event.Number
			if event.Status == stack.DeleteInProgress || event.Status == stack.DeleteComplete {
				ids[path.Base(event.PhysicalID)] = true // a cluster's is its ARN
			}
		}
		if !batch.More {
			return ids, nil
		}
	}
}

// nameStacks makes the stack that has or had a file system or a bucket its owner.
func (a api) nameStacks(ctx context.Context, items []*client.StorageItem) error {
	stacksIn := map[string]map[string]string{}
	for _, item := range items {
		if item.Kind != client.StorageFileSystem && item.Kind != client.StorageBucket || item.State == client.StorageStray {
			continue
		}
		if stacksIn[item.Region] == nil {
			names, err := a.presentAndRecentOwners(ctx, item.Region)
			if err != nil {
				return err
			}
			stacksIn[item.Region] = names
		}
		if name := stacksIn[item.Region][string(item.State)+" "+item.ResourceID]; name != "" {
			item.Owner = "stack " + name
		}
	}
	return nil
}

// presentAndRecentOwners returns stacks' names by an item's state and its resource's id, such as "kept fs-1".
func (a api) presentAndRecentOwners(ctx context.Context, region string) (map[string]string, error) {
	present, err := a.stacksByResource(ctx, region)
	if err != nil {
		return nil, err
	}
	owners := map[string]string{}
	for id, name := range present {
		owners[string(client.StorageLive)+" "+id] = name
	}
	all, err := a.Stacks.List(ctx, region)
	for _, candidate := range all {
		const recently = (client.KeptDays + 1) * 24 * time.Hour
		if candidate.Nested() || time.Since(cmp.Or(candidate.Operation.StartedAt, candidate.CreatedAt)) > recently {
			continue
		}
		deleted, err := a.deletedResources(ctx, candidate, 0)
		if err != nil {
			return nil, err
		}
		for id := range deleted {
			owners[string(client.StorageKept)+" "+id] = candidate.Name
		}
	}
	return owners, err
}

func (a api) restoreStorage(ctx context.Context, r *wire.Request, in client.RestoreStorageRequest) (_ client.Restored, err error) {
	var into *cluster.Cluster
	if in.Cluster != "" {
		if into, err = a.findCluster(ctx, r.Region, in.Cluster); err != nil {
			return client.Restored{}, err
		}
	}
	return a.Storage.Restore(ctx, r.Region, in.ID, into)
}

func (a api) removeStorage(ctx context.Context, r *wire.Request, in client.RemoveStorageRequest) (*client.StorageItem, error) {
	return a.Storage.Remove(ctx, r.Region, in.ID)
}
