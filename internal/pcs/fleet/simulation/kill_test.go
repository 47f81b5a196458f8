package simulation

import (
	"maps"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// killAtEachStep runs a scenario once for each moment just before or after a change
// to Slurm or the provider, with the server killed at that moment.
func killAtEachStep(t *testing.T, prepare, scenario func(*sim)) {
	killed := true
	for moment := 1; killed && !t.Failed(); moment++ {
		simulate(t, allFast, func(s *sim) {
			prepare(s)
			s.killAfter = moment
			scenario(s)
			killed = s.killAfter <= 0
		})
		if !killed {
			t.Logf("killed the server at each of %d moments", moment-1)
		}
	}
}

func TestRollingUpdateWithAKillAtEachStep(t *testing.T) {
	t.Parallel()
	var long *fakeJob
	killAtEachStep(t, func(s *sim) {
		s.update("one", 3, 3, 1)
		s.update("two", 0, 0, 1)
		s.awaitOperations()
		s.comeToRest()
		long = s.submit(fakeJob{size: 1, work: 4 * time.Second})
		s.until("the job", func() bool { return long.Runs() })
	}, func(s *sim) {
		old := maps.Clone(s.nodes)
		s.update("one", 2, 2, 2)
		s.awaitOperations()
		for _, m := range old {
			s.stale[m.id] = long.ID
		}
		s.submit(fakeJob{size: 1})
		s.submit(fakeJob{size: 2})
		s.comeToRest()
		for _, job := range s.slurm.jobs {
			if job.State != jobDone || job.restarts > 0 {
				s.fail("job %d is %s after %d restarts", job.ID, job.State, job.restarts)
			}
		}
	})
}

func TestDeleteDuringScaleUpWithAKillAtEachStep(t *testing.T) {
	t.Parallel()
	killAtEachStep(t, func(*sim) {}, func(s *sim) {
		s.submit(fakeJob{size: 4, work: time.Hour})
		s.until("a launch", func() bool { return len(s.nodes) > 0 })
		s.deleteAll()
	})
}

func TestLargeJobHoldsNoNodesWithAKillAtEachStep(t *testing.T) {
	t.Parallel()
	killAtEachStep(t, func(s *sim) {
		s.update("two", 0, 0, 1)
		s.faults.room = new(2)
		s.awaitOperations()
	}, func(s *sim) {
		job := s.submit(fakeJob{size: 3})
		s.until("the job to be turned away", func() bool { return job.restarts > 0 })
		for host, m := range s.nodes {
			if n := s.slurm.nodes[host]; !m.refused && !n.PowerDownAsked && n.Power != slurm.PoweringDown {
				s.fail("%s is kept for a job that has left it", host)
			}
		}
		s.faults.room = nil
		s.comeToRest()
		if job.State != jobDone {
			s.fail("the job ended as %s", job.State)
		}
	})
}
