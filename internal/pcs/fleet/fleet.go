// Package fleet makes clusters' stored intent true. One reconciler per cluster
// keeps its controller up, carries out its operations, and gives Slurm the
// nodes that it asks for, as MakePlan decides.
//
// A reconciler holds nothing that it cannot find again in the store, the
// provider and Slurm, so the server may be killed at any moment.
package fleet

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/hostusers"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Scheduler is a cluster's Slurm. *slurm.Controller implements it.
type Scheduler interface {
	Try(ctx context.Context, candidate, current slurm.Config, key []byte) error
	Apply(ctx context.Context, config slurm.Config, key []byte) error
	Notices() []slurm.Notice

	Steering

	Jobs(ctx context.Context) ([]slurm.Job, error)
	CancelJobs(ctx context.Context, jobs []slurm.JobRef) error
	NoteJobs(ctx context.Context, jobs []slurm.JobRef, note string) error
	CloseQueue(ctx context.Context, name string) error
	RemoveFromPartitions(ctx context.Context, group string) error
}

// Machine is an instance's agent. link.Machine implements it.
type Machine interface {
	slurm.Machine
	Do(ctx context.Context, request link.Request, output io.Writer) error
}

// Options configures a Manager.
type Options struct {
	Clusters *cluster.Service
	// Providers has, by name, the provider of every cluster.
	Providers map[string]provider.ClusterProvider
	// AgentCommand is the first process of every instance.
	AgentCommand []string
	// Site has the accounts of every instance, and the published ports.
	Site *hostusers.Site
	// Scripts has the deadline of a group that sets none.
	Scripts   link.ScriptSettings
	Evidence  bootlog.Store
	Retention bootlog.Retention
	// SharedMounts returns what attaches a region's file systems to an instance.
	SharedMounts func(ctx context.Context, region string) ([]provider.Mount, error)
	// LaunchBar, unless it is nil, says why a group may launch nothing now, or
	// returns "". It is called at every pass, so it must be quick. Running
	// nodes are left alone; Slurm and `muster why` show the reason.
	LaunchBar func(*cluster.Cluster, *cluster.Group) string
	// PrepareController, unless it is nil, is given each controller's instance before its Slurm is first asked anything.
	PrepareController func(context.Context, *cluster.Instance) error
	// MakeRoom, unless it is nil, frees a little of the server's disk while that is full.
	MakeRoom func()
	// BeforeDeleting, unless it is nil, is the last chance to ask a cluster's controller anything.
	BeforeDeleting func(ctx context.Context, clusterID string)
	// Scheduler returns the Slurm on a controller's instance.
	Scheduler func(instanceID string) Scheduler
	// Machine returns a handle on any instance.
	Machine func(instanceID string) Machine
	// Problems is told what stops a cluster. A deleted cluster's are cleared, whoever raised them.
	Problems *problem.Board
	Log      *slog.Logger
}

// Manager runs the reconcilers.
type Manager struct {
	options Options
	started time.Time
	// updated has the id of each older instance that has been given the present accounts.
	updated      sync.Map
	launchesHeld atomic.Pointer[time.Time]

	mu sync.Mutex
	// wakers has an entry for each cluster that has, or is about to have, a reconciler.
	wakers    map[string]chan struct{}
	unstarted []string
	added     chan struct{}
}

// NewManager returns a Manager, which does nothing before Run.
func NewManager(options Options) *Manager {
	return &Manager{options: options, started: time.Now(), wakers: map[string]chan struct{}{}, added: make(chan struct{}, 1)}
}

// Wake has a cluster looked at soon. It never blocks.
func (m *Manager) Wake(clusterID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.wakers[clusterID] == nil {
		m.wakers[clusterID] = make(chan struct{}, 1)
		m.unstarted = append(m.unstarted, clusterID)
		signal(m.added)
	}
	signal(m.wakers[clusterID])
}

// HoldLaunches has no node launched before a time. Jobs wait for theirs meanwhile.
func (m *Manager) HoldLaunches(until time.Time) { m.launchesHeld.Store(&until) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Run adopts what an earlier server left and reconciles until the context ends.
// It leaves every instance running.
func (m *Manager) Run(ctx context.Context) error {
	if err := m.adopt(ctx); err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { m.pruneEvidence(ctx) })
	running.Go(func() { m.pruneInstances(ctx) })
	running.Go(func() { m.sweepOrphans(ctx) })
	for _, p := range m.options.Providers {
		running.Go(func() { m.wakeOnExits(ctx, p) })
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-m.added:
			m.mu.Lock()
			for _, clusterID := range m.unstarted {
				wake := m.wakers[clusterID]
				running.Go(func() { m.reconcile(ctx, clusterID, wake) })
			}
			m.unstarted = nil
			m.mu.Unlock()
		}
	}
}

func (m *Manager) wakeOnExits(ctx context.Context, p provider.ClusterProvider) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.Changes():
			m.mu.Lock()
			for _, waker := range m.wakers {
				signal(waker)
			}
			m.mu.Unlock()
		}
	}
}

func (m *Manager) adopt(ctx context.Context) error {
	clusters, err := m.options.Clusters.AllClusters(ctx)
	for _, c := range clusters {
		err = errors.Join(err, m.endOldRehearsals(ctx, c.ID))
		m.Wake(c.ID)
	}
	return err
}

// endOldRehearsals ends those whose users were connected to an earlier server.
func (m *Manager) endOldRehearsals(ctx context.Context, clusterID string) error {
	live, err := m.options.Clusters.LiveInstances(ctx, clusterID)
	for _, i := range live {
		if i.Role == link.Rehearsal && i.LaunchedAt.Before(m.started) {
			err = errors.Join(err, m.options.Clusters.EndRehearsal(ctx, i))
		}
	}
	return err
}

func (m *Manager) reconcile(ctx context.Context, clusterID string, wake <-chan struct{}) {
	r := newReconciler(m.options, clusterID)
	r.launchesHeld = &m.launchesHeld
	watching, stopWatching := context.WithCancel(ctx)
	var watch sync.WaitGroup
	watch.Go(func() { m.watchHealth(watching, r) })
	// What a reconciler writes on a full disk is the end of instances, which makes room.
	r.run(store.Urgent(ctx), wake)
	stopWatching()
	watch.Wait()
	m.options.Problems.ClearCluster(clusterID)
	m.mu.Lock()
	delete(m.wakers, clusterID)
	m.mu.Unlock()
}
