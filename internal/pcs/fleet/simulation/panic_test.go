package simulation

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// bug panics at one place in the care of a second cluster, until it is mended.
type bug struct {
	place  string
	mended atomic.Bool
}

func (b *bug) reach(place string) {
	if place == b.place && !b.mended.Load() {
		panic("a bug in " + place)
	}
}

type buggySlurm struct {
	*fakeSlurm
	bug *bug
}

func (f buggySlurm) Nodes(ctx context.Context) (map[string]slurm.Node, error) {
	f.bug.reach("scaling")
	return f.fakeSlurm.Nodes(ctx)
}

func (f buggySlurm) Apply(ctx context.Context, config slurm.Config, key []byte) error {
	f.bug.reach("configuring")
	return f.fakeSlurm.Apply(ctx, config, key)
}

type buggyCloud struct {
	*cloud
	bug *bug
}

func (c buggyCloud) Launch(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	if spec.ClusterID != c.sim.clusterID {
		c.bug.reach("launching")
	}
	return c.cloud.Launch(ctx, spec)
}

// plant gives the bug, and a Slurm and agents of its own, to any cluster but the simulation's.
func (b *bug) plant(s *sim, o *fleet.Options) {
	isOurs := func(instanceID string) bool { return s.record(instanceID).ClusterID == s.clusterID }
	ourSlurm, ourAgent := o.Scheduler, o.Machine
	otherSlurm := buggySlurm{newFakeSlurm(&directWire{}), b}
	o.Providers[fast] = buggyCloud{s.clouds[fast], b}
	o.Scheduler = func(id string) fleet.Scheduler {
		if isOurs(id) {
			return ourSlurm(id)
		}
		return otherSlurm
	}
	o.Machine = func(id string) fleet.Machine {
		if isOurs(id) {
			return ourAgent(id)
		}
		return idleAgent{}
	}
}

func TestPanicIsShownAndStopsNoOtherCluster(t *testing.T) {
	for _, place := range []string{"launching", "configuring", "scaling"} {
		t.Run(place, func(t *testing.T) {
			simulate(t, oneGroup, func(s *sim) {
				b := &bug{place: place}
				s.restartWith(func(o *fleet.Options) { b.plant(s, o) })
				other := s.createCluster("other", "SMALL")
				s.until("the panic to be shown", func() bool { return s.problems.Has(other.ID, "InternalError") })
				if !s.reports("a bug in "+place) || len(problem.Stopping(s.problems.All())) == 0 || !s.hasLogged("panic_test.go") {
					s.fail("want a critical problem that names the panic, and its stack in the log")
				}

				if took := s.timeJob(); took > promptly {
					s.fail("a job of the sound cluster began after %s", took)
				}
				if len(problem.Affecting(s.clusterID, s.problems.All())) > 0 {
					s.fail("the sound cluster has a problem")
				}

				b.mended.Store(true)
				s.until("the problem to go", func() bool { return !s.problems.Has(other.ID, "InternalError") })
			})
		})
	}
}
