package simulation

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/protocol/link"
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

func TestAGroupsDeletionFailsOfAnInstanceThatWillNotEndAndCanBeRepeated(t *testing.T) {
	simulate(t, oneGroup, func(s *sim) {
		s.update("one", 1, 1, 1)
		s.until("a node", func() bool { return s.nodes["one-1"].runs() })
		stuck := s.nodes["one-1"]
		s.setStuck(stuck, true)
		s.deleteQueueAndGroups()
		if g := s.group("one"); g.Status != cluster.DeleteFailed || !strings.Contains(g.Errors[0].Message, stuck.id) {
			s.fail("the group is %s: %v", g.Status, g.Errors)
		}

		s.setStuck(stuck, false)
		s.until("the instance to go", func() bool { return s.record(stuck.id).State == cluster.Terminated })
		check(s.clusters.DeleteGroup(s.ctx, call, child("one")))
		s.awaitOperations()
		if left := s.snapshot().Groups; len(left) > 0 {
			s.fail("the group is still %s", left[0].Status)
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

// hungMounts is an agent on which a mount never ends.
type hungMounts struct {
	fleet.Machine
	asked *atomic.Bool
}

func (a hungMounts) Do(ctx context.Context, request link.Request, output io.Writer) error {
	if request.Mirror == nil || len(*request.Mirror) == 0 {
		return a.Machine.Do(ctx, request, output)
	}
	a.asked.Store(true)
	<-ctx.Done()
	return ctx.Err()
}

func TestAMountThatHangsOnTheLoginInstanceHoldsUpNoLaunch(t *testing.T) {
	simulate(t, allFast, func(s *sim) {
		var asked atomic.Bool
		s.restartWith(func(o *fleet.Options) {
			sound := o.Machine
			o.Machine = func(id string) fleet.Machine { return hungMounts{sound(id), &asked} }
		})
		s.settle()
		mount := link.Script{
			Name: "data", Location: "s3://aws-pcs-repo-us-east-1/aws-pcs-node-lifecycle-scripts/mount-efs-v1.0.0.sh",
			Arguments: []string{"--file-system-id", "fs-1", "--mount-point", "/data"},
		}
		must(s.clusters.UpdateGroup(s.ctx, call, child("two"), cluster.GroupChange{Lifecycle: &link.Lifecycle{Ready: []link.Script{mount}}}))
		s.until("the mount to begin", asked.Load)

		if took := s.timeJob(); took > promptly {
			s.fail("a job began after %s", took)
		}
		s.awaitOperations()
		if g := s.group("two"); g.Status != cluster.Active {
			s.fail("the group is %s: %v", g.Status, g.Errors)
		}
	})
}
