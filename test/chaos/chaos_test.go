// Package chaos runs jobs on real Slurm while faults hit everything around
// them, and then checks that nothing was lost and nothing is left.
package chaos

import (
	"flag"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"github.com/muster-hpc/muster/test/rig"
)

// The defaults are the short run of `make test`.
var (
	seed       = flag.Uint64("seed", 1, "what decides the jobs, the faults and the updates; 0 picks one")
	jobCount   = flag.Int("jobs", 60, "how many jobs to run")
	faultCount = flag.Int("faults", 12, "how many faults to inject")
	longestJob = flag.Int("longest", 4, "the longest job, in seconds")
)

func TestMain(m *testing.M) {
	rig.Prepare()
	os.Exit(m.Run())
}

func TestChaos(t *testing.T) {
	if *jobCount < 1 || *faultCount < 1 || *longestJob < 1 {
		t.Fatal("-jobs, -faults and -longest must each be 1 or more")
	}
	if *seed == 0 {
		*seed = 1 + rand.Uint64N(1_000_000)
	}
	t.Logf("to repeat this run: make chaos SEED=%d JOBS=%d FAULTS=%d LONGEST=%d", *seed, *jobCount, *faultCount, *longestJob)

	// Each has a stream of its own, so that its plan does not depend on timing.
	stream := func(n uint64) *rand.Rand { return rand.New(rand.NewPCG(*seed, n)) }
	s := newSite(t)
	changes, faultsOver := newChanges(s, stream(3)), make(chan struct{})
	passing := &passingResources{changes: changes, faultsOver: faultsOver}
	work := newWorkload(s, planJobs(stream(1), *jobCount, *longestJob), passing)
	havoc := newHavoc(s, work, planFaults(stream(2), *faultCount))

	// Jobs, updates and deletions keep in step with the faults, however slow the machine is.
	jobTicks, updateTicks, deletionTicks := make(chan int, *faultCount), make(chan int, *faultCount), make(chan int, *faultCount)
	var running sync.WaitGroup
	running.Go(func() {
		for done := range jobTicks {
			work.advance(done, *faultCount)
		}
		work.cancelUnwanted()
	})
	running.Go(func() { passing.keepPassing(deletionTicks) })
	running.Go(func() { changes.keepUpdating(updateTicks, faultsOver) })
	running.Go(func() { changes.keepWriting(faultsOver) })
	running.Go(func() {
		defer close(jobTicks)
		defer close(updateTicks)
		defer close(deletionTicks)
		defer close(faultsOver)
		havoc.run(func(number int) { jobTicks <- number; updateTicks <- number; deletionTicks <- number })
	})
	running.Wait()
	t.Log(havoc.report())
	s.stopIfFailed()

	work.awaitCompletion()
	t.Log(work.checkResults(havoc))
	t.Logf("%d queues and groups were deleted under the jobs.", passing.deletions)
	t.Log(changes.checkAll())
	for _, g := range changes.groups {
		s.runOnAll(g.name, int(g.most))
	}
	s.auditAtRest(changes.groups)
	s.stopIfFailed()
	s.auditAfterDown()
	t.Logf("Nothing leaked. The run took %s.", s.elapsed())
}
