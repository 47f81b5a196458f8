package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// timeJob runs a job of one node, and returns how long it took to begin.
func (s *sim) timeJob() time.Duration {
	submitted := time.Now()
	job := s.submit(fakeJob{size: 1})
	s.until("the job to finish", job.finished)
	if job.State != jobDone {
		s.fail("job %d ended as %s", job.ID, job.State)
	}
	return job.began.Sub(submitted)
}

// awaitTermination returns once a node's instance has been asked to end, and Slurm has finished powering it down.
func (s *sim) awaitTermination(m *machine) {
	s.until("the termination of "+m.id, func() bool { return m.terminating && s.slurm.nodes[m.host].Power == slurm.Off })
}

func (s *sim) reports(words string) bool {
	return slices.ContainsFunc(s.problems.All(), func(p problem.Problem) bool { return strings.Contains(p.Cause, words) })
}

// The node that cannot be killed is the very one that Slurm would give to the next job.
func TestNodeThatCannotBeKilledHoldsUpNothing(t *testing.T) {
	for _, name := range []string{fast, slow} {
		t.Run(name, func(t *testing.T) {
			simulate(t, layout{fast, name, ""}, func(s *sim) {
				alone := s.timeJob()
				stuck := s.nodes["one-1"]
				s.setStuck(stuck, true)
				s.awaitTermination(stuck)
				s.until("the node to be reported", func() bool { return s.reports("one-1") })

				const allowance = 2 * time.Second // another node boots up to this much more slowly
				if beside := s.timeJob(); beside > alone+allowance {
					s.fail("a job began after %s beside the node, and after %s without it", beside, alone)
				}
				asked := time.Now()
				s.update("one", 0, 4, 2)
				s.awaitOperations()
				if g := s.group("one"); g.Status != cluster.Active || time.Since(asked) > promptly {
					s.fail("an update left the group %s after %s", g.Status, time.Since(asked))
				}

				s.setStuck(stuck, false)
				s.comeToRest()
				s.until("the report to go", func() bool { return !s.reports("one-1") })
			})
		})
	}
}

func TestSlowTerminationIsNotReportedAndLosesNoJob(t *testing.T) {
	simulate(t, layout{fast, slow, ""}, func(s *sim) {
		s.update("one", 0, 1, 1)
		s.awaitOperations()
		s.timeJob()
		s.awaitTermination(s.nodes["one-1"])

		job := s.submit(fakeJob{Job: slurm.Job{Interactive: true}, size: 1})
		s.until("the job to finish", func() bool {
			if len(s.problems.All()) > 0 {
				s.fail("a termination of the usual length is reported as a problem")
			}
			return job.finished()
		})
		if job.State != jobDone {
			s.fail("an interactive job that waited for the node ended as %s", job.State)
		}
	})
}

func TestSlowBootsHoldUpNoFastNode(t *testing.T) {
	simulate(t, layout{slow, slow, fast}, func(s *sim) {
		for _, name := range []string{"one-1", "one-2", "one-3"} {
			s.slurm.allocate(name)
		}
		s.wake(s.clusterID)
		s.until("the slow launches", func() bool { return s.size("one") == 3 })

		s.slurm.allocate("two-1")
		s.wake(s.clusterID)
		asked := time.Now()
		s.until("the job on the fast node", s.slurm.jobs[3].finished)
		if took := time.Since(asked); took > promptly {
			s.fail("the job took %s", took)
		}
		s.comeToRest()
		if launches := len(s.history()); launches != 6 {
			s.fail("%d instances were launched, want the controller, the login instance and four nodes", launches)
		}
	})
}

func TestSlowControllerIsReplacedUnderARunningJob(t *testing.T) {
	simulate(t, layout{slow, fast, ""}, func(s *sim) {
		job := s.submit(fakeJob{size: 1, work: slowTermination + slowBoot + 2*time.Minute})
		s.until("the job to begin", func() bool { return job.Runs() })
		s.crash(s.services[slurm.ControllerHost])
		s.comeToRest()
		if job.State != jobDone || job.restarts > 0 || !s.services[slurm.ControllerHost].runs() {
			s.fail("the job is %s after %d restarts", job.State, job.restarts)
		}
	})
}

func TestClusterOnTwoProvidersIsDeletedWhileItsNodesBoot(t *testing.T) {
	for _, where := range slowLayouts {
		simulate(t, where, func(s *sim) {
			s.submit(fakeJob{size: 4, work: time.Hour})
			s.until("the launches", func() bool { return len(s.nodes) == 4 })
			s.deleteAll()
		})
	}
}
