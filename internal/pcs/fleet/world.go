package fleet

import (
	"cmp"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// World is all that the planner knows of one cluster.
type World struct {
	Now    time.Time
	Groups []Group
	// Instances are the compute instances not yet terminated, by node name.
	Instances map[string]Instance
	// Nodes is Slurm's view, by node name.
	Nodes map[string]slurm.Node
	// Observed is false if Slurm or the provider could not be read.
	Observed bool
	// Jobs may be many, so they are read only for a plan that needs them.
	Jobs      []slurm.Job
	JobsKnown bool
	// KillWait is how long Slurm gives a job between SIGTERM and SIGKILL.
	KillWait time.Duration
}

// Group is the intent for a node group.
type Group struct {
	Name     string
	Min, Max int
	// Nodes is how many Slurm knows of; those past Max are surplus.
	Nodes int
	// OnTrial is true while the group has new settings that may yet be rolled back.
	OnTrial bool
	// Paused is why the group may launch nothing now, or "".
	Paused string
	// Shortage is why there is room for no more than Fits instances now, or "".
	Shortage string
	Fits     int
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
	// Dead says what became of an instance that the provider does not have running, or is "".
	Dead string
	// Failure is why a launch failed after the provider had accepted it.
	Failure error
	// InterruptAt is zero unless the instance is to be taken away. Warned is true once its jobs have been told.
	InterruptAt time.Time
	Warned      bool
	// HasOrphan is true while it may have a run that slurmctld has forgotten; see slurm.Recovery.
	HasOrphan bool
}

func (r *reconciler) world(nodes map[string]slurm.Node, observed bool) World {
	world := World{Now: time.Now(), Instances: make(map[string]Instance, len(r.Instances)), Nodes: nodes, Observed: observed, KillWait: r.config(nil).Settings.KillWait()}
	world.Groups = r.groupsAt(world.Now)
	standards := map[string]*cluster.Standard{}
	for _, g := range r.Groups {
		if g.Applied != nil {
			standards[g.ID] = g.Standard()
		}
	}
	for _, i := range r.Instances {
		if standard := standards[i.Compute.GroupID]; i.Role == link.Compute && standard != nil {
			world.Instances[i.Hostname] = Instance{
				ID: i.ID, State: i.State, Outdated: standard.Outdated(i), Unwanted: r.retirement(i).Reason, LaunchedAt: i.LaunchedAt,
				Dead: r.nodeDeath(i), Failure: r.found[i.ID].Failure, InterruptAt: i.InterruptAt, Warned: r.notices[i.ID].warned,
				HasOrphan: !r.orphanedAt[i.Hostname].IsZero(),
			}
		}
	}
	return world
}

func (r *reconciler) groupsAt(now time.Time) (groups []Group) {
	for _, g := range r.Groups {
		if g.Applied != nil && g.Status != cluster.Deleting {
			groups = append(groups, r.groupAt(g, now))
		}
	}
	return groups
}

func (r *reconciler) groupAt(g *cluster.Group, now time.Time) Group {
	group := Group{Name: g.Name, Min: g.Applied.Scaling.Min, Max: g.Applied.Scaling.Max, Nodes: g.Nodes, OnTrial: g.OnTrial()}
	switch pause := r.pauses[g.ID]; {
	case pause == nil || !now.Before(pause.until):
	case pause.shortage && g.CapacityReturned(pause.since, now):
		delete(r.pauses, g.ID)
	case !pause.shortage:
		group.Paused = pause.reason
	default:
		group.Shortage, group.Fits = pause.reason, pause.fits
	}
	if known, short := r.knownShortages[g.ID]; short && (group.Shortage == "" || known.fits <= group.Fits) {
		group.Shortage, group.Fits = known.reason, known.fits
	}
	if breaker := g.Boots.Breaker; breaker.Paused() {
		group.Paused = breaker.Reason()
	} else {
		group.RetryAt = breaker.RetryAt()
	}
	if r.LaunchBar != nil {
		group.Paused = cmp.Or(r.LaunchBar(r.Cluster, g), group.Paused)
	}
	if held := r.launchesHeld.Load(); held != nil && held.After(group.RetryAt) {
		group.RetryAt = *held
	}
	return group
}
