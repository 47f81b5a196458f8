package instances

import (
	"context"
	"io"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// TagsChanged has an instance given its stored tags. One that is not connected gets them when it connects.
func (c *Connections) TagsChanged(instanceID string) {
	if changed, isConnected := c.retagged.Load(instanceID); isConnected {
		changed.(loop.Signal).Send()
	}
}

// keepTags keeps the tags in an instance's metadata the same as those that EC2 shows.
func (c *Connections) keepTags(ctx context.Context, record *cluster.Instance) {
	// The signal is there before the first read, so that no change falls between the two.
	changed := loop.NewSignal()
	c.retagged.Store(record.ID, changed)
	defer c.retagged.CompareAndDelete(record.ID, changed)

	backoff := retry.Backoff{First: time.Second, Longest: 10 * time.Minute}
	for failures := 0; ; {
		var again <-chan time.Time
		err := c.sendTags(ctx, record)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			failures = 0
		case err.Error() == link.TooOld:
			c.Log.Warn("an instance from before the upgrade keeps the tags of its launch in its metadata", "instance", record.ID)
			return
		default:
			c.Log.Warn("cannot update the tags in an instance's metadata", "instance", record.ID, "error", err)
			failures++
			again = time.After(backoff.After(failures))
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-again:
		}
	}
}

func (c *Connections) sendTags(ctx context.Context, record *cluster.Instance) error {
	tags, err := c.ChangedTags(ctx, record)
	if err != nil || tags == nil { // With no change, the boot file has them.
		return err
	}
	return c.Agent(record.ID).Do(ctx, link.Request{Tags: &tags}, io.Discard)
}
