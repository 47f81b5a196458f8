package inventory

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/diskusage"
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

func (inv *Inventory) bytesOf(ctx context.Context, item *Item) (total int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, measurePatience)
	defer cancel()
	add := func(bytes int64, failure error) { total, err = total+bytes, errors.Join(err, failure) }
	for name, stored := range item.places {
		add(inv.options.Providers[name].Measure(ctx, stored))
	}
	if item.places == nil {
		for _, path := range item.Locations {
			add(diskusage.Of(ctx, path))
		}
	}
	return total, err
}
