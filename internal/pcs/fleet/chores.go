package fleet

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/panics"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/instances"
)

// startChores starts the periodic work that belongs to no one cluster.
func (m *Manager) startChores(ctx context.Context, running *sync.WaitGroup) {
	log := m.options.Log
	running.Go(func() { repeat(ctx, time.Minute, log, "cannot prune the boot logs", m.pruneBootLogs) })
	running.Go(func() {
		const every = 10 * time.Minute
		if retry.Sleep(ctx, every) { // A server that is starting has more urgent work.
			repeat(ctx, every, log, "cannot prune the history of instances", m.pruneInstances)
		}
	})
	for name, p := range m.options.Providers {
		sweeper := &instances.Sweeper{Clusters: m.options.Clusters, Provider: p, Log: log.With("provider", name)}
		running.Go(func() {
			repeat(ctx, time.Minute, sweeper.Log, "cannot end the instances of unknown clusters", sweeper.Sweep)
		})
	}
}

// repeat does a chore at once, and then after each interval until the context ends.
func repeat(ctx context.Context, interval time.Duration, log *slog.Logger, complaint string, chore func(context.Context) error) {
	for {
		err := panics.Catch(func() error { return chore(ctx) })
		if bug, panicked := errors.AsType[*panics.Error](err); panicked {
			log.Error(complaint, "panic", bug.Value, "stack", bug.Stack)
		} else if err != nil && ctx.Err() == nil {
			log.Warn(complaint, "error", err)
		}
		if !retry.Sleep(ctx, interval) {
			return
		}
	}
}

func (m *Manager) pruneBootLogs(ctx context.Context) error {
	mayBeLive := func(id string) bool {
		record, err := m.options.Clusters.Instance(ctx, id)
		return err != nil || record != nil && record.State != cluster.Terminated
	}
	return m.options.BootLogs.Prune(m.options.Retention, time.Now(), mayBeLive)
}

func (m *Manager) pruneInstances(ctx context.Context) error {
	clusters, err := m.options.Clusters.AllClusters(ctx)
	for _, c := range clusters {
		err = errors.Join(err, m.options.Clusters.PruneInstances(ctx, c.ID, cluster.KeptInstances))
	}
	return err
}
