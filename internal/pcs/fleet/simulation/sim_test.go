package simulation

import (
	"context"
	"hash/crc32"
	"log/slog"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/slurm"
)

// The two kinds of provider. The fast one is like containers on one host, and the slow one like EC2 on a bad day.
const fast, slow = "fast", "slow"

var providerOptions = map[string]memory.Options{
	fast: {},
	slow: {
		Delays:         memory.Delays{Boot: slowBoot, Termination: slowTermination, Listing: 30 * time.Second},
		CallsPerSecond: 4,
	},
}

const (
	slowBoot        = 3 * time.Minute
	slowTermination = 2 * time.Minute

	// stepTime is how often Slurm and the agents move.
	stepTime = 500 * time.Millisecond
	// badVersion is of a launch template whose nodes fail to boot.
	badVersion = 13
)

// layout says which provider has what. A group whose provider is "" does not exist.
type layout struct{ controller, one, two string }

var allFast = layout{fast, fast, fast}

// sim is one server and the world around it. Its cluster has the groups "one" and
// "two", each of up to three nodes, in the queue "batch".
//
// The world stands still while the test's own goroutine runs, so a test reads and
// changes it freely. The server runs only while the test lets time pass.
type sim struct {
	*lab
	*trace
	t      *testing.T
	layout layout
	groups []string
	// patience is how long anything is waited for.
	patience time.Duration
	// configure, unless it is nil, changes the options of each server that starts.
	configure func(*fleet.Options)

	// manager is that of the server which started last.
	manager atomic.Pointer[fleet.Manager]
	// frozen is true while the test's goroutine runs. The server is not woken then, and wakeDue is set instead.
	frozen, wakeDue atomic.Bool

	// mu guards the rest. The test's goroutine holds it whenever it runs.
	mu sync.Mutex

	kill     context.CancelFunc
	stopped  chan struct{}
	problems *problem.Board
	// calls counts those under way. The server is killed as killAfter falls to zero, which it
	// does a step at the start and at the end of each call that changes something.
	calls, killAfter int

	slurm    *fakeSlurm
	steps    int
	lastBusy map[string]time.Time // by node name
	faults   faults
	// releasesHolds has an administrator release each job that Muster holds.
	releasesHolds bool
	// recovery is empty until a test has slurmctld crash and start again.
	recovery link.RecoveryReport

	clouds map[string]*cloud // by the provider's name
	// nodes has the compute instances that exist, and services the controller and the login instance, by host name.
	nodes, services map[string]*machine

	invariants
}

// faults are what is wrong with the world now.
type faults struct {
	slurmErr, slurmHangs, slurmEmpty bool
	provider                         memory.Faults
	// room caps the instances of the group "one", unless it is nil. With late, a launch past it fails only afterwards.
	room *int
	late bool
}

// simulate runs a test in a bubble of its own, once the cluster is ready.
func simulate(t *testing.T, where layout, test func(*sim)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := newSim(t, where)
		s.createGroupsAndQueue()
		test(s)
	})
}

func newSim(t *testing.T, where layout) *sim {
	s := &sim{
		t: t, trace: newTrace(), layout: where, patience: 10 * time.Minute, invariants: newInvariants(),
		lastBusy: map[string]time.Time{}, clouds: map[string]*cloud{}, nodes: map[string]*machine{}, services: map[string]*machine{},
	}
	s.freeze()
	s.slurm = newFakeSlurm(s)
	s.slurm.onKill = s.checkKill

	var providers []string
	for _, name := range []string{where.controller, where.one, where.two} {
		if name != "" && s.clouds[name] == nil {
			s.clouds[name] = newCloud(s, providerOptions[name])
			providers = append(providers, name)
		}
	}
	if s.clouds[slow] != nil {
		s.patience = time.Hour
	}
	s.lab = newLab(t, dirInMemory(t), "SMALL", providers, s.wake)

	t.Cleanup(func() {
		s.stopServer()
		s.thaw()
	})
	s.startServer()
	s.awaitOperations()
	s.until("the login instance", func() bool {
		login := s.services[loginHost]
		return login != nil && login.runs() && s.record(login.id).State == cluster.Running
	})
	return s
}

func (s *sim) createGroupsAndQueue() {
	var ids []string
	for _, g := range []struct{ name, provider string }{{"one", s.layout.one}, {"two", s.layout.two}} {
		if g.provider == "" {
			continue
		}
		request := newGroup(g.name, 3)
		if g.provider != s.layout.controller {
			request.Tags = map[string]string{"muster:provider": g.provider}
		}
		ids = append(ids, must(s.clusters.CreateGroup(s.ctx, call, request)).ID)
		s.groups = append(s.groups, g.name)
	}
	s.awaitOperations()
	queue := cluster.NewQueue{Cluster: "lab", Name: "batch", QueueChange: cluster.QueueChange{GroupIDs: &ids}}
	must(s.clusters.CreateQueue(s.ctx, call, queue))
	s.awaitOperations()
}

// The server.

func (s *sim) startServer() {
	s.stopServer()
	s.note("the server starts")
	options := s.fleetOptions()
	options.Log = slog.New(logHandler{trace: s.trace})
	options.Scheduler = func(string) fleet.Scheduler { return lyingSlurm{s.slurm, s} }
	options.Machine = func(id string) fleet.Machine { return agent{sim: s, id: id} }
	options.BeforePass = stagger
	options.Providers = map[string]provider.Provider{}
	for name, cloud := range s.clouds {
		options.Providers[name] = cloud
	}
	if s.configure != nil {
		s.configure(&options)
	}

	manager := fleet.NewManager(options)
	ctx, kill := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	s.manager.Store(manager)
	s.kill, s.stopped, s.problems = kill, stopped, options.Problems
	go func() {
		defer close(stopped)
		s.locked(func() {}) // it begins once the test lets time pass
		_ = manager.Run(ctx)
	}()
}

// stagger delays each loop by a moment of its own, so that loops which are woken together run in the same order every time.
func stagger(_ context.Context, loopName string) {
	time.Sleep(time.Duration(1 + crc32.ChecksumIEEE([]byte(loopName))%997))
}

func (s *sim) stopServer() {
	if s.kill == nil {
		return
	}
	s.kill()
	s.thaw()
	<-s.stopped
	s.freeze()
}

func (s *sim) serverIsUp() bool {
	select {
	case <-s.stopped:
		return false
	default:
		return true
	}
}

// wake is what a change of intent, a hook of Slurm's or an agent's message does to the server.
func (s *sim) wake(clusterID string) {
	if s.frozen.Load() && (s.lab == nil || clusterID == s.clusterID) {
		s.wakeDue.Store(true)
		return
	}
	s.manager.Load().Wake(clusterID)
}

// Time.

func (s *sim) freeze() {
	synctest.Wait()
	s.mu.Lock()
	s.frozen.Store(true)
}

func (s *sim) thaw() {
	s.frozen.Store(false)
	s.mu.Unlock()
}

// locked is how the server's goroutines reach the world.
func (s *sim) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// sleep lets the server and the providers run, while Slurm and the agents do nothing by themselves.
func (s *sim) sleep(d time.Duration) {
	s.thaw()
	if s.wakeDue.Swap(false) {
		s.wake(s.clusterID)
	}
	time.Sleep(d)
	s.freeze()
	s.forgetGoneMachines()
}

// step moves Slurm and the agents, and lets half a second pass.
func (s *sim) step() {
	before := maps.Clone(s.slurm.nodes)
	s.runAgents()
	s.runJobs()
	s.steps++
	if s.steps%2 == 0 {
		s.savePower()
	}
	s.runHooks(before)
	s.checkLaunchesArePrompt()
	s.sleep(stepTime)
}

// stepFor steps for a while.
func (s *sim) stepFor(d time.Duration) {
	for range d / stepTime {
		s.step()
	}
}

// until steps until something is so, and starts a server whenever there is none.
func (s *sim) until(what string, done func() bool) {
	s.t.Helper()
	deadline := time.Now().Add(s.patience)
	for !s.t.Failed() {
		if done() {
			return
		}
		if time.Now().After(deadline) {
			s.fail("waited in vain for %s", what)
		}
		if !s.serverIsUp() {
			s.startServer()
		}
		s.step()
	}
	s.t.FailNow()
}

func (s *sim) awaitOperations() {
	s.t.Helper()
	s.until("operations to end", func() bool {
		snapshot := s.snapshot()
		return snapshot == nil || len(snapshot.InProgress()) == 0
	})
}

// What users do.

func (s *sim) submit(job fakeJob) *fakeJob {
	s.note("job %d is submitted: %d nodes, interactive %t, requeues %t", len(s.slurm.jobs)+1, job.size, job.Interactive, job.Requeues)
	return s.slurm.submit(job)
}

// update is refused if another is under way.
func (s *sim) update(group string, least, most, version int) {
	_, err := s.clusters.UpdateGroup(s.ctx, call, child(group), cluster.GroupChange{
		Scaling:  &cluster.Scaling{Min: least, Max: most},
		Template: &cluster.TemplateRef{ID: labTemplate, Version: strconv.Itoa(version)},
	})
	s.note("update %s to %d-%d nodes of version %d: %t", group, least, most, version, err == nil)
}

func (s *sim) updateCluster() {
	must(s.clusters.UpdateCluster(s.ctx, call, "lab", cluster.Change{Settings: &slurm.Settings{{Name: "PreemptMode", Value: "x"}}}))
}

func (s *sim) deleteQueueAndGroups() {
	check(s.clusters.DeleteQueue(s.ctx, call, child("batch")))
	s.awaitOperations()
	for _, name := range s.groups {
		check(s.clusters.DeleteGroup(s.ctx, call, child(name)))
	}
	s.awaitOperations()
}

// deleteAll does what a user must to be rid of a cluster, and checks that nothing is left.
func (s *sim) deleteAll() {
	s.deleteQueueAndGroups()
	check(s.clusters.DeleteCluster(s.ctx, call, "lab"))
	s.awaitOperations()
	s.checkNothingIsLeft()
}
