package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// fakeSlurm keeps the states of nodes and jobs as slurmctld 24.11 does. The
// end-to-end tests hold the real one to the same steps.
type fakeSlurm struct {
	nodes map[string]slurm.Node
	// fenced has the nodes that get no job, though nothing in their state need say so.
	fenced map[string]bool
	jobs   []*fakeJob
	config slurm.Config
	// reject fails every trial of a configuration.
	reject error
	// wire carries each command to this Slurm.
	wire slurmWire
	// onKill, unless it is nil, is told of each job that the loss of a node ends, before it does.
	onKill func(job *fakeJob, node, reason string, requeued bool)
}

type fakeJob struct {
	slurm.Job
	size  int
	work  time.Duration
	nodes []string
	// began is when its script last started.
	began time.Time
	// outcome is the state that follows once it has completed, or now if it has finished.
	outcome  string
	restarts int
}

func (j *fakeJob) finished() bool { return j.State == j.outcome && j.State != slurm.JobPending }

const (
	jobDone     = "COMPLETED"
	jobLost     = "NODE_FAIL"
	requeueHold = 31 * time.Second
	jobsPerNode = 2
)

// slurmWire decides whether and when a command is carried out. It calls do under the lock that guards the Slurm.
type slurmWire interface {
	send(ctx context.Context, command string, do func()) error
	// peek is for what takes no time, and changes nothing that a job or a node could notice.
	peek(do func()) error
}

// directWire carries out every command at once.
type directWire struct{ sync.Mutex }

func (w *directWire) send(_ context.Context, _ string, do func()) error { return w.peek(do) }

func (w *directWire) peek(do func()) error {
	w.Lock()
	defer w.Unlock()
	do()
	return nil
}

func newFakeSlurm(wire slurmWire) *fakeSlurm {
	return &fakeSlurm{nodes: map[string]slurm.Node{}, fenced: map[string]bool{}, wire: wire}
}

func (f *fakeSlurm) edit(names []string, change func(name string, n *slurm.Node)) {
	for _, name := range names {
		if node, known := f.nodes[name]; known {
			change(name, &node)
			f.nodes[name] = node
		}
	}
	f.recount()
}

func (f *fakeSlurm) jobsOn(name string) (jobs []*fakeJob) {
	for _, job := range f.jobs {
		if slices.Contains(job.nodes, name) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// recount works out from the jobs which nodes are busy.
func (f *fakeSlurm) recount() {
	for name, n := range f.nodes {
		n.Allocated, n.Completing = false, false
		for _, job := range f.jobsOn(name) {
			completing := job.State == slurm.JobCompleting
			n.Allocated, n.Completing = n.Allocated || !completing, n.Completing || completing
		}
		f.nodes[name] = n
	}
}

// define makes the nodes those of the groups, keeping the state of those that stay.
func (f *fakeSlurm) define(groups ...slurm.Group) {
	nodes := map[string]slurm.Node{}
	for _, g := range groups {
		for i := 1; i <= g.Nodes; i++ {
			nodes[slurm.NodeName(g.Name, i)] = f.nodes[slurm.NodeName(g.Name, i)]
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.nodes)) {
		if _, stays := nodes[name]; !stays {
			f.killJobs(name, "dropped", nil)
			delete(f.fenced, name)
		}
	}
	f.nodes = nodes
}

func (f *fakeSlurm) submit(job fakeJob) *fakeJob {
	job.ID = len(f.jobs) + 1
	job.Ref, job.State, job.Queue = slurm.JobRef(fmt.Sprint(job.ID)), slurm.JobPending, "batch"
	f.jobs = append(f.jobs, &job)
	return &job
}

func (f *fakeSlurm) available(name string) bool {
	n, known := f.nodes[name]
	inService := known && !n.OutOfService() && !f.fenced[name]
	return inService && n.Power != slurm.PoweringDown && !n.Completing && len(f.jobsOn(name)) < jobsPerNode
}

func (f *fakeSlurm) give(job *fakeJob, nodes ...string) {
	job.State, job.nodes, job.Started = slurm.JobConfiguring, nodes, time.Now().Truncate(time.Second)
	f.recount()
}

// allocate gives a node a job, if Slurm would.
func (f *fakeSlurm) allocate(name string) {
	if f.available(name) {
		f.give(f.submit(fakeJob{Job: slurm.Job{Requeues: true}, size: 1}), name)
	}
}

// complete ends a job's run. Its nodes that are up have yet to confirm that.
func (f *fakeSlurm) complete(job *fakeJob, outcome string) {
	if job.State == slurm.JobConfiguring {
		job.nodes = nil
	}
	job.State, job.outcome = slurm.JobCompleting, outcome
	if outcome == slurm.JobPending {
		job.restarts++
	}
	f.confirm(job, func(name string) bool { return f.nodes[name].Down })
}

// confirm takes a completing job off some of its nodes.
func (f *fakeSlurm) confirm(job *fakeJob, confirms func(name string) bool) {
	job.nodes = slices.DeleteFunc(job.nodes, confirms)
	if len(job.nodes) == 0 {
		job.State, job.Eligible = job.outcome, time.Now().Add(requeueHold)
	}
}

func (f *fakeSlurm) killJobs(name, reason string, keep []slurm.JobRef) {
	for _, job := range f.jobsOn(name) {
		if job.State != slurm.JobCompleting {
			outcome := jobLost
			if job.Requeues || slices.Contains(keep, job.Ref) {
				outcome = slurm.JobPending
			}
			if f.onKill != nil {
				f.onKill(job, name, reason, outcome == slurm.JobPending)
			}
			f.complete(job, outcome)
		}
		f.confirm(job, func(other string) bool { return other == name })
	}
}

// tick is a pass of the power-saving thread, for which idle says whose idle time has run out.
func (f *fakeSlurm) tick(idle func(name string) bool) {
	for name, n := range f.nodes {
		switch {
		case n.Power == slurm.PoweringDown:
			n.Power, f.fenced[name] = slurm.Off, false
		case n.Power == slurm.Off && n.Allocated:
			n.Power, n.Silent = slurm.PoweringUp, true
		case n.Busy() || n.Power == slurm.PoweringUp:
		case n.PowerDownAsked:
			n.Power, n.PowerDownAsked, n.Drained, n.Silent = slurm.PoweringDown, false, false, false
		case n.Power == slurm.On && idle(name):
			n.Power, n.Silent = slurm.PoweringDown, false
		}
		f.nodes[name] = n
	}
}

// register is a slurmd's first message.
func (f *fakeSlurm) register(name string) {
	if n, known := f.nodes[name]; known && n.Power != slurm.PoweringDown && (!n.PowerDownAsked || n.Power == slurm.PoweringUp || n.Busy()) {
		n.Power, n.Silent, n.Down, n.SlurmdStarted, f.fenced[name] = slurm.On, false, false, time.Now(), false
		f.nodes[name] = n
	}
}
