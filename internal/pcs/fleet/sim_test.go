package fleet

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/slurm"
)

var simSeeds = flag.Int("sim.seeds", 100, "how many seeds the simulation runs; -run TestSimulation/^N$ repeats one")

// The invariants, which are checked as things happen.

func (n *simNode) healthy() bool {
	return n != nil && !n.dead && (n.interruptAt.IsZero() || time.Now().Before(n.interruptAt))
}

func (s *sim) checkEnd(n *simNode) {
	for _, job := range s.slurm.jobsOn(n.host) {
		if job.Runs() && n.healthy() {
			s.fail("%s was ended under job %d", n.host, job.ID)
		}
	}
}

func (s *sim) checkKill(job *fakeJob, node, reason string, requeued bool) {
	s.note("job %d loses %s: %s", job.ID, node, reason)
	switch {
	case job.Runs() && s.nodes[node].healthy():
		s.fail("job %d was taken off %s, which is healthy", job.ID, node)
	case !job.Runs() && !requeued && (!job.Interactive || strings.Contains(reason, slurm.NoCapacity)):
		s.fail("job %d was lost before it began", job.ID)
	}
}

func (s *sim) checkMaximum(group string, most int) {
	if s.size(group) > most {
		s.fail("the group %s has %d instances, and a maximum of %d", group, s.size(group), most)
	}
}

func (s *sim) checkBeginning(job *fakeJob) {
	for _, host := range job.nodes {
		if n := s.nodes[host]; n != nil {
			if last, stale := s.stale[n.id]; stale && job.ID > last {
				s.fail("job %d came after an update, and runs on the old %s", job.ID, host)
			}
		}
	}
}

// atRest returns "" if every job has finished and every group is as it should be with none.
func (s *sim) atRest() string {
	for _, job := range s.slurm.jobs {
		if !job.finished() {
			return fmt.Sprintf("job %d is %s", job.ID, job.State)
		}
	}
	for name, node := range s.slurm.nodes {
		if node.OutOfService() || node.Silent || node.PowerDownAsked {
			return name + " is not in service"
		}
	}
	snapshot, nodes := s.snapshot(), 0
	var stored, listed []string
	for _, i := range snapshot.Instances {
		if stored = append(stored, i.ID); i.State != cluster.Running || i.Role == link.Compute && snapshot.Group(i.Compute.GroupID).Standard().Outdated(i) {
			return i.Hostname + " is outdated or not running"
		}
	}
	for _, i := range must(s.cloud.List(s.t.Context(), provider.AllClusters)) {
		listed = append(listed, i.ID)
	}
	for _, g := range snapshot.Groups {
		if nodes += g.Applied.Scaling.Max; s.size(g.Name) != g.Applied.Scaling.Min {
			return g.Name + " is not at its minimum"
		}
	}
	if slices.Sort(stored); !slices.Equal(stored, listed) || nodes != len(s.slurm.nodes) {
		return "the store, the provider and Slurm disagree"
	}
	return ""
}

func (s *sim) comeToRest() {
	last := ""
	s.until("rest", func() bool {
		if now := s.atRest(); now != last {
			last = now
			s.note("not at rest: %s", now)
		}
		return last == ""
	})
}

// deleteAll does what a user must to be rid of a cluster, and checks that nothing is left.
func (s *sim) deleteAll() {
	ctx := s.t.Context()
	s.act(func() { must(0, s.clusters.DeleteQueue(ctx, call, cluster.Child{Cluster: "lab", Identifier: "batch"})) })
	s.settleOperations()
	for _, name := range simGroups {
		s.act(func() { must(0, s.clusters.DeleteGroup(ctx, call, cluster.Child{Cluster: "lab", Identifier: name})) })
	}
	s.settleOperations()
	s.act(func() { must(0, s.clusters.DeleteCluster(ctx, call, "lab")) })
	s.settleOperations()
	if _, network := s.cloud.Network(s.clusterID); network || s.snapshot() != nil || len(must(s.cloud.List(ctx, provider.AllClusters))) > 0 {
		s.fail("the deleted cluster has left something behind")
	}
}

func (s *sim) update(group string, least, most, version int) {
	change := cluster.GroupChange{Scaling: &cluster.Scaling{Min: least, Max: most}, Template: &cluster.TemplateRef{ID: labTemplate, Version: strconv.Itoa(version)}}
	_, err := s.clusters.UpdateGroup(s.t.Context(), call, cluster.Child{Cluster: "lab", Identifier: group}, change)
	s.note("update %s to %d-%d nodes of version %d: %t", group, least, most, version, err == nil) // one may be under way
}

func (s *sim) submit(job fakeJob) *fakeJob {
	s.note("job %d is submitted: %d nodes, interactive %t, requeues %t", len(s.slurm.jobs)+1, job.size, job.Interactive, job.Requeues)
	return s.slurm.submit(job)
}

const finalMaximum = 2

// storm is the random part of a simulation.
type storm struct {
	*sim
	*rand.Rand
	// drained has the nodes that an administrator has taken out of service.
	drained map[string]bool
}

func (s storm) anyOf(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return names[s.IntN(len(names))]
}

func (s storm) strike() {
	host := s.anyOf(slices.Sorted(maps.Keys(s.nodes)))
	n, node := s.nodes[host], s.slurm.nodes[host]
	switch roll := s.IntN(40); {
	case roll < 12:
		kind := s.IntN(5)
		s.submit(fakeJob{Job: slurm.Job{Interactive: kind == 0, Requeues: kind > 1}, size: 1 + s.IntN(3), work: time.Duration(1+s.IntN(4)) * time.Second})
	case roll < 15:
		most := s.IntN(5)
		s.update(s.anyOf(simGroups), s.IntN(most+1)*s.IntN(2), most, []int{1, 1, 2, 3, badVersion}[s.IntN(5)])
	case roll < 18:
		s.killAfter = 1 + s.IntN(6)
	case roll < 20:
		s.faults.room, s.faults.late = new(s.IntN(3)), s.IntN(2) == 0
		s.note("room for %d, known late: %t", *s.faults.room, s.faults.late)
	case roll == 20:
		kind := s.IntN(3)
		s.faults.slurmErr, s.faults.slurmHangs, s.faults.slurmEmpty = kind == 0, kind == 1, kind == 2
		s.note("Slurm has fault %d", kind)
	case roll == 21:
		kind := s.IntN(4)
		s.cloud.SetFaults([]memory.Faults{{Launch: errDown}, {AfterLaunch: errDown}, {List: errDown}, {Terminate: errDown}}[kind])
		s.note("the provider has fault %d", kind)
	case roll < 27:
		s.faults = simFaults{room: s.faults.room, late: s.faults.late}
		s.cloud.SetFaults(memory.Faults{})
	case roll == 27:
		s.faults.room = nil
	case roll == 28:
		s.drainAsAdmin(s.anyOf(slices.Sorted(maps.Keys(s.slurm.nodes))))
	case n == nil || n.dead || n.failure != nil:
	case roll < 31:
		s.crash(n)
	case roll < 33 && n.interruptAt.IsZero():
		n.interruptAt, s.changed = time.Now().Add(time.Duration(1+s.IntN(10))*time.Second), true
		s.note("%s is interrupted", host)
	case roll == 33 && s.calls == 0 && slices.ContainsFunc(s.slurm.jobsOn(host), func(job *fakeJob) bool { return job.Runs() }):
		node.Power, s.changed = slurm.PoweringUp, true
		s.slurm.nodes[host] = node
		s.note("slurmctld forgets that %s came up", host)
	}
}

// drainAsAdmin keeps out of the moments in which Slurm itself would lose the drain or harm a job.
func (s storm) drainAsAdmin(name string) {
	if n, known := s.slurm.nodes[name]; known && s.calls == 0 && !n.PowerDownAsked && !n.Down && (n.Power == slurm.On || !n.Busy() && s.nodes[name] == nil) {
		n.Drained, n.Reason, s.drained[name] = true, "repair", true
		s.slurm.nodes[name] = n
		s.note("an administrator drains %s", name)
	}
}

func (s storm) resumeAsAdmin() (done bool) {
	if s.calls > 0 {
		return false
	}
	for name, n := range s.slurm.nodes {
		if _, index := slurm.SplitNodeName(name); n.HeldByAdmin() && index <= finalMaximum {
			n.Drained, n.Down, n.Reason = false, false, ""
			s.slurm.nodes[name] = n
		}
	}
	return true
}

// watch checks what can be seen only between steps.
func (s storm) watch() {
	snapshot := s.snapshot()
	for name := range s.drained {
		group, index := slurm.SplitNodeName(name)
		if index > must(snapshot.GroupNamed(group)).Applied.Scaling.Max {
			delete(s.drained, name)
		} else if !s.slurm.nodes[name].HeldByAdmin() {
			s.fail("the administrator's drain of %s has gone", name)
		}
	}
}

func simulate(t *testing.T, seed int) (trace []string) {
	synctest.Test(t, func(t *testing.T) {
		s := storm{newSim(t), rand.New(rand.NewPCG(uint64(seed), 0)), map[string]bool{}}
		for range 20 {
			s.act(s.strike)
			s.act(s.strike)
			s.step()
			if len(s.drained) > 0 {
				s.act(s.watch)
			}
			if !s.serverIsUp() && s.IntN(4) == 0 {
				s.startServer()
			}
		}

		s.act(func() {
			s.note("calm returns")
			s.faults, s.killAfter = simFaults{}, 0
			s.cloud.SetFaults(memory.Faults{})
		})
		s.settleOperations()
		s.act(func() {
			for _, g := range s.snapshot().Groups {
				s.update(g.Name, min(g.Applied.Scaling.Min, finalMaximum), finalMaximum, min(g.Applied.Launch.TemplateVersion, 4))
			}
		})
		s.settleOperations()
		var whole *fakeJob
		s.until("a moment between passes", s.resumeAsAdmin)
		s.act(func() { whole = s.submit(fakeJob{Job: slurm.Job{Requeues: true}, size: finalMaximum * len(simGroups)}) })
		s.comeToRest()
		for _, job := range s.slurm.jobs {
			if job.State != jobDone && job.Requeues || whole.State != jobDone {
				s.fail("job %d ended as %s", job.ID, job.State)
			}
		}
		trace = s.trace
	})
	return trace
}

func TestSimulation(t *testing.T) {
	for seed := range *simSeeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, seed)
		})
	}
}

func TestSimulationRepeatsItself(t *testing.T) {
	for seed := range 10 {
		if first, second := simulate(t, seed), simulate(t, seed); !slices.Equal(first, second) {
			t.Fatalf("seed %d gave\n%s\nand then\n%s", seed, strings.Join(first, "\n"), strings.Join(second, "\n"))
		}
	}
}

// killAtEachStep runs a scenario once for each moment just before or after a change
// to Slurm or the provider, with the server killed at that moment.
func killAtEachStep(t *testing.T, prepare, scenario func(*sim)) {
	killed := true
	for moment := 1; killed && !t.Failed(); moment++ {
		synctest.Test(t, func(t *testing.T) {
			s := newSim(t)
			prepare(s)
			s.act(func() { s.killAfter = moment })
			scenario(s)
			if s.act(func() { killed = s.killAfter <= 0 }); !killed {
				t.Logf("killed the server at each of %d moments", moment-1)
			}
		})
	}
}

func TestRollingUpdateWithAKillAtEachStep(t *testing.T) {
	t.Parallel()
	var long *fakeJob
	killAtEachStep(t, func(s *sim) {
		s.act(func() { s.update("one", 3, 3, 1); s.update("two", 0, 0, 1) })
		s.settleOperations()
		s.comeToRest()
		s.act(func() { long = s.submit(fakeJob{size: 1, work: 4 * time.Second}) })
		s.until("the job", func() bool { return long.Runs() })
	}, func(s *sim) {
		old := maps.Clone(s.nodes)
		s.act(func() { s.update("one", 2, 2, 2) })
		s.settleOperations()
		s.act(func() {
			for _, n := range old {
				s.stale[n.id] = long.ID
			}
			s.submit(fakeJob{size: 1})
			s.submit(fakeJob{size: 2})
		})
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
		s.act(func() { s.submit(fakeJob{size: 4, work: time.Hour}) })
		s.until("a launch", func() bool { return len(s.nodes) > 0 })
		s.deleteAll()
	})
}

func TestLargeJobHoldsNoNodesWithAKillAtEachStep(t *testing.T) {
	t.Parallel()
	killAtEachStep(t, func(s *sim) {
		s.act(func() { s.update("two", 0, 0, 1); s.faults.room = new(2) })
		s.settleOperations()
	}, func(s *sim) {
		var job *fakeJob
		s.act(func() { job = s.submit(fakeJob{size: 3}) })
		s.until("the job to be turned away", func() bool { return job.restarts > 0 })
		s.act(func() {
			for host := range s.nodes {
				if n := s.slurm.nodes[host]; s.nodes[host].failure == nil && !n.PowerDownAsked && n.Power != slurm.PoweringDown {
					s.fail("%s is kept for a job that has left it", host)
				}
			}
			s.faults.room = nil
		})
		if s.comeToRest(); job.State != jobDone {
			s.fail("the job ended as %s", job.State)
		}
	})
}

func TestStraysOfAnUnknownClusterAreSwept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := newSim(t), t.Context()
		s.act(func() {
			must(0, s.cloud.EnsureNetwork(ctx, provider.Network{ClusterID: "forgotten", Size: 1, Hosts: []string{"old"}}))
			must(s.cloud.Launch(ctx, provider.Spec{ID: "i-stray", ClusterID: "forgotten", Hostname: "old", Command: []string{"x"}, Mounts: []provider.Mount{{Volume: "home"}}}))
			s.update("one", 1, 1, 1)
		})
		s.until("the network to go", func() bool {
			_, there := s.cloud.Network("forgotten")
			return !there
		})
		history := wholeHistory(ctx, s.clusters, s.clusterID)
		if unrest := s.atRest(); unrest != "" || len(history) != 3 || !slices.Contains(s.cloud.Volumes(), "home") {
			t.Fatalf("want only the stray gone: %s; %d launches; volumes %q", unrest, len(history), s.cloud.Volumes())
		}
	})
}
