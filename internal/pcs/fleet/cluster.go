package fleet

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/panics"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/control"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/pcs/scaler"
)

// clusterLoops is the loops of one cluster.
type clusterLoops struct {
	id        string
	instances *instances.Loop
	scaler    *scaler.Loop
	loops     []supervised
	// wakeAll is for news from outside: a request to the API, or one of Slurm's hooks.
	wakeAll func()
	// bootEnded is for the end of a node's boot or shutdown, of which there may be hundreds in a second.
	bootEnded  *loop.Batcher
	failures   *failureReport
	beforePass func(ctx context.Context, loopName string)
	log        *slog.Logger
}

// supervised is a loop as its supervisor sees it.
type supervised struct {
	name string
	pass func(context.Context) (wait time.Duration, err error)
	// wake is nil for a loop that goes by the clock alone.
	wake loop.Signal
}

// bootWindow is how long the ends of boots gather. A pass reads all of Slurm's nodes, and competes with those that still boot.
const bootWindow = 250 * time.Millisecond

func (m *Manager) newClusterLoops(clusterID string) *clusterLoops {
	o, log := m.options, m.options.Log.With("cluster", clusterID)
	wakeInstances, wakeScaler, wakeControl := loop.NewSignal(), loop.NewSignal(), loop.NewSignal()
	configLock := loop.NewConfigLock()

	instancesLoop := instances.New(instances.Options{
		ClusterID: clusterID, Clusters: o.Clusters, Providers: o.Providers, Agent: m.agent, ServerStarted: m.started,
		Specs:    instances.SpecOptions{AgentCommand: o.AgentCommand, Site: o.Site, Scripts: o.Scripts, SharedMounts: o.SharedMounts},
		Problems: o.Problems, Log: log,
		Wake: wakeInstances.Send,
		WakeOthers: func() {
			wakeScaler.Send()
			wakeControl.Send()
		},
	})
	var scalerLoop *scaler.Loop
	controlLoop := control.New(control.Options{
		ClusterID: clusterID, Clusters: o.Clusters, Instances: instancesLoop, ConfigLock: configLock, ServerStarted: m.started,
		DrainForUpdate: func(ctx context.Context, controllerID string, snapshot *cluster.Snapshot, g *cluster.Group) error {
			return scalerLoop.DrainForUpdate(ctx, controllerID, snapshot, g)
		},
		Slurm: func(id string) control.Slurm { return o.Scheduler(id) }, Machine: o.Machine, Site: o.Site, BootLogs: o.BootLogs,
		PrepareController: o.PrepareController, MakeRoom: o.MakeRoom, BeforeDeleting: o.BeforeDeleting,
		Wake: wakeControl.Send, WakeInstances: wakeInstances.Send, WakeScaler: wakeScaler.Send, Problems: o.Problems, Log: log,
	})
	scalerLoop = scaler.New(scaler.Options{
		ClusterID: clusterID, Clusters: o.Clusters, Instances: instancesLoop, Control: controlLoop, ConfigLock: configLock,
		Slurm: func(id string) scaler.Slurm { return o.Scheduler(id) }, Machine: o.Machine, LaunchBar: o.LaunchBar,
		Wake: wakeScaler.Send, WakeInstances: wakeInstances.Send, WakeControl: wakeControl.Send,
		Problems: o.Problems, Log: log,
	})
	finder := scalerLoop.LostRunFinder()
	wakeAll := func() {
		wakeScaler.Send()
		wakeControl.Send()
		instancesLoop.Refresh()
	}

	return &clusterLoops{
		id: clusterID, instances: instancesLoop, scaler: scalerLoop, beforePass: o.BeforePass, log: log,
		loops: []supervised{
			{"instances", instancesLoop.Pass, wakeInstances},
			{"scaler", scalerLoop.Pass, wakeScaler},
			{"control", controlLoop.Pass, wakeControl},
			// These two only watch. They run apart because they wait for agents that may not answer.
			{"lost runs", finder.Pass, finder.Signal()},
			{"health", controlLoop.HealthWatch().Pass, nil},
		},
		wakeAll: wakeAll, bootEnded: loop.NewBatcher(bootWindow, wakeAll),
		failures: &failureReport{
			clusterID: clusterID, clusters: o.Clusters, hasController: controlLoop.HasController, board: o.Problems, log: log,
		},
	}
}

// run returns when the cluster has been deleted or the context ends, and nothing of its loops runs any more.
func (c *clusterLoops) run(ctx context.Context) {
	// What the loops write on a full disk is the end of instances, which makes room.
	ctx, stop := context.WithCancel(store.Urgent(ctx))
	defer stop()
	var running sync.WaitGroup
	for _, one := range c.loops {
		running.Go(func() {
			defer stop()
			c.supervise(ctx, one)
		})
	}
	running.Wait()
	c.instances.Wait()
}

// afterFailure spaces the passes of a loop that keeps failing.
var afterFailure = retry.Backoff{First: 100 * time.Millisecond, Longest: 10 * time.Second}

// supervise makes a loop's passes until the cluster has been deleted or the context ends.
// A pass that fails or panics is reported and tried again, and the other loops go on meanwhile.
func (c *clusterLoops) supervise(ctx context.Context, l supervised) {
	failures := 0
	for {
		if c.beforePass != nil {
			c.beforePass(ctx, l.name)
		}
		select { // This pass covers any signal that came before it.
		case <-l.wake:
		default:
		}
		began := time.Now()
		var wait time.Duration
		err := panics.Catch(func() (err error) {
			wait, err = l.pass(ctx)
			return err
		})
		if ctx.Err() != nil || errors.Is(err, loop.ErrClusterGone) {
			return
		}
		c.failures.note(ctx, l.name, began, err)

		if err == nil {
			failures = 0
		} else {
			failures++
			// A pass that failed only in part may know of something to do sooner.
			if retryIn := afterFailure.After(failures); wait == loop.Again || retryIn < wait {
				wait = retryIn
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		case <-time.After(wait):
		}
	}
}
