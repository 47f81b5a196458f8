// Package history keeps the usage history of clusters: their logs, their instances
// and job runs with what those cost, and counts of nodes and jobs over time.
//
// A Recorder takes it from three sources:
//   - the instances that have changed in the store (instances.go),
//   - the logs that each controller spools on its own volume (spools.go),
//   - Slurm's queue, for the jobs that have not yet ended (queue.go).
//
// From that it answers for costs (report.go), budgets (budget.go), logs (logs.go),
// charts (series.go) and metrics (metrics.go). The tables' stored names begin with "ledger_".
package history

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/panics"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Machine is a controller's agent. link.Machine implements it.
type Machine interface {
	slurm.Runner
	Do(ctx context.Context, request link.Request, output io.Writer) error
}

// Options configures a Recorder.
type Options struct {
	DB       *store.DB
	Clusters *cluster.Service
	Machine  func(instanceID string) Machine
	// Readers is the server's reader of Slurm. If it is nil, the Recorder shares its reads with nobody.
	Readers *slurm.Readers
	// Wake is called for a cluster in which LaunchBar's answer has changed.
	Wake func(clusterID string)
	Log  *slog.Logger
}

// Recorder records what happens in clusters, and answers questions about it.
//
// It stores what it has read from a source in one transaction with how far it
// has read, so a crash at any moment neither loses nor repeats a record.
type Recorder struct {
	options Options

	// refreshing is held through a refresh, so that memory takes batches in the order in which they were stored.
	refreshing sync.Mutex
	// recordedVersion is the version of the store at the last good refresh, or nil. refreshing guards it.
	recordedVersion *uint64

	// mu guards clusters, and all that is in them.
	mu sync.Mutex
	// clusters has an entry for each cluster that exists, by id.
	clusters map[string]*liveCluster
}

const (
	refreshEvery = time.Second
	pruneEvery   = time.Hour
)

// Open returns a Recorder that is up to date with the store, and so can be asked about budgets.
func Open(ctx context.Context, options Options) (*Recorder, error) {
	options.Readers = cmp.Or(options.Readers, new(slurm.Readers))
	r := &Recorder{options: options, clusters: map[string]*liveCluster{}}
	// A failed refresh is only logged, because the server must start even on a full disk.
	err := r.refresh(ctx)
	if err != nil && ctx.Err() == nil {
		options.Log.Warn("cannot bring the usage history up to date", "error", err)
	}
	return r, ctx.Err()
}

// Run records until the context ends.
func (r *Recorder) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { repeat(ctx, r.options.Log, "prune the usage history", pruneEvery, r.prune) })

	started := map[*collector]context.CancelFunc{}
	repeat(ctx, r.options.Log, "bring the usage history up to date", refreshEvery, func(ctx context.Context) error {
		err := r.refresh(ctx)
		// Start the collectors of new clusters, and stop those of clusters that have gone.
		wanted := map[*collector]bool{}
		for _, c := range r.collectors("") {
			wanted[c] = true
			if started[c] == nil {
				started[c] = c.start(ctx, &running)
			}
		}
		for c, stop := range started {
			if !wanted[c] {
				stop()
				delete(started, c)
			}
		}
		return err
	})
	return nil
}

// repeat takes a step again and again, with a pause after each, until the context ends.
// Of several failures in a row it logs only the first.
func repeat(ctx context.Context, log *slog.Logger, what string, pause time.Duration, step func(context.Context) error) {
	failing := false
	for {
		err := survive(log, func() error { return step(ctx) })
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("cannot "+what, "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// survive turns a panic into an error and logs its stack, so that a bug in the work for one cluster does not end the server.
func survive(log *slog.Logger, work func() error) error {
	err := panics.Catch(work)
	if caught, ok := errors.AsType[*panics.Error](err); ok {
		log.Error("a bug has interrupted the recording of usage", "error", err, "stack", caught.Stack)
	}
	return err
}

// refresh records what has become of clusters and instances, and wakes the clusters in which a budget has been reached or lifted.
func (r *Recorder) refresh(ctx context.Context) error {
	r.refreshing.Lock()
	defer r.refreshing.Unlock()

	var err error
	version := r.options.DB.Version()
	if r.recordedVersion == nil || *r.recordedVersion != version {
		// A caller who goes away must not cut a commit short: memory would then miss a batch that the store has.
		err = r.recordChanges(context.WithoutCancel(ctx))
		if err == nil {
			r.recordedVersion = &version
		}
	}
	// Running instances spend money all the time, so budgets are checked even if nothing has changed.
	for _, clusterID := range r.clustersWithChangedBudgets(time.Now()) {
		r.options.Wake(clusterID)
	}
	return err
}

// recordChanges stores one batch, and then applies it to memory.
func (r *Recorder) recordChanges(ctx context.Context) error {
	var families []cluster.Family
	err := r.options.DB.View(ctx, func(tx *store.Tx) (err error) {
		families, err = cluster.Families(tx)
		if err != nil {
			return err
		}
		return r.trackClusters(tx, families)
	})
	if err != nil {
		return err
	}

	b := newBatch(families, time.Now().UTC())
	b.outdated = r.outdatedInstances()
	if err := r.options.DB.Update(ctx, b.store); err != nil {
		return err
	}
	r.apply(b)
	return nil
}
