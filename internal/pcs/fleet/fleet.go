// Package fleet starts, wakes and supervises the loops that make each cluster's stored intent true:
//
//	instances   launches and terminates what the store says, and alone calls providers
//	scaler      gives Slurm the nodes that it asks for, and takes away those that it is done with
//	control     keeps the controller and the login instance up, carries out operations and rotates keys
//
// The loops do not wait for each other, but for the scaler and the control loop
// taking turns at Slurm's configuration. cluster.go shows how they are joined.
package fleet

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/control"
	"github.com/muster-hpc/muster/internal/pcs/hostusers"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/pcs/scaler"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Scheduler is a cluster's Slurm. *slurm.Controller implements it.
type Scheduler interface {
	scaler.Slurm
	control.Slurm
}

// Machine is an instance's agent. link.Machine implements it.
type Machine = slurm.Machine

// Options configures a Manager.
type Options struct {
	Clusters *cluster.Service
	// Providers has, by name, the provider of every cluster and group.
	Providers instances.Providers
	// Scheduler returns the Slurm on a controller's instance.
	Scheduler func(instanceID string) Scheduler
	// Machine returns a handle on any instance.
	Machine func(instanceID string) Machine

	// These are described in instances.SpecOptions.
	AgentCommand []string
	Site         *hostusers.Site
	Scripts      link.ScriptSettings
	SharedMounts func(ctx context.Context, region string) ([]provider.Mount, error)

	// BootLogs has the nodes' boot logs, and Retention says for how long.
	BootLogs  bootlog.Store
	Retention bootlog.Retention

	// LaunchBar is described in scaler.Options, and the other three in control.Options. Each may be nil.
	LaunchBar         func(*cluster.Cluster, *cluster.Group) string
	PrepareController func(context.Context, *cluster.Instance) error
	MakeRoom          func()
	BeforeDeleting    func(ctx context.Context, clusterID string)

	// BeforePass, unless it is nil, is called before each pass of each loop. A simulation orders the loops with it.
	BeforePass func(ctx context.Context, loopName string)
	// Problems is told what stops a cluster. A deleted cluster's are cleared, whoever raised them.
	Problems *problem.Board
	Log      *slog.Logger
}

// Manager runs the loops of every cluster.
type Manager struct {
	options     Options
	started     time.Time
	connections *instances.Connections

	mu sync.Mutex
	// clusters has the loops of each cluster by its id. Run has yet to start those in unstarted, and added tells it so.
	clusters  map[string]*clusterLoops
	unstarted []*clusterLoops
	added     loop.Signal
}

// NewManager returns a Manager, which does nothing before Run.
func NewManager(options Options) *Manager {
	m := &Manager{options: options, started: time.Now(), clusters: map[string]*clusterLoops{}, added: loop.NewSignal()}
	m.connections = &instances.Connections{
		Clusters: options.Clusters, Site: options.Site, BootLogs: options.BootLogs, Agent: m.agent,
		ChangedTags: options.Clusters.ChangedInstanceTags, ServerStarted: m.started, Log: options.Log,
		Wake: func(clusterID string) { m.loopsOf(clusterID).bootEnded.Send() },
	}
	return m
}

func (m *Manager) agent(instanceID string) instances.Agent { return m.options.Machine(instanceID) }

// Run adopts what an earlier server left, and runs the loops until the context ends. It leaves every instance running.
func (m *Manager) Run(ctx context.Context) error {
	clusters, err := m.options.Clusters.AllClusters(ctx)
	if err != nil {
		return err
	}
	for _, c := range clusters {
		m.Wake(c.ID)
	}
	var running sync.WaitGroup
	defer running.Wait()
	m.startChores(ctx, &running)
	for _, p := range m.options.Providers {
		running.Go(func() { m.passOnChanges(ctx, p) })
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-m.added:
		}
		for _, c := range m.takeUnstarted() {
			running.Go(func() {
				c.run(ctx)
				m.forget(c.id)
			})
		}
	}
}

// Wake has all of a cluster's loops make a pass soon, and starts them if it has none. It never blocks.
func (m *Manager) Wake(clusterID string) { m.loopsOf(clusterID).wakeAll() }

// TagsChanged has an instance's metadata show its stored tags soon. It never blocks.
func (m *Manager) TagsChanged(instanceID string) { m.connections.TagsChanged(instanceID) }

func (m *Manager) loopsOf(clusterID string) *clusterLoops {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.clusters[clusterID] == nil {
		m.clusters[clusterID] = m.newClusterLoops(clusterID)
		m.unstarted = append(m.unstarted, m.clusters[clusterID])
		m.added.Send()
	}
	return m.clusters[clusterID]
}

func (m *Manager) takeUnstarted() []*clusterLoops {
	m.mu.Lock()
	defer m.mu.Unlock()
	unstarted := m.unstarted
	m.unstarted = nil
	return unstarted
}

func (m *Manager) forget(clusterID string) {
	m.options.Problems.ClearCluster(clusterID)
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.clusters, clusterID)
}

// passOnChanges gives a provider's hints to the instances loops, which wake the others if there is news.
func (m *Manager) passOnChanges(ctx context.Context, p provider.Provider) {
	for {
		select {
		case <-ctx.Done():
			return
		case changed := <-p.Changes():
			m.mu.Lock()
			for id, c := range m.clusters {
				if changed == id || changed == provider.AllClusters {
					c.instances.Refresh()
				}
			}
			m.mu.Unlock()
		}
	}
}

// Attend looks after an agent for as long as the context lasts, which is the life of one of its connections.
func (m *Manager) Attend(ctx context.Context, instance *cluster.Instance) {
	m.connections.Attend(ctx, instance)
}

// Settling reports whether an instance that an earlier server launched has yet to be given this one's accounts.
func (m *Manager) Settling(ctx context.Context) bool { return m.connections.Settling(ctx) }

// Directory returns the names that an instance's agent resolves, if its provider leaves that to agents.
func (m *Manager) Directory(ctx context.Context, instanceID string, address netip.Addr) (provider.Directory, error) {
	return m.options.Providers.Directory(ctx, instanceID, address)
}

// Crash ends an instance behind the backs of the store and of Slurm. The loops are woken, as by any exit, and must find out why.
func (m *Manager) Crash(ctx context.Context, c *cluster.Cluster, instanceID string) error {
	record, err := m.options.Clusters.Instance(ctx, instanceID)
	if err != nil {
		return err
	}
	if record == nil {
		return fault.NotFound(fault.Resource{Type: "Node", ID: instanceID}, "the instance %s has no record", instanceID)
	}
	m.loopsOf(c.ID).scaler.ExpectDeath(instanceID)
	defer m.Wake(c.ID)
	return m.options.Providers.Crash(ctx, c, record)
}

// ReadStateVolume launches an instance in a cluster with another's state volume, calls read once that answers, and ends it.
func (m *Manager) ReadStateVolume(ctx context.Context, in *cluster.Snapshot, volume string, read func(instanceID string) error) error {
	probe := func(ctx context.Context, instanceID string) error {
		_, err := slurm.HasDatabase(ctx, m.options.Machine(instanceID))
		return err
	}
	return m.loopsOf(in.Cluster.ID).instances.ReadVolume(ctx, in.Cluster, instances.VolumeRead{Volume: volume, Probe: probe, Read: read})
}
