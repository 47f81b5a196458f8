package instances

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/panics"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/hostusers"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Connections does what every agent needs for as long as it is connected: it
// copies a node's boot log to the server, and gives an instance each change of its tags and of the users' accounts.
type Connections struct {
	Clusters *cluster.Service
	Site     *hostusers.Site
	BootLogs bootlog.Store
	Agent    func(instanceID string) Agent
	// ChangedTags returns an instance's tags, or nil if they are still those of its launch.
	ChangedTags func(context.Context, *cluster.Instance) (map[string]string, error)
	// Wake is told the id of a cluster in which a boot or a shutdown has ended.
	Wake          func(clusterID string)
	ServerStarted time.Time
	Log           *slog.Logger

	// updated has the id of each instance of an earlier server that has been given the present accounts.
	updated sync.Map
	// retagged has, by the id of each connected node, the loop.Signal that its tags have changed.
	retagged sync.Map
}

// Attend returns when the context ends, which is with the agent's connection.
func (c *Connections) Attend(ctx context.Context, record *cluster.Instance) {
	work := []func(context.Context, *cluster.Instance){c.keepAccounts}
	if record.Role == link.Compute || record.Role == link.Rehearsal {
		work = append(work, c.keepBootLog, c.keepTags)
	}
	errs := loop.ForEach(ctx, work, func(ctx context.Context, _ int, keep func(context.Context, *cluster.Instance)) error {
		keep(ctx, record)
		return nil
	})
	if bug, panicked := errors.AsType[*panics.Error](errors.Join(errs...)); panicked {
		c.Log.Error("the work for an agent panicked", "instance", record.ID, "panic", bug.Value, "stack", bug.Stack)
	}
}

func (c *Connections) keepBootLog(ctx context.Context, record *cluster.Instance) {
	backoff := retry.Backoff{First: 100 * time.Millisecond, Longest: time.Minute}
	for failures := 1; ; failures++ {
		err := panics.Catch(func() error { return c.copyBootLog(ctx, record) })
		if errors.Is(err, bootlog.ErrFull) {
			c.Log.Warn("no more of the boot log is kept", "instance", record.ID, "error", err)
			return
		}
		if !backoff.Wait(ctx, failures) {
			return
		}
		c.Log.Warn("cannot copy the boot log", "instance", record.ID, "error", err)
	}
}

// copyBootLog follows the agent's boot log from where the server's copy ends.
func (c *Connections) copyBootLog(ctx context.Context, record *cluster.Instance) error {
	copied, err := c.BootLogs.Open(record.ClusterID, record.ID, func(entry link.Entry) error {
		noted, err := c.Clusters.RecordBoot(ctx, record.ID, entry)
		if noted {
			c.Wake(record.ClusterID)
		}
		return err
	})
	if err != nil {
		return err
	}
	err = c.Agent(record.ID).Do(ctx, link.Request{Follow: new(copied.Offset())}, copied)
	return errors.Join(err, copied.Close())
}

func (c *Connections) keepAccounts(ctx context.Context, record *cluster.Instance) {
	backoff := retry.Backoff{First: time.Second, Longest: 10 * time.Minute}
	for failures := 0; ; {
		roster := c.Site.Roster()
		var again <-chan time.Time
		if record.LaunchedAt.Before(roster.Since) { // Otherwise its boot file had these accounts.
			err := c.Agent(record.ID).Do(ctx, link.Request{Accounts: &roster.Accounts}, io.Discard)
			if err != nil && ctx.Err() == nil {
				c.Log.Warn("cannot update accounts", "instance", record.ID, "error", err)
				failures++
				again = time.After(backoff.After(failures))
			}
		}
		if record.LaunchedAt.Before(c.ServerStarted) { // Settling asks about no other, and the set would grow for ever.
			c.updated.Store(record.ID, true)
		}
		select {
		case <-ctx.Done():
			return
		case <-roster.Changed:
		case <-again:
		}
	}
}

// settlePatience is several times what an agent takes to find a new server.
const settlePatience = 5 * time.Second

// Settling reports whether an instance that an earlier server launched has yet to be given this one's accounts.
func (c *Connections) Settling(ctx context.Context) bool {
	if time.Since(c.ServerStarted) > settlePatience {
		return false
	}
	clusters, _ := c.Clusters.AllClusters(ctx) // What cannot be read cannot be waited for.
	for _, one := range clusters {
		live, _ := c.Clusters.LiveInstances(ctx, one.ID)
		for _, record := range live {
			_, updated := c.updated.Load(record.ID)
			if !updated && record.State == cluster.Running && record.LaunchedAt.Before(c.ServerStarted) {
				return true
			}
		}
	}
	return false
}
