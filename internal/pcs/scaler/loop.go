// Package scaler gives Slurm the nodes that it asks for, and takes away those that it is done with.
//
// Each pass reads the store, the instances loop's view and Slurm, and hands them to MakePlan,
// which is pure and holds all the rules. It then stores which instances are to be launched or
// ended, and tells Slurm the rest. It calls no provider: package instances acts on what is stored.
//
// What it keeps between passes only saves time, so the server may be killed at any moment.
// A job that keeps killing its node then has a few more tries before it is held.
package scaler

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Instances is what the scaler needs of the instances loop. *instances.Loop implements it.
type Instances interface {
	View() *instances.View
	WhileAlive(ctx context.Context, instanceID string) (_ context.Context, stop func())
	Guard(busyIDs []string) (guards bool)
}

// Control is what the scaler needs of the control loop. *control.Loop implements it.
type Control interface {
	// Controller returns the instance whose Slurm may be asked, if there is one.
	Controller() (instanceID string, isUp bool)
	// ReplaceOutdatedController is told that the controller's agent is too old. It reports whether it will replace the instance.
	ReplaceOutdatedController(*cluster.Snapshot) bool
}

// Options configures a Loop.
type Options struct {
	ClusterID  string
	Clusters   *cluster.Service
	Instances  Instances
	Control    Control
	ConfigLock loop.ConfigLock
	// Slurm returns the Slurm on a controller's instance, and Machine a handle on any instance.
	Slurm   func(instanceID string) Slurm
	Machine func(instanceID string) slurm.Machine
	// LaunchBar tells of what only the server knows, such as a full disk. Each pass stores
	// its answer among the group's holds, from which alone the planner learns of it. It must be quick.
	LaunchBar func(*cluster.Cluster, *cluster.Group) string
	// Each of these asks for a pass of a loop, and must not block. Wake is for this one.
	Wake, WakeInstances, WakeControl func()
	Problems                         *problem.Board
	Log                              *slog.Logger
}

// Loop scales one cluster.
type Loop struct {
	options Options
	// runningNodes has the instances that have joined, by node name, for the LostRunFinder.
	runningNodes atomic.Pointer[map[string]string]
	// quiet wakes the LostRunFinder after a pass that had nothing to do.
	quiet loop.Signal
	// expectedDeaths has the ids that ExpectDeath was given, until their instances have gone.
	expectedDeaths sync.Map

	// The ConfigLock guards the rest.

	// warned has the id of each interrupted instance whose jobs have been signalled.
	warned   map[string]bool
	restarts map[slurm.JobRef]restart
	suspects suspects
	// lostRuns is what the LostRunFinder has requeued since the last plan that was carried out.
	lostRuns []slurm.JobRef
	// slurmctldStartedAt is its last start, and rejoined has the id of each instance that has been told to rejoin since.
	slurmctldStartedAt time.Time
	rejoined           map[string]bool
	// askedAboutRunAt has when each node was first asked about a run that it has yet to account for.
	askedAboutRunAt map[string]time.Time
	// lastFailedLaunch is the time of the last that has been logged.
	lastFailedLaunch time.Time
	// awaitedGroups has the name of each held-back group for which a job waits.
	awaitedGroups map[string]bool
	// jobsHaveNoNotes is true once it is known that no job has a note of Muster's.
	jobsHaveNoNotes bool
	jobsNotedAt     time.Time
	// holdsJobs is true while a job may have the note of a hold, which is to go when the job is released.
	holdsJobs bool
}

// New returns a Loop, which does nothing until Pass is called.
func New(options Options) *Loop {
	return &Loop{
		options: options, quiet: loop.NewSignal(),
		warned: map[string]bool{}, rejoined: map[string]bool{}, restarts: map[slurm.JobRef]restart{}, suspects: suspects{},
	}
}

// The scaler's own waits between passes, besides those of package loop.
const (
	// afterActing is not zero, so that a change which Slurm accepts and does not make cannot spin the loop.
	afterActing = 50 * time.Millisecond
	// lookWhileGuarding bounds how long a node is busy but unguarded. A job that starts on warm nodes wakes nothing.
	lookWhileGuarding = 5 * time.Second
)

// pass is the loop together with what one pass has read.
type pass struct {
	*Loop
	*cluster.Snapshot
	view         *instances.View
	controllerID string
	slurm        Slurm
}

// newPass takes the view. The caller adds the store's snapshot afterwards, so that this is never the older of the two.
func (l *Loop) newPass(controllerID string) *pass {
	return &pass{Loop: l, view: l.options.Instances.View(), controllerID: controllerID, slurm: l.options.Slurm(controllerID)}
}

// Pass observes, plans and acts once, and returns how long to wait for the next pass if nothing happens.
func (l *Loop) Pass(ctx context.Context) (wait time.Duration, err error) {
	controllerID, isUp := l.options.Control.Controller()
	if !isUp { // The control loop wakes this one when it is.
		return loop.AtRest, nil
	}
	ctx, stop := l.options.Instances.WhileAlive(ctx, controllerID)
	defer stop()

	err = l.options.ConfigLock.Do(ctx, func() error {
		p := l.newPass(controllerID)
		snapshot, err := l.options.Clusters.Snapshot(ctx, l.options.ClusterID)
		if err != nil {
			return err
		}
		if snapshot == nil {
			return loop.ErrClusterGone
		}
		p.Snapshot = snapshot
		wait, err = p.scale(ctx)
		return err
	})
	if errors.Is(context.Cause(ctx), instances.ErrEnded) { // The controller has died, which is for the control loop to mend.
		return loop.AtRest, nil
	}
	return wait, err
}

func (p *pass) scale(ctx context.Context) (wait time.Duration, err error) {
	p.noteInstances()
	mayScale, recoveryWait, err := p.helpRecovery(ctx)
	if !mayScale {
		return recoveryWait, err
	}
	conditions := cluster.LaunchConditions{Bar: p.options.LaunchBar, Awaited: p.awaitedGroups}
	if err := p.options.Clusters.UpdateHolds(ctx, p.Family, conditions); err != nil { // The groups in hand are up to date all the same.
		p.options.Log.Warn("cannot store why groups may not launch", "error", err)
	}
	p.logFailedLaunches()

	nodes, err := p.slurm.Nodes(ctx)
	if err != nil { // Unknown is not idle, so nothing is planned.
		return loop.WhileWaiting, err
	}
	// Once these are drained, the nodes that were read are out of date. But a drain that fails must not hold up the rest.
	mends := slurm.MendingDrains(nodes)
	drainErr := mends.Each(ctx, p.slurm.Drain)
	if len(mends) > 0 && drainErr == nil {
		return afterActing, nil
	}
	world, plan, err := p.plan(ctx, nodes)
	if err != nil {
		return loop.WhileWaiting, errors.Join(drainErr, err)
	}

	wait = min(plan.LookAgain, recoveryWait, p.guard(nodes))
	var actErr error
	if plan.Acts() {
		restarted, err := p.slurmctldHasRestarted(ctx)
		if err != nil {
			return loop.WhileChanging, errors.Join(drainErr, err)
		}
		if restarted {
			p.options.Log.Info("planning again, as slurmctld has restarted")
			return afterActing, drainErr
		}
		wait, actErr = afterActing, p.act(ctx, plan, world)
	}
	p.lostRuns = nil
	restartWait, restartErr := p.hastenRestarts(ctx)
	wait, err = min(wait, restartWait), errors.Join(actErr, restartErr)
	if err == nil && wait > afterActing { // These can take long, and launches come first.
		p.quiet.Send()
		err = p.noteWaitingJobs(ctx, world.Groups)
	}
	return wait, errors.Join(drainErr, err)
}

// plan reads the jobs only if the planner asks for them, as they may be many.
func (p *pass) plan(ctx context.Context, nodes map[string]slurm.Node) (World, Plan, error) {
	world := p.worldOf(nodes, nil)
	world.LostRuns = p.lostRuns
	plan := MakePlan(world)
	if plan.NeedsJobs {
		// New jobs are kept off the nodes that are to be reset before their jobs are read.
		// Otherwise a job could be given one between the reading and the reset, and die of it.
		if err := ifAny(ctx, sortedValues(plan.Reset), p.slurm.Fence); err != nil {
			return world, Plan{}, err
		}
		jobs, err := p.slurm.Jobs(ctx)
		if err != nil {
			return world, Plan{}, err
		}
		world.Jobs, world.JobsKnown = jobs, true
		plan = MakePlan(world)
	}
	return world, plan, nil
}

// logFailedLaunches tells of each hold that a failed launch has caused since the last pass.
func (p *pass) logFailedLaunches() {
	logged := p.lastFailedLaunch
	for _, g := range p.Groups {
		for _, hold := range g.Holds {
			if !hold.FailedAt.After(logged) {
				continue
			}
			p.options.Log.Warn("launches paused", "group", g.ID, "until", hold.Until, "reason", hold.Reason)
			if hold.FailedAt.After(p.lastFailedLaunch) {
				p.lastFailedLaunch = hold.FailedAt
			}
		}
	}
}

// noteInstances brings up to date what the loop keeps about instances.
func (p *pass) noteInstances() {
	running, live := map[string]string{}, make(map[string]bool, len(p.Instances))
	for _, i := range p.Instances {
		live[i.ID] = true
		if i.Role == link.Compute && i.State == cluster.Running {
			running[i.Hostname] = i.ID
		}
	}
	p.runningNodes.Store(&running)
	hasEnded := func(id string, _ bool) bool { return !live[id] }
	maps.DeleteFunc(p.warned, hasEnded)
	maps.DeleteFunc(p.rejoined, hasEnded)
	for id := range p.expectedDeaths.Range {
		if text, _ := id.(string); !live[text] {
			p.expectedDeaths.Delete(id)
		}
	}
}

// guard tells the providers that can spare them evictions which nodes have jobs, and returns when to do so again.
func (p *pass) guard(nodes map[string]slurm.Node) time.Duration {
	var busy []string
	hasNodes := false
	for _, i := range p.Instances {
		hasNodes = hasNodes || i.Role == link.Compute
		if i.Role == link.Compute && nodes[i.Hostname].Busy() {
			busy = append(busy, i.ID)
		}
	}
	guards := p.options.Instances.Guard(busy)
	if guards && hasNodes {
		return lookWhileGuarding
	}
	return loop.AtRest
}

// DrainForUpdate keeps new jobs off the nodes that an update of a group will replace or drop, so that this is
// so by the time that the update is reported done. It is for the control loop, which holds the ConfigLock.
func (l *Loop) DrainForUpdate(ctx context.Context, controllerID string, snapshot *cluster.Snapshot, g *cluster.Group) error {
	if !slices.ContainsFunc(snapshot.Instances, func(i *cluster.Instance) bool { return i.Compute.GroupID == g.ID }) {
		return nil
	}
	p := l.newPass(controllerID)
	p.Snapshot = snapshot
	nodes, err := p.slurm.Nodes(ctx)
	if err != nil {
		return err
	}
	return MakePlan(p.worldOf(nodes, g)).Drain.Each(ctx, p.slurm.Drain)
}
