package simulation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// This file has the commands that the loops give to the fake Slurm.

func (f *fakeSlurm) command(ctx context.Context, do func(), words ...any) error {
	return f.wire.send(ctx, strings.TrimSpace(fmt.Sprintln(words...)), do)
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

func (f *fakeSlurm) Nodes(ctx context.Context) (nodes map[string]slurm.Node, err error) {
	err = f.command(ctx, func() { nodes = maps.Clone(f.nodes) }, "nodes")
	return nodes, err
}

func (f *fakeSlurm) Drain(ctx context.Context, nodes []string, reason string) error {
	return f.update(ctx, "drain", nodes, func(name string, n *slurm.Node) {
		n.Drained, n.Reason = true, reason
		if n.Power == slurm.Off || n.Power == slurm.PoweringUp {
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
		n.Drained, n.Down, n.Reason = false, false, ""
		if n.Power == slurm.PoweringDown {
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

func (f *fakeSlurm) Try(context.Context, slurm.Config, slurm.Config, []byte) error {
	var rejection error
	err := f.wire.peek(func() { rejection = f.reject })
	return cmp.Or(err, rejection)
}

func (f *fakeSlurm) Apply(ctx context.Context, config slurm.Config, _ []byte) error {
	same := func(a, b slurm.Group) bool { return a.Name == b.Name && a.Nodes == b.Nodes && a.Static == b.Static }
	var unchanged bool
	err := f.wire.peek(func() {
		unchanged = slices.EqualFunc(f.config.Groups, config.Groups, same)
		if unchanged {
			f.config = config
		}
	})
	if err != nil || unchanged { // the real one then sends no command
		return err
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
			job.Nodes, job.Held = strings.Join(job.nodes, ","), job.HasHold && job.State == slurm.JobPending
			if !job.finished() {
				jobs = append(jobs, job.Job)
			}
		}
	}, "jobs")
	return jobs, err
}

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

func (f *fakeSlurm) WarnJobs(ctx context.Context, jobs []slurm.JobRef) error {
	return f.updateJobs(ctx, "terminate", jobs, func(job *fakeJob) {
		if job.Runs() {
			f.complete(job, jobLost)
		}
	})
}

func (f *fakeSlurm) StartAfter(ctx context.Context, jobs []slurm.JobRef, wait time.Duration) error {
	return f.updateJobs(ctx, "hasten", jobs, func(job *fakeJob) { job.Eligible = time.Now().Add(wait) })
}

func (f *fakeSlurm) HoldJob(ctx context.Context, held slurm.Job, cause string) error {
	return f.updateJobs(ctx, "hold", []slurm.JobRef{held.Ref}, func(job *fakeJob) {
		job.HasHold, job.Note = true, held.NoteWithHold(cause)
	})
}

func (f *fakeSlurm) CancelJobs(ctx context.Context, jobs []slurm.JobRef) error {
	return f.updateJobs(ctx, "cancel", jobs, func(job *fakeJob) { f.complete(job, "CANCELLED") })
}

func (f *fakeSlurm) NoteJobs(ctx context.Context, jobs []slurm.JobRef, note string) error {
	return f.updateJobs(ctx, "note", jobs, func(job *fakeJob) { job.Note = note })
}

func (f *fakeSlurm) Notify(context.Context, int, string) error { return f.wire.peek(func() {}) }
func (f *fakeSlurm) CloseQueue(context.Context, string) error  { return f.wire.peek(func() {}) }
func (f *fakeSlurm) RemoveFromPartitions(context.Context, string) error {
	return f.wire.peek(func() {})
}
func (f *fakeSlurm) Notices() []slurm.Notice { return nil }
