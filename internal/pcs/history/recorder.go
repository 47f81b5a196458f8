package history

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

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
	// Wake is told of a cluster in which LaunchBar's answer has changed.
	Wake func(clusterID string)
	Log  *slog.Logger
}

// Recorder records what happens, and answers questions about it.
//
// Whatever it takes from a source is stored in one transaction with its place
// in that source, so a crash at any moment neither loses nor repeats anything.
type Recorder struct {
	options Options
	// refreshing is held from the reading of instances' news until accounts has it.
	refreshing sync.Mutex
	// seen is the version of the store that has been taken in, or nil. refreshing guards it.
	seen *uint64

	mu sync.Mutex
	// accounts has an entry for each cluster that exists, by id.
	accounts map[string]*account
}

// account is what the ledger has at hand of one cluster, so that budgets and metrics need no history.
type account struct {
	cluster.Family
	live  map[string]*lease    // by instance id
	spent map[string]*spending // by group id
	bars  map[string]string    // LaunchBar's last answers, by group id

	tallies   tallies
	queue     *queueView // nil unless Slurm answered when it was last asked
	collector *collector
}

const (
	refreshEvery = time.Second
	pruneEvery   = time.Hour
)

// Open returns a Recorder that is up to date with the store, and so can be asked about budgets.
func Open(ctx context.Context, options Options) (*Recorder, error) {
	l := &Recorder{options: options, accounts: map[string]*account{}}
	err := l.refresh(ctx)
	if err != nil && ctx.Err() == nil { // on a full disk the server must still start
		options.Log.Warn("cannot bring the ledger up to date", "error", err)
	}
	return l, ctx.Err()
}

// Run keeps the ledger until the context ends.
func (l *Recorder) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { repeat(ctx, l.options.Log, "prune the ledger", pruneEvery, l.prune) })
	collecting := map[*collector]context.CancelFunc{}
	repeat(ctx, l.options.Log, "bring the ledger up to date", refreshEvery, func(ctx context.Context) error {
		err := l.refresh(ctx)
		wanted := map[*collector]context.CancelFunc{}
		for _, c := range l.collectors("") {
			if wanted[c] = collecting[c]; wanted[c] == nil {
				ctx, stop := context.WithCancel(ctx)
				wanted[c] = stop
				running.Go(func() { repeat(ctx, c.log, "read the controller's logs", refreshEvery, c.followSpools) })
				running.Go(func() { repeat(ctx, c.log, "read Slurm's queue", refreshEvery, c.sampleAndRest) })
			}
			delete(collecting, c)
		}
		for _, stop := range collecting {
			stop()
		}
		collecting = wanted
		return err
	})
	return nil
}

// repeat logs only the first of a row of failures.
func repeat(ctx context.Context, log *slog.Logger, what string, every time.Duration, step func(context.Context) error) {
	for failing := false; ; {
		err := step(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("cannot "+what, "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(every):
		}
	}
}

// collectors returns that of one cluster, if it exists, or with no id those of all.
func (l *Recorder) collectors(clusterID string) (found []*collector) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, a := range l.accounts {
		if clusterID == "" || clusterID == id {
			found = append(found, a.collector)
		}
	}
	return found
}

// refresh takes in what has become of clusters and instances.
func (l *Recorder) refresh(ctx context.Context) error {
	l.refreshing.Lock()
	defer l.refreshing.Unlock()
	var err error
	if version := l.options.DB.Version(); l.seen == nil || *l.seen != version {
		// A commit must not be cut short by a caller who has gone: accounts would miss it.
		if err = l.takeIn(context.WithoutCancel(ctx)); err == nil {
			l.seen = &version
		}
	}
	for _, clusterID := range l.changedBars(time.Now()) {
		l.options.Wake(clusterID)
	}
	return err
}

func (l *Recorder) takeIn(ctx context.Context) error {
	var families []cluster.Family
	err := l.options.DB.View(ctx, func(tx *store.Tx) (err error) {
		if families, err = cluster.Families(tx); err != nil {
			return err
		}
		return l.follow(tx, families)
	})
	if err != nil {
		return err
	}
	entries := newEntries(families, time.Now().UTC())
	l.mu.Lock()
	for _, a := range l.accounts {
		entries.outdated = append(entries.outdated, a.outdated()...)
	}
	l.mu.Unlock()
	if err = l.options.DB.Update(ctx, entries.enter); err == nil {
		l.apply(entries)
	}
	return err
}

// follow gives accounts the clusters that there now are.
func (l *Recorder) follow(tx *store.Tx, families []cluster.Family) error {
	accounts := map[string]*account{}
	for _, family := range families {
		id := family.Cluster.ID
		// Only refresh replaces the map, so it may be read without the lock here.
		if accounts[id] = l.accounts[id]; accounts[id] == nil {
			var err error
			if accounts[id], err = l.loadAccount(tx, id); err != nil {
				return err
			}
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, family := range families {
		accounts[family.Cluster.ID].Family = family
		accounts[family.Cluster.ID].tallies.follow(family)
	}
	l.accounts = accounts
	return nil
}

func (l *Recorder) loadAccount(tx *store.Tx, clusterID string) (*account, error) {
	a := &account{live: map[string]*lease{}, spent: map[string]*spending{}, collector: newCollector(l, clusterID)}
	live, liveErr := leases.Open(tx, clusterID)
	for _, lease := range live {
		a.live[lease.InstanceID] = lease
	}
	spent, err := spendings.List(tx, clusterID)
	for _, s := range spent {
		a.spent[s.GroupID] = s
	}
	return a, errors.Join(liveErr, err)
}

// apply brings accounts into line with entries that have been stored.
func (l *Recorder) apply(e *entries) {
	for _, lease := range e.leases {
		l.withAccount(lease.ClusterID, func(a *account) {
			if a.live[lease.InstanceID] = lease; !lease.EndedAt.IsZero() {
				delete(a.live, lease.InstanceID)
			}
			// With the same hold of the lock, so that no budget sees an instance twice or not at all.
			if s := e.spentWith[lease]; s != nil {
				a.spent[s.GroupID] = s
			}
		})
	}
	for _, t := range e.transitions {
		l.withAccount(t.ClusterID, func(a *account) { a.tallies.countTransition(t) })
	}
}

// withAccount does nothing if the cluster has gone.
func (l *Recorder) withAccount(clusterID string, use func(*account)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.accounts[clusterID]; a != nil {
		use(a)
	}
}
