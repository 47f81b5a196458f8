package fleet

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/slurm"
)

// sim runs the real Manager and store in a synctest bubble, against a model of
// Slurm and of the agents. Every call to Slurm or the provider takes time, in
// which the world moves on and the server may be killed.
type sim struct {
	t         *testing.T
	clusters  *cluster.Service
	clusterID string
	evidence  bootlog.Store

	manager *Manager
	kill    context.CancelFunc
	stopped chan struct{}

	// mu guards the rest.
	mu      sync.Mutex
	slurm   *fakeSlurm
	cloud   *memory.Provider
	nodes   map[string]*simNode // by host name
	faults  simFaults
	trace   []string
	changed bool
	steps   int
	// calls counts those under way. The server is killed as killAfter falls to zero, which it
	// does a step at the start and at the end of each call that changes something.
	calls, killAfter int
	lastBusy         map[string]time.Time
	// stale has, for each instance that an update has retired, the last job that may run on it.
	stale map[string]int
}

type simFaults struct {
	slurmErr, slurmHangs, slurmEmpty bool
	// room caps the instances of the first group, unless it is nil. With late, a launch past it fails only afterwards.
	room *int
	late bool
}

// simNode is a compute instance.
type simNode struct {
	id, host                  string
	bootsAt, interruptAt      time.Time
	slurmdAt                  time.Time
	registered, heard, booted bool
	bad, dead                 bool
	failure                   error
}

const (
	simStep     = 500 * time.Millisecond
	simIdleTime = 3 * time.Second
	// badVersion is of a launch template whose nodes fail to boot.
	badVersion = 13
)

var simGroups = []string{"one", "two"}

func newSim(t *testing.T) *sim {
	s := &sim{t: t, slurm: newFakeSlurm(), nodes: map[string]*simNode{}, lastBusy: map[string]time.Time{}, stale: map[string]int{}}
	dir, err := os.MkdirTemp("/dev/shm", "muster-sim-") // a disk would spend most of the time in fsync
	must(0, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s.clusters, s.clusterID = newLab(t, dir, func(string) { s.changed = true })
	s.evidence, s.cloud = bootlog.New(dir+"/evidence", nil), memory.New(memory.Options{})
	s.slurm.wire, s.slurm.onKill = s.askSlurm, s.checkKill
	t.Cleanup(s.stopServer)
	s.startServer()
	s.settleOperations()
	var ids []string
	for _, name := range simGroups {
		ids = append(ids, must(s.clusters.CreateGroup(t.Context(), call, newGroup(name, 3))).ID)
	}
	s.settleOperations()
	must(s.clusters.CreateQueue(t.Context(), call, cluster.NewQueue{Cluster: "lab", Name: "batch", QueueChange: cluster.QueueChange{GroupIDs: &ids}}))
	s.settleOperations()
	return s
}

func (s *sim) note(format string, args ...any) {
	s.trace = append(s.trace, time.Now().UTC().Format("04:05.000 ")+fmt.Sprintf(format, args...))
}

func (s *sim) fail(format string, args ...any) {
	if !s.t.Failed() {
		s.t.Errorf("%s\n%s\nnodes: %+v", fmt.Sprintf(format, args...), strings.Join(s.trace[max(0, len(s.trace)-60):], "\n"), s.slurm.nodes)
	}
}

func (s *sim) snapshot() *cluster.Snapshot {
	return must(s.clusters.Snapshot(context.Background(), s.clusterID))
}

func (s *sim) startServer() {
	s.stopServer()
	s.note("the server starts")
	s.manager = NewManager(Options{
		Clusters: s.clusters, Providers: map[string]provider.ClusterProvider{"memory": simCloud{s.cloud, s}}, AgentCommand: []string{"agent"},
		Evidence: s.evidence, Log: slog.New(slog.DiscardHandler),
		SharedMounts: func(context.Context, string) ([]provider.Mount, error) { return nil, nil },
		Scheduler:    func(string) Scheduler { return simSlurm{s.slurm, s} },
		Machine:      func(id string) Machine { return simAgent{sim: s, id: id} },
	})
	ctx, kill := context.WithCancel(context.Background())
	s.kill, s.stopped = kill, make(chan struct{})
	go func() {
		defer close(s.stopped)
		_ = s.manager.Run(ctx)
	}()
}

func (s *sim) stopServer() {
	if s.kill != nil {
		s.kill()
		<-s.stopped
	}
}

func (s *sim) serverIsUp() bool {
	select {
	case <-s.stopped:
		return false
	default:
		return true
	}
}

// carry makes a call take a time of its own, so that calls made together have an order.
func (s *sim) carry(ctx context.Context, what string, do func()) error {
	half := 10*time.Millisecond + time.Duration(crc32.ChecksumIEEE([]byte(what))%40_000)*time.Microsecond
	s.locked(func() { s.calls++ })
	defer s.locked(func() { s.calls-- })
	for _, step := range []func(){do, func() {}} {
		select {
		case <-ctx.Done():
		case <-time.After(half):
			s.locked(func() {
				if !reads(what) {
					s.killAfter--
				}
				if s.killAfter == 0 && !reads(what) {
					s.note("the server is killed in: %s", what)
					s.kill()
				} else if ctx.Err() == nil {
					step()
				}
			})
		}
	}
	return ctx.Err()
}

func reads(call string) bool { return call == "nodes" || call == "jobs" || call == "list" }

func (s *sim) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *sim) askSlurm(ctx context.Context, command string, do func()) error {
	var faults simFaults
	err := s.carry(ctx, command, func() {
		if faults = s.faults; !faults.slurmErr {
			if !reads(command) {
				s.note("%s", command)
			}
			do()
		}
	})
	if faults.slurmHangs { // the command is carried out, but no answer comes
		select {
		case <-ctx.Done():
		case <-time.After(4 * time.Second):
		}
	}
	if faults.slurmErr || faults.slurmHangs {
		return errDown
	}
	return err
}

type simSlurm struct {
	*fakeSlurm
	sim *sim
}

func (f simSlurm) Nodes(ctx context.Context) (map[string]slurm.Node, error) {
	nodes, err := f.fakeSlurm.Nodes(ctx)
	f.sim.locked(func() {
		if f.sim.faults.slurmEmpty {
			clear(nodes)
		}
	})
	return nodes, err
}

type simAgent struct {
	idleMachine
	sim *sim
	id  string
}

func (a simAgent) Do(_ context.Context, request link.Request, _ io.Writer) error {
	a.sim.locked(func() {
		for _, n := range a.sim.nodes {
			if n.id == a.id && request.Restart != nil && n.slurmdAt.Before(request.Restart.StartedBefore) {
				n.heard = false
			}
		}
	})
	return nil
}

type simCloud struct {
	*memory.Provider
	sim *sim
}

// Exits never fires, since the simulation wakes the server between its own steps.
func (simCloud) Exits() <-chan struct{} { return nil }

func (c simCloud) Launch(ctx context.Context, spec provider.Spec) (launched provider.Instance, err error) {
	s := c.sim
	if cut := s.carry(ctx, "launch "+spec.Hostname, func() {
		group, index := slurm.SplitNodeName(spec.Hostname)
		_, repeat := c.Spec(spec.ID)
		var refusal error
		if !repeat && group == simGroups[0] && s.faults.room != nil && s.size(group) >= *s.faults.room {
			refusal = provider.ErrNoCapacity
		}
		if err = refusal; err == nil || s.faults.late {
			launched, err = c.Provider.Launch(ctx, spec)
			err = errors.Unwrap(err) // the rest is the instance's id, which is random
		}
		s.note("launch %s: %t", spec.Hostname, err == nil && refusal == nil)
		if _, exists := c.Spec(spec.ID); exists && !repeat && index > 0 {
			s.nodes[spec.Hostname] = &simNode{id: spec.ID, host: spec.Hostname, bootsAt: time.Now().Add(time.Duration(index%3) * time.Second), failure: refusal}
			settings := must(s.snapshot().GroupNamed(group)).Applied
			s.nodes[spec.Hostname].bad = settings.Launch.TemplateVersion == badVersion
			s.checkMaximum(group, settings.Scaling.Max)
		}
	}); cut != nil {
		return launched, cut
	}
	return launched, err
}

func (s *sim) size(group string) (size int) {
	for host, n := range s.nodes {
		if strings.HasPrefix(host, group+"-") && n.failure == nil {
			size++
		}
	}
	return size
}

func (c simCloud) List(ctx context.Context, clusterID string) (list []provider.Instance, err error) {
	if cut := c.sim.carry(ctx, "list", func() {
		list, err = c.Provider.List(ctx, clusterID)
		for i, instance := range list {
			if n := c.sim.nodes[instance.Hostname]; n != nil && n.id == instance.ID {
				list[i].Failure, list[i].InterruptAt = n.failure, n.interruptAt
			}
		}
	}); cut != nil {
		return nil, cut
	}
	return list, err
}

func (c simCloud) Terminate(ctx context.Context, id string) (err error) {
	s := c.sim
	spec, _ := c.Spec(id)
	if cut := s.carry(ctx, "terminate "+spec.Hostname, func() {
		if err = c.Provider.Terminate(ctx, id); err == nil && s.nodes[spec.Hostname] != nil && s.nodes[spec.Hostname].id == id {
			s.note("terminate %s", spec.Hostname)
			s.checkEnd(s.nodes[spec.Hostname])
			delete(s.nodes, spec.Hostname)
		}
	}); cut != nil {
		return cut
	}
	return err
}

// act changes the world while the server stands still.
func (s *sim) act(change func()) {
	synctest.Wait()
	s.locked(change)
	if s.changed {
		s.changed = false
		s.manager.Wake(s.clusterID)
	}
	synctest.Wait()
}

// step lets half a second pass.
func (s *sim) step() {
	s.act(func() {
		before := maps.Clone(s.slurm.nodes)
		s.runAgents()
		s.runJobs()
		if s.steps++; s.steps%2 == 0 {
			s.savePower()
		}
		for name, n := range s.slurm.nodes { // Slurm's hooks
			s.changed = s.changed || n.Power != before[name].Power && n.Power != slurm.Off || n.Power != slurm.On && n.Allocated && !before[name].Allocated
		}
	})
	time.Sleep(simStep)
}

func (s *sim) until(what string, done func() bool) {
	for deadline := time.Now().Add(10 * time.Minute); !s.t.Failed(); s.step() {
		var over bool
		if s.act(func() { over = done() }); over {
			return
		} else if time.Now().After(deadline) {
			s.fail("waited in vain for %s", what)
		}
		if !s.serverIsUp() {
			s.startServer()
		}
	}
	s.t.FailNow()
}

func (s *sim) settleOperations() {
	s.until("operations to end", func() bool {
		snapshot := s.snapshot()
		return snapshot == nil || len(snapshot.InProgress()) == 0
	})
}

func (s *sim) runAgents() {
	ctx := s.t.Context()
	for _, host := range slices.Sorted(maps.Keys(s.nodes)) {
		switch n := s.nodes[host]; {
		case n.dead || n.failure != nil || time.Now().Before(n.bootsAt):
		case !n.interruptAt.IsZero() && time.Now().After(n.interruptAt):
			s.crash(n)
		case !n.registered && s.serverIsUp():
			if !must(s.clusters.Instance(ctx, n.id)).State.Before(cluster.Terminating) { // the API refuses it the cluster's key
				continue
			}
			must(0, s.clusters.Record(ctx, cluster.Progress{InstanceID: n.id, State: cluster.Registered}))
			if n.registered = true; n.bad {
				n.bootsAt, s.changed = time.Now().Add(time.Hour), must(s.clusters.RecordBoot(ctx, n.id, link.Entry{Kind: link.EntryFailed, Text: "bad script"}))
			}
		case n.registered && !n.heard:
			n.heard, n.slurmdAt = true, time.Now()
			s.slurm.register(host)
		case n.heard && !n.booted && s.serverIsUp():
			n.booted, s.changed = true, must(s.clusters.RecordBoot(ctx, n.id, link.Entry{Kind: link.EntryBooted}))
		}
	}
}

func (s *sim) crash(n *simNode) {
	s.note("%s dies", n.host)
	n.dead, s.changed = true, s.cloud.Crash(n.id, 137)
}

func (s *sim) alive(host string) bool { return s.nodes[host] != nil && !s.nodes[host].dead }

func (s *sim) runJobs() {
	f := s.slurm
	for _, job := range f.jobs {
		switch job.State {
		case slurm.JobPending:
			free := slices.DeleteFunc(slices.Sorted(maps.Keys(f.nodes)), func(name string) bool { return !f.available(name) })
			up := slices.DeleteFunc(slices.Clone(free), func(name string) bool { return f.nodes[name].Power != slurm.On })
			free = slices.Concat(up, slices.DeleteFunc(free, func(name string) bool { return slices.Contains(up, name) }))
			if len(free) >= job.size && !time.Now().Before(job.Eligible) {
				f.give(job, free[:job.size]...)
				s.note("job %d is given %s", job.ID, job.nodes)
			}
		case slurm.JobConfiguring:
			if !slices.ContainsFunc(job.nodes, func(name string) bool { return f.nodes[name].Power != slurm.On }) {
				job.State, job.began = slurm.JobRunning, time.Now()
				s.note("job %d begins", job.ID)
				s.checkBeginning(job)
			}
		case slurm.JobRunning:
			if time.Since(job.began) >= job.work && !slices.ContainsFunc(job.nodes, func(name string) bool { return !s.alive(name) }) {
				f.complete(job, jobDone)
			}
		case slurm.JobCompleting:
			f.confirm(job, s.alive)
		}
		f.recount()
	}
}

func (s *sim) savePower() {
	static := map[string]bool{}
	for _, g := range s.slurm.config.Groups {
		for index := 1; index <= g.Static; index++ {
			static[slurm.NodeName(g.Name, index)] = true
		}
	}
	for name, n := range s.slurm.nodes {
		if n.Busy() || n.Power != slurm.On {
			s.lastBusy[name] = time.Now()
		}
	}
	s.slurm.tick(func(name string) bool { return !static[name] && time.Since(s.lastBusy[name]) > simIdleTime })
}
