package simulation

import (
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// killUntilHeld has a job crash its node two seconds into each run, and returns how often it did.
func (s *sim) killUntilHeld(killer, neighbour *fakeJob) (crashes int) {
	s.until("the killer to be held", func() bool {
		if neighbour.HasHold {
			s.fail("the neighbour is held: %s", neighbour.Note)
		}
		if killer.Runs() && time.Since(killer.began) >= 2*time.Second && s.nodes[killer.nodes[0]].runs() {
			s.crash(s.nodes[killer.nodes[0]])
			crashes++
		}
		return killer.HasHold
	})
	return crashes
}

func TestAJobThatKeepsKillingItsNodeIsHeldUntilItIsReleased(t *testing.T) {
	t.Parallel()
	for _, killerIsFirst := range []bool{true, false} {
		simulate(t, layout{fast, fast, ""}, func(s *sim) {
			s.update("one", 0, 1, 1)
			s.awaitOperations()
			job := fakeJob{Job: slurm.Job{Requeues: true, Note: "watched"}, size: 1, work: time.Minute}
			neighbour, killer := s.submit(job), s.submit(job)
			if killerIsFirst {
				killer, neighbour = neighbour, killer
			}
			if crashes := s.killUntilHeld(killer, neighbour); crashes != 3 {
				s.fail("it was held after %d crashes", crashes)
			}

			s.startServer()
			s.until("the neighbour", neighbour.finished)
			if killer.HoldCause() == "" {
				s.fail("the held job's note is %q", killer.Note)
			}
			killer.HasHold = false
			s.until("the note to go", func() bool { return killer.Note == "watched" })
			if crashes := s.killUntilHeld(killer, neighbour); crashes != 3 {
				s.fail("once released, it was held after %d crashes", crashes)
			}
		})
	}
}
