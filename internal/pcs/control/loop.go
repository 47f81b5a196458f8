// Package control keeps a cluster's controller and login instance up, carries
// out its operations (creations, updates and deletions) and rotates its key.
//
// It stores which instances it needs, and package instances launches them. Whatever changes Slurm's
// configuration or keys it does with the loop.ConfigLock held, so that no pass of the scaler sees half a change.
//
// What it keeps between passes only saves work, so the server may be killed at any moment.
package control

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/hostusers"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Slurm is what the control loop asks of a cluster's Slurm. *slurm.Controller implements it.
type Slurm interface {
	Try(ctx context.Context, candidate, current slurm.Config, key []byte) error
	Apply(ctx context.Context, config slurm.Config, key []byte) error
	Notices() []slurm.Notice

	Jobs(ctx context.Context) ([]slurm.Job, error)
	CancelJobs(ctx context.Context, jobs []slurm.JobRef) error
	SendBack(ctx context.Context, unbegun []slurm.Job) error
	CloseQueue(ctx context.Context, name string) error
	RemoveFromPartitions(ctx context.Context, group string) error
}

// Instances is what the control loop needs of the instances loop. *instances.Loop implements it.
type Instances interface {
	View() *instances.View
	WhileAlive(ctx context.Context, instanceID string) (_ context.Context, stop func())
	CanPublish(c *cluster.Cluster) bool
	PublishLogin(ctx context.Context, c *cluster.Cluster, listen string, port uint16) error
	LacksShare(ctx context.Context, c *cluster.Cluster, record *cluster.Instance, fileSystemID string) (bool, error)
	Dismantle(ctx context.Context, c *cluster.Cluster, keepState bool) error
}

// Options configures a Loop.
type Options struct {
	ClusterID  string
	Clusters   *cluster.Service
	Instances  Instances
	ConfigLock loop.ConfigLock
	// DrainForUpdate is the scaler's.
	DrainForUpdate func(ctx context.Context, controllerID string, snapshot *cluster.Snapshot, g *cluster.Group) error
	// Slurm returns the Slurm on a controller's instance, and Machine a handle on any instance.
	Slurm   func(instanceID string) Slurm
	Machine func(instanceID string) slurm.Machine
	// Site has the published ports.
	Site     *hostusers.Site
	BootLogs bootlog.Store

	// PrepareController, unless it is nil, is given each controller's instance before its Slurm is first asked anything.
	PrepareController func(context.Context, *cluster.Instance) error
	// MakeRoom, unless it is nil, frees a little of the server's disk while that is full.
	MakeRoom func()
	// BeforeDeleting, unless it is nil, is the last chance to ask a cluster's controller anything.
	BeforeDeleting func(ctx context.Context, clusterID string)

	// ServerStarted tells a controller of an earlier server from this one's.
	ServerStarted time.Time
	// Each of these asks for a pass of a loop, and must not block. Wake is for this one.
	Wake, WakeInstances, WakeScaler func()
	Problems                        *problem.Board
	Log                             *slog.Logger
}

// Loop controls one cluster. Pass is for one goroutine; the other methods are for any.
type Loop struct {
	options Options

	// offered is the id of the controller whose Slurm the scaler may use, or nil.
	offered atomic.Pointer[string]
	// watched is the controller that the HealthWatch is to watch, or nil.
	watched atomic.Pointer[watchedController]
	// outdated is the id of a controller that is to be replaced for its agent's age, or nil.
	outdated atomic.Pointer[string]

	// The rest belongs to the goroutine that calls Pass.

	controllerKeeper, loginKeeper keeper
	controller                    controller
	login                         login
	failing                       failingOperation
}

// New returns a Loop, which does nothing until Pass is called.
func New(options Options) *Loop {
	return &Loop{
		options:          options,
		controllerKeeper: keeper{role: link.Controller, hostname: slurm.ControllerHost},
		loginKeeper:      keeper{role: link.Login, hostname: instances.LoginHost},
		login:            login{predicted: map[string]prediction{}},
	}
}

// pass is the loop together with what one pass has read.
type pass struct {
	*Loop
	*cluster.Snapshot
	view *instances.View
	// wait is how soon the next pass has something to do.
	wait time.Duration
}

func (p *pass) lookAgain(after time.Duration) { p.wait = min(p.wait, max(after, 0)) }

// errWaiting is no failure. A step waits for the instances loop, which wakes this one when it has news.
var errWaiting = errors.New("waiting for a provider")

// Pass takes the next step towards what is stored, and returns how long to wait for the next pass if nothing happens.
func (l *Loop) Pass(ctx context.Context) (wait time.Duration, err error) {
	p := &pass{Loop: l, wait: loop.AtRest}
	if err := p.read(ctx); err != nil {
		return 0, err
	}
	p.chooseWatched()
	if !l.HasController() { // Otherwise the HealthWatch does this.
		l.options.makeRoomIfFull()
	}

	switch p.Cluster.Status {
	case cluster.Deleting:
		l.offered.Store(nil)
		err = p.deleteCluster(ctx)
		err = p.failIfStuck(ctx, &p.Cluster.Resource, err)
	case cluster.CreateFailed, cluster.DeleteFailed:
		l.offered.Store(nil)
		_, err = p.end(ctx, p.Instances, cluster.BootstrapFailed, "the cluster failed")
	default:
		err = p.serve(ctx)
	}
	return p.wait, err
}

// read takes the view and then the store, which is never behind it.
func (p *pass) read(ctx context.Context) error {
	p.view = p.options.Instances.View()
	snapshot, err := p.options.Clusters.Snapshot(ctx, p.options.ClusterID)
	if err != nil {
		return err
	}
	if snapshot == nil {
		return loop.ErrClusterGone
	}
	p.Snapshot = snapshot
	return nil
}

// withConfigLock calls work between two of the scaler's passes, with the store read anew.
func (p *pass) withConfigLock(ctx context.Context, work func() error) error {
	asked := time.Now()
	return p.options.ConfigLock.Do(ctx, func() error {
		p.failing.since = p.failing.since.Add(time.Since(asked)) // The scaler's time is not held against an operation.
		if err := p.read(ctx); err != nil {
			return err
		}
		return work()
	})
}

// serve looks after a cluster that is in use, or is being created.
func (p *pass) serve(ctx context.Context) error {
	record, err := p.keep(ctx, &p.controllerKeeper)
	if record == nil {
		return p.serveWithoutSlurm(ctx, err)
	}
	alive, stop := p.options.Instances.WhileAlive(ctx, record.ID)
	defer stop()
	err = p.serveWithController(alive, record)
	if errors.Is(context.Cause(alive), instances.ErrEnded) { // Whatever failed, the next pass sees to a new controller.
		p.lookAgain(loop.Again)
		return nil
	}
	return err
}

// serveWithoutSlurm is for a cluster with no controller to ask. Cause is errWaiting, or why there is none.
func (p *pass) serveWithoutSlurm(ctx context.Context, cause error) error {
	p.offered.Store(nil)
	// To wait for a controller's boot is no failure of an operation, however long it takes.
	// If the last one failed, though, the cluster has been without one since.
	failure := p.controllerKeeper.failure
	if !errors.Is(cause, errWaiting) {
		failure = p.failIfStuck(ctx, p.NextChange(), cause)
	}
	if failure == nil {
		p.failing = failingOperation{}
		return nil
	}
	// A broken cluster is the one most in need of deleting.
	_, err := p.deleteChildren(ctx, failure)
	return errors.Join(failure, err)
}

func (p *pass) serveWithController(ctx context.Context, record *cluster.Instance) error {
	changed, err := p.adoptController(ctx, record)
	if err != nil {
		return p.serveWithoutSlurm(ctx, err)
	}
	if changed {
		p.lookAgain(loop.Again)
		return nil
	}

	// This comes first, as an agent that is too old may be why operations fail.
	replaced, replaceErr := p.replaceControllerIfOutdated(ctx)
	if replaced {
		p.lookAgain(loop.Again)
		return nil
	}

	tried := p.NextChange()
	changed, err = p.operate(ctx)
	if errors.Is(err, errWaiting) {
		p.failing = failingOperation{}
		return replaceErr
	}
	if err != nil && p.options.diskIsFull() {
		// Slurm cannot be given a configuration until there is room, and to end nodes may be what makes it.
		p.offerController()
	}
	err = p.failIfStuck(ctx, tried, err)
	if changed || err != nil {
		p.lookAgain(loop.Again)
		return errors.Join(replaceErr, err)
	}
	// No operation needs the login instance, so its failures are not held against any.
	return errors.Join(replaceErr, p.keepLogin(ctx))
}

// end stores that those of some instances which are not yet ending are to end. It reports whether there were any.
func (p *pass) end(ctx context.Context, records []*cluster.Instance, reason cluster.Reason, detail string) (ended bool, err error) {
	var ends []cluster.Progress
	for _, record := range records {
		if record.State.Before(cluster.Terminating) {
			ends = append(ends, instances.Ending(record.ID, reason, detail))
		}
	}
	if len(ends) == 0 {
		return false, nil
	}
	defer p.options.WakeInstances()
	return true, p.options.Clusters.Record(ctx, ends...)
}

// isAlive reports whether an instance has been launched, and is neither ending nor known to be dead.
func (p *pass) isAlive(record *cluster.Instance) bool {
	return record != nil && record.State != cluster.Pending && record.State.Before(cluster.Terminating) && p.view.Of(record).Death == ""
}

// instanceOfRole returns the cluster's controller or its built-in login instance, or nil.
func (p *pass) instanceOfRole(role link.Role) *cluster.Instance {
	for _, record := range p.Instances {
		if record.Role == role {
			return record
		}
	}
	return nil
}
