package scaler

import (
	"cmp"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// World is all that the planner knows of one cluster.
type World struct {
	Now    time.Time
	Groups []Group
	// Instances are the compute instances not yet terminated, by node name.
	Instances map[string]Instance
	// Orphans has the node names that instances without a record still hold.
	Orphans map[string]instances.Orphan
	// Nodes is Slurm's view, by node name.
	Nodes map[string]slurm.Node
	// Jobs may be many, so they are read only for a plan that needs them.
	Jobs      []slurm.Job
	JobsKnown bool
	// LostRuns are the jobs that have just been requeued because their nodes did not run them; see LostRunFinder.
	LostRuns []slurm.JobRef
	// SlurmctldStartedAt is its last start, which ended all that it was trying to do.
	SlurmctldStartedAt time.Time
	// KillWait is how long Slurm gives a job between SIGTERM and SIGKILL.
	KillWait time.Duration
}

// Group is the intent for a node group.
type Group struct {
	Name     string
	Min, Max int
	// Nodes is how many Slurm knows of; those past Max are surplus.
	Nodes int
	// ProviderAway is true while nothing is known of the group's instances.
	ProviderAway bool
	// OnTrial is true while the group has new settings that may yet be rolled back.
	OnTrial bool
	// Paused is why the group may launch nothing now, or "".
	Paused string
	// Shortage is why there is room for no more than Fits instances now, or "".
	Shortage string
	Fits     int
	// RanOutAt is the size at which the group lately ran out of room, or nil. It outlasts the Shortage.
	RanOutAt *int
	// RetryAt ends the short wait after a failed boot, through which jobs keep their nodes.
	RetryAt time.Time
}

// Instance is an instance's record, with what the provider says of it.
type Instance struct {
	ID    string
	State cluster.InstanceState
	// Outdated is true if the group would no longer launch it as it is.
	Outdated bool
	// Unwanted is why the provider would have it go once it is idle, or "".
	Unwanted   string
	LaunchedAt time.Time
	// JoinedAt is zero until it has been stored as running.
	JoinedAt time.Time
	// EndingAt is when a terminating instance began to end. ShuttingDown is true while it is left to run its shutdown script.
	EndingAt     time.Time
	ShuttingDown bool
	// Stuck is true once its termination has taken so long that it may never end.
	Stuck bool
	// Dead says what became of an instance that will never run again, or is "". DiedAt is the earliest that it was known to be dead or ending.
	Dead   string
	DiedAt time.Time
	// Crashed is true of a dead instance whose first process ended, other than by `muster inject`.
	Crashed bool
	// InterruptAt is zero unless the instance is to be taken away. Warned is true once its jobs have been told.
	InterruptAt time.Time
	Warned      bool
	// HasForgottenRun is true while it may have a run that slurmctld has forgotten; see slurm.Recovery.
	HasForgottenRun bool
	// OutlivedSlurmctld is true of an instance that was launched before slurmctld's last start, until it has been told to rejoin.
	OutlivedSlurmctld bool
}

// worldOf puts together what the store, the providers and Slurm say. Update, unless
// it is nil, is a group to be described as it will be once its update is done.
func (p *pass) worldOf(nodes map[string]slurm.Node, update *cluster.Group) World {
	world := World{
		Now: time.Now(), Nodes: nodes, Instances: make(map[string]Instance, len(p.Instances)),
		Orphans: p.view.Orphans, SlurmctldStartedAt: p.slurmctldStartedAt,
		KillWait: p.SlurmConfig(p.options.Clusters.HostOf(p.Cluster).Slurm, nil).Settings.KillWait(),
	}
	standards := map[string]*cluster.Standard{} // by group id
	for _, g := range p.Groups {
		if g.Applied == nil || g.Status == cluster.Deleting { // The control loop creates and deletes groups.
			continue
		}
		away := !p.view.Provider(p.ProviderOfGroup(g)).Readable
		if g == update {
			g, away = asUpdated(g), false // Which nodes an update retires depends on the store alone.
		}
		spec, limits := g.Applied, g.LaunchLimits(world.Now)
		standards[g.ID] = g.Standard()
		world.Groups = append(world.Groups, Group{
			Name: g.Name, Min: spec.Scaling.Min, Max: spec.Scaling.Max, Nodes: g.Nodes, ProviderAway: away, OnTrial: g.OnTrial(),
			Paused: limits.Paused, Shortage: limits.Shortage, Fits: limits.Fits, RetryAt: limits.RetryAt,
			RanOutAt: g.LastShortage(world.Now),
		})
	}
	for _, i := range p.Instances {
		standard := standards[i.Compute.GroupID]
		if i.Role != link.Compute || standard == nil {
			continue
		}
		status := p.view.Of(i)
		world.Instances[i.Hostname] = Instance{
			ID: i.ID, State: i.State, LaunchedAt: i.LaunchedAt, EndingAt: i.EndingAt, ShuttingDown: i.Shutdown != nil,
			Outdated: standard.Outdated(i), Unwanted: status.Retirement.Reason, Dead: status.Death, Stuck: status.Stuck,
			InterruptAt: status.InterruptAt, Warned: p.warned[i.ID], HasForgottenRun: !p.askedAboutRunAt[i.Hostname].IsZero(),
			OutlivedSlurmctld: i.LaunchedAt.Before(p.slurmctldStartedAt) && !p.rejoined[i.ID], DiedAt: cmp.Or(i.DiedAt, i.EndingAt, world.Now),
			JoinedAt: i.JoinedAt, Crashed: status.Exited && !p.deathWasExpected(i.ID),
		}
	}
	return world
}

// asUpdated returns a copy of a group, with the settings that it has been asked to take in force.
func asUpdated(g *cluster.Group) *cluster.Group {
	updated := *g
	updated.Applied = &g.Spec
	return &updated
}
