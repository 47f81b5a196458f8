package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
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
	// err fails every command, and reject every trial.
	err, reject error
	config      slurm.Config
	// wire, unless it is nil, carries each command: it decides whether and when do is called.
	wire func(ctx context.Context, command string, do func()) error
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

const (
	jobDone     = "COMPLETED"
	jobLost     = "NODE_FAIL"
	requeueHold = 31 * time.Second
	jobsPerNode = 2
)

func newFakeSlurm() *fakeSlurm {
	return &fakeSlurm{nodes: map[string]slurm.Node{}, fenced: map[string]bool{}}
}

func (f *fakeSlurm) command(ctx context.Context, do func(), words ...any) error {
	if f.err != nil {
		return f.err
	} else if f.wire != nil {
		return f.wire(ctx, strings.TrimSpace(fmt.Sprintln(words...)), do)
	}
	do()
	return nil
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

func (f *fakeSlurm) update(ctx context.Context, verb string, names []string, change func(name string, n *slurm.Node)) error {
	return f.command(ctx, func() { f.edit(names, change) }, verb, names)
}

func (f *fakeSlurm) updateJobs(ctx context.Context, verb string, refs []slurm.JobRef, change func(*fakeJob)) error {
	return f.command(ctx, func() {
		for _, job := range f.jobs {
			if slices.Contains(refs, job.Ref) {
				change(job)
			}
		}
		f.recount()
	}, verb, refs)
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
	return known && !n.OutOfService() && !f.fenced[name] && n.Power != slurm.PoweringDown && !n.Completing && len(f.jobsOn(name)) < jobsPerNode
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
	if job.State, job.outcome = slurm.JobCompleting, outcome; outcome == slurm.JobPending {
		job.restarts++
	}
	f.confirm(job, func(name string) bool { return f.nodes[name].Down })
}

// confirm takes a completing job off some of its nodes.
func (f *fakeSlurm) confirm(job *fakeJob, confirms func(name string) bool) {
	if job.nodes = slices.DeleteFunc(job.nodes, confirms); len(job.nodes) == 0 {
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
		n.Power, n.Silent, n.Down, n.Booted, f.fenced[name] = slurm.On, false, false, time.Now(), false
		f.nodes[name] = n
	}
}

func (f *fakeSlurm) Nodes(ctx context.Context) (nodes map[string]slurm.Node, err error) {
	err = f.command(ctx, func() { nodes = maps.Clone(f.nodes) }, "nodes")
	return nodes, err
}

func (f *fakeSlurm) Drain(ctx context.Context, nodes []string, reason string) error {
	return f.update(ctx, "drain", nodes, func(name string, n *slurm.Node) {
		if n.Drained, n.Reason = true, reason; n.Power == slurm.Off || n.Power == slurm.PoweringUp {
			f.killJobs(name, reason, nil)
		}
	})
}

func (f *fakeSlurm) Relabel(ctx context.Context, nodes []string, reason string) error {
	return f.update(ctx, "relabel", nodes, func(_ string, n *slurm.Node) { n.Reason = reason })
}

func (f *fakeSlurm) Fence(ctx context.Context, nodes []string) error {
	return f.update(ctx, "fence", nodes, func(name string, n *slurm.Node) { n.Silent, f.fenced[name] = true, true })
}

func (f *fakeSlurm) Disconnect(ctx context.Context, nodes []string) error {
	return f.update(ctx, "disconnect", nodes, func(string, *slurm.Node) {})
}

func (f *fakeSlurm) Resume(ctx context.Context, nodes []string) error {
	return f.update(ctx, "resume", nodes, func(_ string, n *slurm.Node) {
		if n.Drained, n.Down, n.Reason = false, false, ""; n.Power == slurm.PoweringDown {
			n.Power = slurm.Off
		}
	})
}

func (f *fakeSlurm) Release(ctx context.Context, nodes []string) error {
	return f.update(ctx, "release", nodes, func(name string, n *slurm.Node) {
		n.Drained, n.Down, n.Reason, f.fenced[name] = false, false, "", false
	})
}

func (f *fakeSlurm) PowerDown(ctx context.Context, nodes []string) error {
	return f.update(ctx, "power down", nodes, func(name string, n *slurm.Node) {
		if n.Power != slurm.PoweringDown {
			n.PowerDownAsked, f.fenced[name] = true, f.fenced[name] || !n.Allocated
		}
	})
}

func (f *fakeSlurm) Reset(ctx context.Context, nodes []string, reason string, unbegun []slurm.Job) error {
	return f.update(ctx, "reset", nodes, func(name string, n *slurm.Node) {
		f.killJobs(name, reason, slurm.RefsOf(unbegun))
		n.Down, n.Reason, n.PowerDownAsked = true, reason, n.Power != slurm.PoweringDown
		if n.Power == slurm.PoweringUp { // with that flag cleared it has none, as a node that is up
			n.Power = slurm.On
		}
	})
}

func (f *fakeSlurm) Try(context.Context, slurm.Config, slurm.Config, []byte) error { return f.reject }

func (f *fakeSlurm) Apply(ctx context.Context, config slurm.Config, _ []byte) error {
	same := func(a, b slurm.Group) bool { return a.Name == b.Name && a.Nodes == b.Nodes && a.Static == b.Static }
	if f.err == nil && slices.EqualFunc(f.config.Groups, config.Groups, same) { // the real one then sends no command
		f.config = config
		return nil
	}
	return f.command(ctx, func() {
		f.config = config
		f.define(config.Groups...)
		f.recount()
	}, "apply")
}

func (f *fakeSlurm) Jobs(ctx context.Context) (jobs []slurm.Job, err error) {
	err = f.command(ctx, func() {
		jobs = slices.Grow(jobs, len(f.jobs))
		for _, job := range f.jobs {
			if job.Nodes = strings.Join(job.nodes, ","); !job.finished() {
				jobs = append(jobs, job.Job)
			}
		}
	}, "jobs")
	return jobs, err
}

func (j *fakeJob) finished() bool { return j.State == j.outcome && j.State != slurm.JobPending }

func (f *fakeSlurm) requeue(ctx context.Context, jobs []slurm.JobRef, may func(*fakeJob) bool) error {
	return f.updateJobs(ctx, "requeue", jobs, func(job *fakeJob) {
		if may(job) {
			f.complete(job, slurm.JobPending)
		}
	})
}

func (f *fakeSlurm) Requeue(ctx context.Context, jobs []slurm.JobRef) error {
	return f.requeue(ctx, jobs, func(job *fakeJob) bool { return job.Requeues && job.Runs() })
}

func (f *fakeSlurm) RunAgain(ctx context.Context, jobs []slurm.JobRef) error {
	return f.requeue(ctx, jobs, func(job *fakeJob) bool { return job.Requeues && job.State != slurm.JobPending })
}

func (f *fakeSlurm) SendBack(ctx context.Context, unbegun []slurm.Job) error {
	return f.requeue(ctx, slurm.RefsOf(unbegun), func(job *fakeJob) bool { return job.State == slurm.JobConfiguring })
}

func (f *fakeSlurm) Terminate(ctx context.Context, jobs []slurm.JobRef) error {
	return f.updateJobs(ctx, "terminate", jobs, func(job *fakeJob) {
		if job.Runs() {
			f.complete(job, jobLost)
		}
	})
}

func (f *fakeSlurm) StartAfter(ctx context.Context, jobs []slurm.JobRef, wait time.Duration) error {
	return f.updateJobs(ctx, "hasten", jobs, func(job *fakeJob) { job.Eligible = time.Now().Add(wait) })
}

func (f *fakeSlurm) CancelJobs(ctx context.Context, jobs []slurm.JobRef) error {
	return f.updateJobs(ctx, "cancel", jobs, func(job *fakeJob) { f.complete(job, "CANCELLED") })
}

func (f *fakeSlurm) NoteJobs(ctx context.Context, jobs []slurm.JobRef, note string) error {
	return f.updateJobs(ctx, "note", jobs, func(job *fakeJob) { job.Note = note })
}

func (f *fakeSlurm) Notify(context.Context, int, string) error          { return f.err }
func (f *fakeSlurm) CloseQueue(context.Context, string) error           { return f.err }
func (f *fakeSlurm) RemoveFromPartitions(context.Context, string) error { return f.err }
func (f *fakeSlurm) Notices() []slurm.Notice                            { return nil }
