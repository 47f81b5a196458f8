package muster

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/server/inventory"
)

// ListStorageRequest is the request of ListStorage. With no member set, it asks for everything.
type ListStorageRequest struct {
	// ID asks for the one item that RestoreStorage or RemoveStorage would take.
	ID string `json:"id,omitempty"`
	// DeletedBy asks, without sizes, for what a stack's last operation has deleted and is kept.
	DeletedBy string `json:"deletedBy,omitempty"`
}

// StorageList is the reply of ListStorage.
type StorageList struct {
	Items []*inventory.Item `json:"items"`
}

// RestoreStorageRequest is the request of RestoreStorage, whose reply is an inventory.Restored.
type RestoreStorageRequest struct {
	ID string `json:"id" wire:"required"`
	// Cluster is to get accounting records.
	Cluster string `json:"cluster,omitempty"`
}

// RemoveStorageRequest is the request of RemoveStorage, whose reply is the item.
type RemoveStorageRequest struct {
	ID string `json:"id" wire:"required"`
}

type storageAPI struct {
	api
	inventory *inventory.Inventory
}

// withStorage adds the operations of `muster storage` to others.
func (a api) withStorage(inv *inventory.Inventory, operations map[string]awsjson.Operation) map[string]awsjson.Operation {
	s := storageAPI{a, inv}
	maps.Copy(operations, map[string]awsjson.Operation{
		"ListStorage":    awsjson.Op(s.list),
		"RestoreStorage": awsjson.Op(s.restore),
		"RemoveStorage":  awsjson.Op(s.remove),
	})
	return operations
}

func (s storageAPI) list(ctx context.Context, r *wire.Request, in ListStorageRequest) (list StorageList, err error) {
	switch {
	case in.DeletedBy != "":
		list.Items, err = s.deletedBy(ctx, r.Region, in.DeletedBy)
		return list, err
	case in.ID != "":
		list.Items = make([]*inventory.Item, 1)
		list.Items[0], err = s.inventory.Find(ctx, r.Region, in.ID)
	default:
		list.Items, err = s.inventory.List(ctx)
	}
	if err != nil {
		return list, err
	}
	if err := s.nameStacks(ctx, list.Items); err != nil {
		return list, err
	}
	return list, s.inventory.Measure(ctx, list.Items...)
}

func (s storageAPI) deletedBy(ctx context.Context, region, stackName string) ([]*inventory.Item, error) {
	deleter, err := s.findStack(ctx, region, stackName)
	if err != nil {
		return nil, err
	}
	deleted, err := s.deletedResources(ctx, deleter, deleter.Operation.FirstEvent-1)
	if err != nil || len(deleted) == 0 {
		return []*inventory.Item{}, err
	}
	items, err := s.inventory.List(ctx)
	return slices.DeleteFunc(items, func(item *inventory.Item) bool {
		return item.State != inventory.Kept || item.Region != region || !deleted[item.ResourceID]
	}), err
}

// deletedResources returns the ids of what a stack and those in it have begun to delete since an event.
func (s storageAPI) deletedResources(ctx context.Context, of *stack.Stack, after int64) (map[string]bool, error) {
	ids := map[string]bool{}
	for {
		news, err := s.Stacks.Follow(ctx, of.Region, of.ID, after, 0)
		if err != nil {
			return nil, err
		}
		for _, event := range news.Events {
			after = event.Number
			if event.Status == stack.DeleteInProgress || event.Status == stack.DeleteComplete {
				ids[path.Base(event.PhysicalID)] = true // a cluster's is its ARN
			}
		}
		if !news.More {
			return ids, nil
		}
	}
}

// nameStacks makes the stack that has or had a file system or a bucket its owner.
func (s storageAPI) nameStacks(ctx context.Context, items []*inventory.Item) error {
	stacksIn := map[string]map[string]string{}
	for _, item := range items {
		if item.Kind != inventory.FileSystem && item.Kind != inventory.Bucket || item.State == inventory.Stray {
			continue
		}
		if stacksIn[item.Region] == nil {
			names, err := s.presentAndRecentOwners(ctx, item.Region)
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
func (s storageAPI) presentAndRecentOwners(ctx context.Context, region string) (map[string]string, error) {
	present, err := s.stacksByResource(ctx, region)
	if err != nil {
		return nil, err
	}
	owners := map[string]string{}
	for id, name := range present {
		owners[string(inventory.Live)+" "+id] = name
	}
	all, err := s.Stacks.List(ctx, region)
	for _, candidate := range all {
		const recently = (inventory.KeptDays + 1) * 24 * time.Hour
		if candidate.Nested() || time.Since(cmp.Or(candidate.Operation.StartedAt, candidate.CreatedAt)) > recently {
			continue
		}
		deleted, err := s.deletedResources(ctx, candidate, 0)
		if err != nil {
			return nil, err
		}
		for id := range deleted {
			owners[string(inventory.Kept)+" "+id] = candidate.Name
		}
	}
	return owners, err
}

func (s storageAPI) restore(ctx context.Context, r *wire.Request, in RestoreStorageRequest) (_ inventory.Restored, err error) {
	var into *cluster.Cluster
	if in.Cluster != "" {
		if into, err = s.findCluster(ctx, r.Region, in.Cluster); err != nil {
			return inventory.Restored{}, err
		}
	}
	return s.inventory.Restore(ctx, r.Region, in.ID, into)
}

func (s storageAPI) remove(ctx context.Context, r *wire.Request, in RemoveStorageRequest) (*inventory.Item, error) {
	return s.inventory.Remove(ctx, r.Region, in.ID)
}
