package inventory

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/diskusage"
	"github.com/muster-hpc/muster/internal/provider"
)

// measurePatience bounds the counting of one item's files, so that a huge one does not hide the rest.
const measurePatience = 20 * time.Second

// Measure fills in the sizes of items. One that cannot be measured, or not in time, is left without.
func (inv *Inventory) Measure(ctx context.Context, items ...*Item) error {
	bucketBytes, err := inv.options.Objects.BytesByBucket(ctx)
	if err != nil {
		return err
	}
	var counting errgroup.Group
	counting.SetLimit(4)
	for _, item := range items {
		if item.Kind == client.StorageBucket {
			item.Bytes = new(bucketBytes[item.ResourceID])
			continue
		}
		counting.Go(func() error {
			bytes, err := inv.bytesOf(ctx, item)
			if err == nil {
				item.Bytes = &bytes
			} else if ctx.Err() == nil {
				inv.options.Log.Warn("cannot measure storage", "id", item.ID, "error", err)
			}
			return ctx.Err()
		})
	}
	return counting.Wait()
}

// bytesOf also gives the item its Holders, where those can be told.
func (inv *Inventory) bytesOf(ctx context.Context, item *Item) (total int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, measurePatience)
	defer cancel()
	add := func(bytes int64, failure error) { total, err = total+bytes, errors.Join(err, failure) }
	held := map[string]int64{}
	for name, stored := range item.places {
		meter, measures := inv.options.Providers[name].(provider.Meter)
		if !measures || item.Kind != client.StorageHome && item.Kind != client.StorageFileSystem {
			add(inv.options.Providers[name].Measure(ctx, stored))
			continue
		}
		byUser, failure := meter.MeasureByUser(ctx, stored)
		add(0, failure)
		for uid, bytes := range byUser {
			add(bytes, nil)
			held[inv.options.UserName(uid)] += bytes
		}
	}
	if item.places == nil {
		for _, path := range item.Locations {
			add(diskusage.Of(ctx, path))
		}
	}
	if item.ID == nodeDisksID {
		held = inv.bytesByNode(ctx)
	}
	item.Holders = largestOf(held)
	return total, err
}

func (inv *Inventory) bytesByNode(ctx context.Context) map[string]int64 {
	clusters, _ := inv.options.Clusters.AllClusters(ctx) // Without them, ids stand for their names.
	names := map[string]string{}
	for _, c := range clusters {
		names[c.ID] = c.Name
	}
	held := map[string]int64{}
	for _, u := range inv.options.Usage(ctx) {
		for _, disk := range u.Disks {
			held[u.Hostname+" of "+cmp.Or(names[u.ClusterID], u.ClusterID)] += disk.Used
		}
	}
	return held
}

func largestOf(held map[string]int64) (holders []client.StorageHolder) {
	const most = 5
	for name, bytes := range held {
		holders = append(holders, client.StorageHolder{Name: name, Bytes: bytes})
	}
	slices.SortFunc(holders, func(a, b client.StorageHolder) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name))
	})
	return holders[:min(len(holders), most)]
}
