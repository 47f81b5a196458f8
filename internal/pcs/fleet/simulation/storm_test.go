package simulation

import (
	"cmp"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/slurm"
)

var seeds = flag.Int("sim.seeds", 0, "how many seeds to run on each cloud, if not the usual few; -run 'TestSimulation/slow/^N$' picks one")

// slowLayouts have both providers in one cluster, with the controller on either. The seed picks one.
var slowLayouts = []layout{{fast, slow, fast}, {slow, slow, fast}, {fast, fast, slow}, {slow, fast, slow}}

// TestSimulation strikes a cluster with random jobs, updates and faults, and then has it come to rest.
func TestSimulation(t *testing.T) {
	for _, c := range []struct {
		name       string
		layouts    []layout
		usualSeeds int
	}{
		{fast, []layout{allFast}, 100},
		{slow, slowLayouts, 24}, // each takes far longer
	} {
		t.Run(c.name, func(t *testing.T) {
			for seed := range cmp.Or(*seeds, c.usualSeeds) {
				t.Run(strconv.Itoa(seed), func(t *testing.T) {
					t.Parallel()
					runStorm(t, c.layouts[seed%len(c.layouts)], seed)
				})
			}
		})
	}
}

func TestSimulationRepeatsItself(t *testing.T) {
	for seed := range 10 {
		first, second := runStorm(t, allFast, seed), runStorm(t, allFast, seed)
		if !slices.Equal(first, second) {
			t.Fatalf("seed %d gave\n%s\nand then\n%s", seed, strings.Join(first, "\n"), strings.Join(second, "\n"))
		}
	}
}

// storm is the random part of a simulation.
type storm struct {
	*sim
	*rand.Rand
	// drained has the nodes that an administrator has taken out of service.
	drained map[string]bool
	// stuck has the machines that cannot be killed.
	stuck []*machine
}

const (
	// finalMaximum is the size of every group after a storm.
	finalMaximum = 2
	// mostStuck leaves some nodes of the last size free to run a job.
	mostStuck = 2
)

// runStorm returns what happened, without the server's log.
func runStorm(t *testing.T, where layout, seed int) (happened []string) {
	simulate(t, where, func(sim *sim) {
		s := &storm{sim: sim, Rand: rand.New(rand.NewPCG(uint64(seed), 0)), drained: map[string]bool{}}
		for range 20 {
			s.strike()
			s.strike()
			for range s.pace() {
				s.step()
				s.checkDrainsStand()
			}
			if !s.serverIsUp() && s.IntN(4) == 0 {
				s.startServer()
			}
		}
		s.calmDown()
		happened = s.lines(func(e event) bool { return !e.logged })
	})
	return happened
}

// pace is a factor by which things take longer. Beside a slow provider it
// varies, so that strikes fall both close together and all through a boot.
func (s *storm) pace() time.Duration {
	if s.clouds[slow] == nil {
		return 1
	}
	return anyOf(s, []time.Duration{1, 1, 4, 30, 150})
}

// anyOf returns the zero value if there is no choice.
func anyOf[T any](s *storm, choices []T) (choice T) {
	if len(choices) == 0 {
		return choice
	}
	return choices[s.IntN(len(choices))]
}

// strike does one thing at random. The weights say how often each comes.
func (s *storm) strike() {
	m := s.nodes[anyOf(s, slices.Sorted(maps.Keys(s.nodes)))]
	ifLive := func(harm func(*machine)) func() {
		return func() {
			if m != nil && !m.dead && !m.refused {
				harm(m)
			}
		}
	}
	strikes := []struct {
		weight int
		do     func()
	}{
		{12, s.submitAnyJob},
		{3, s.updateAnyGroup},
		{3, func() { s.killAfter = 1 + s.IntN(6) }},
		{2, s.limitRoom},
		{1, s.breakSlurm},
		{1, s.breakProviders},
		{5, s.mendSlurmAndProviders},
		{1, func() { s.faults.room = nil }},
		{1, s.drainAsAdmin},
		{2, ifLive(s.crash)},
		{2, ifLive(s.interruptOnce)},
		{1, ifLive(s.forgetInSlurm)},
		{2, ifLive(s.makeUnkillable)},
		{4, func() {}},
	}
	var deck []func()
	for _, strike := range strikes {
		deck = append(deck, slices.Repeat([]func(){strike.do}, strike.weight)...)
	}
	anyOf(s, deck)()
}

func (s *storm) submitAnyJob() {
	kind := s.IntN(5)
	work := time.Duration(1+s.IntN(4)) * time.Second * s.pace()
	s.submit(fakeJob{Job: slurm.Job{Interactive: kind == 0, Requeues: kind > 1}, size: 1 + s.IntN(3), work: min(work, 4*time.Minute)})
}

func (s *storm) updateAnyGroup() {
	most := s.IntN(5)
	s.update(anyOf(s, s.groups), s.IntN(most+1)*s.IntN(2), most, anyOf(s, []int{1, 1, 2, 3, badVersion}))
}

func (s *storm) limitRoom() {
	s.faults.room, s.faults.late = new(s.IntN(3)), s.IntN(2) == 0
	s.note("room for %d, known late: %t", *s.faults.room, s.faults.late)
}

func (s *storm) breakSlurm() {
	kind := anyOf(s, []string{"fails", "hangs", "has no nodes"})
	s.faults.slurmErr, s.faults.slurmHangs, s.faults.slurmEmpty = kind == "fails", kind == "hangs", kind == "has no nodes"
	s.note("Slurm %s", kind)
}

func (s *storm) breakProviders() {
	kinds := []memory.Faults{{Launch: errDown}, {AfterLaunch: errDown}, {List: errDown}, {Terminate: errDown}}
	if s.clouds[slow] != nil {
		kinds = append(kinds, memory.Faults{Launch: provider.ErrThrottled, Terminate: provider.ErrThrottled})
	}
	s.setProviderFaults(anyOf(s, kinds))
	s.note("the providers have the faults %+v", s.faults.provider)
}

func (s *storm) mendSlurmAndProviders() {
	mended := faults{room: s.faults.room, late: s.faults.late}
	if s.faults != mended {
		s.note("Slurm and the providers are well")
	}
	s.faults = mended
	s.setProviderFaults(memory.Faults{})
}

func (s *storm) interruptOnce(m *machine) {
	if m.interruptAt.IsZero() {
		s.interrupt(m, time.Duration(1+s.IntN(10))*time.Second+m.cloud.delays.Listing*time.Duration(s.IntN(5)))
	}
}

// forgetInSlurm is a slurmctld that was killed, and came back with a node as it was before its job began.
func (s *storm) forgetInSlurm(m *machine) {
	if s.calls > 0 || !slices.ContainsFunc(s.slurm.jobsOn(m.host), func(job *fakeJob) bool { return job.Runs() }) {
		return
	}
	s.note("slurmctld forgets that %s came up", m.host)
	s.slurm.edit([]string{m.host}, func(_ string, n *slurm.Node) { n.Power = slurm.PoweringUp })
	s.wake(s.clusterID)
}

func (s *storm) makeUnkillable(m *machine) {
	if s.clouds[slow] != nil && !m.stuck && len(s.stuck) < mostStuck {
		s.stuck = append(s.stuck, m)
		s.setStuck(m, true)
	}
}

// drainAsAdmin keeps out of the moments in which Slurm itself would lose the drain or harm a job.
func (s *storm) drainAsAdmin() {
	name := anyOf(s, slices.Sorted(maps.Keys(s.slurm.nodes)))
	n, known := s.slurm.nodes[name]
	vacant := !n.Busy() && s.nodes[name] == nil
	if !known || s.calls > 0 || n.PowerDownAsked || n.Down || n.Power != slurm.On && !vacant {
		return
	}
	s.note("an administrator drains %s", name)
	n.Drained, n.Reason = true, "repair"
	s.slurm.nodes[name], s.drained[name] = n, true
}

// checkDrainsStand holds that Muster lifts no drain of an administrator's.
func (s *storm) checkDrainsStand() {
	for name := range s.drained {
		group, index := slurm.SplitNodeName(name)
		if index > s.group(group).Applied.Scaling.Max {
			delete(s.drained, name)
		} else if !s.slurm.nodes[name].HeldByAdmin() {
			s.fail("the administrator's drain of %s has gone", name)
		}
	}
}

func (s *storm) resumeAsAdmin() {
	s.until("a moment between passes", func() bool { return s.calls == 0 })
	for name, n := range s.slurm.nodes {
		if _, index := slurm.SplitNodeName(name); n.HeldByAdmin() && index <= finalMaximum {
			n.Drained, n.Down, n.Reason = false, false, ""
			s.slurm.nodes[name] = n
		}
	}
}

// calmDown ends the faults, and checks that the cluster recovers by itself and has lost no job that may be requeued.
func (s *storm) calmDown() {
	s.note("calm returns")
	s.faults, s.killAfter = faults{}, 0
	s.setProviderFaults(memory.Faults{})
	s.awaitOperations()
	for _, g := range s.snapshot().Groups {
		s.update(g.Name, min(g.Applied.Scaling.Min, finalMaximum), finalMaximum, min(g.Applied.Launch.TemplateVersion, 4))
	}
	s.awaitOperations()
	s.resumeAsAdmin()
	s.releasesHolds = true // Crashes that come at random may by chance keep falling on one job.

	if len(s.stuck) > 0 {
		beside := s.submit(fakeJob{Job: slurm.Job{Requeues: true}, size: 1})
		s.until("a job beside the nodes that cannot be killed", beside.finished)
		for _, m := range s.stuck {
			s.setStuck(m, false)
		}
	}

	s.submit(fakeJob{Job: slurm.Job{Requeues: true}, size: finalMaximum * len(s.groups)})
	s.comeToRest()
	for _, job := range s.slurm.jobs {
		if job.Requeues && job.State != jobDone {
			s.fail("job %d ended as %s", job.ID, job.State)
		}
	}
}
