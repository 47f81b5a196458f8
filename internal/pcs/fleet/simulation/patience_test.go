package simulation

import (
	"context"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/slurm"
)

func TestADeletionThatWaitsDoesNotFailOfAnotherOperationsError(t *testing.T) {
	simulate(t, layout{fast, slow, fast}, func(s *sim) {
		s.update("one", 1, 1, 1)
		s.until("a node", func() bool { return s.nodes["one-1"] != nil && s.nodes["one-1"].runs() })
		check(s.clusters.DeleteQueue(s.ctx, call, child("batch")))
		s.awaitOperations()
		check(s.clusters.DeleteGroup(s.ctx, call, child("one")))
		s.stepFor(5 * time.Second)

		s.slurm.reject = errDown
		s.update("two", 0, 2, 1)
		s.stepFor(slowTermination / 2)
		if one, two := s.group("one").Status, s.group("two").Status; one != cluster.Deleting || two != cluster.UpdateFailed {
			s.fail("the deleted group is %s, and the updated one %s", one, two)
		}
	})
}

func TestBriefFailuresDuringAControllersBootDoNotAddUp(t *testing.T) {
	simulate(t, layout{slow, fast, ""}, func(s *sim) {
		old := s.services[slurm.ControllerHost]
		s.crash(old)
		s.until("another controller", func() bool {
			next := s.services[slurm.ControllerHost]
			return next != nil && next.id != old.id
		})
		s.updateCluster()
		for range 2 {
			s.setProviderFaults(memory.Faults{List: errDown})
			s.wake(s.clusterID)
			s.stepFor(time.Second)
			s.setProviderFaults(memory.Faults{})
			s.stepFor(30 * time.Second)
		}
		s.awaitOperations()
		if c := s.snapshot().Cluster; c.Status != cluster.Active {
			s.fail("the cluster is %s: %v", c.Status, c.Errors)
		}
	})
}

// undrainable is a Slurm that refuses every drain.
type undrainable struct{ fleet.Scheduler }

func (undrainable) Drain(context.Context, []string, string) error { return errDown }

func TestADownThatCannotBeKeptHoldsUpNoLaunch(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.update("one", 1, 3, 1)
		s.until("a node", func() bool { return s.slurm.nodes["one-1"].Power == slurm.On })
		s.restartWith(func(o *fleet.Options) { o.Scheduler = func(string) fleet.Scheduler { return undrainable{s.slurm} } })
		node := s.slurm.nodes["one-1"]
		node.Down, node.Reason = true, "repair"
		s.slurm.nodes["one-1"] = node

		job := s.submit(fakeJob{size: 1, work: time.Minute})
		s.until("the job to begin", func() bool { return job.Runs() })
	})
}
