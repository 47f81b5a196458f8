package muster

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/diagnosis"
	"github.com/muster-hpc/muster/internal/slurm"
)

func (a api) listJobs(ctx context.Context, r *wire.Request, in client.JobsRequest) (client.JobList, error) {
	if in.State != "" && in.State != client.JobsWaiting && in.State != client.JobsRunning {
		return client.JobList{}, fault.Invalid("state", "must be %s or %s, not %.40q", client.JobsWaiting, client.JobsRunning, in.State)
	}
	snapshot, err := a.findSnapshot(ctx, r.Region, in.Cluster)
	if err != nil {
		return client.JobList{}, err
	}
	if err := checkJobFilter(in, snapshot); err != nil {
		return client.JobList{}, err
	}
	seen := a.recentView(ctx, snapshot)
	if seen.err != nil {
		return client.JobList{}, slurmIsAway(snapshot, seen.err)
	}
	return a.explainer(snapshot, seen).list(seen.jobs, in)
}

// checkJobFilter keeps a misspelt name from reading as a queue or node with no jobs.
func checkJobFilter(in client.JobsRequest, snapshot *cluster.Snapshot) error {
	if in.Queue != "" && !slices.ContainsFunc(snapshot.Queues, func(q *cluster.Queue) bool { return q.Name == in.Queue }) {
		return fault.NotFound(fault.Resource{}, "the cluster %s has no queue %.40q; `muster status` lists them",
			snapshot.Cluster.Name, in.Queue)
	}
	if in.Node == "" {
		return nil
	}
	var names []string
	for _, node := range slurmNodes(snapshot, nil) {
		names = append(names, node.Name)
	}
	if !slices.Contains(names, in.Node) {
		return noSuchNode(snapshot, in.Node, names)
	}
	return nil
}

func matchesFilter(in client.JobsRequest, job *slurm.Job) bool {
	switch {
	case in.Job != 0 && job.ID != in.Job,
		in.State != "" && job.Waits() != (in.State == client.JobsWaiting),
		in.Queue != "" && !slices.Contains(job.Queues(), in.Queue):
		return false
	case in.Node == "":
		return true
	}
	return slices.Contains(job.NodeNames(), in.Node)
}

// explainer gives each waiting job its chief cause. Thousands wait alike, and are explained once.
type explainer struct {
	facts diagnosis.Facts
	known map[situation]diagnosis.Cause
}

// situation is what a job's explanation depends on, but for its id.
type situation struct{ queue, state, reason, note, nodes string }

func situationOf(job *slurm.Job) situation {
	return situation{job.Queue, job.State, job.Reason, job.Note, job.Nodes}
}

func (a api) explainer(snapshot *cluster.Snapshot, seen slurmView) explainer {
	return explainer{diagnosis.Facts{Snapshot: snapshot, Nodes: seen.nodes, BootLogs: a.BootLogs}, map[situation]diagnosis.Cause{}}
}

func (e explainer) causes(job *slurm.Job) []diagnosis.Cause {
	e.facts.Jobs = []slurm.Job{*job}
	explanation, _ := e.facts.ExplainJob(job.ID) // it fails only for a job that the facts lack
	return explanation.Causes
}

func (e explainer) why(job *slurm.Job) diagnosis.Cause {
	if cause, known := e.known[situationOf(job)]; known {
		return cause
	}
	cause := chiefCause(job, e.causes(job))
	e.known[situationOf(job)] = cause
	return cause
}

// chiefCause chooses among causes that end, for a pending job, with Slurm's own reason.
// What is wrong with a queue's nodes is not why a job that is held waits.
func chiefCause(job *slurm.Job, causes []diagnosis.Cause) diagnosis.Cause {
	switch {
	case len(causes) == 0:
		return diagnosis.Cause{Text: "Its nodes are booting."}
	case job.State == slurm.JobConfiguring, job.WaitsForNodes() && len(causes) > 1:
		return causes[0]
	}
	cause := causes[len(causes)-1]
	if meaning, _ := slurm.ExplainReason(*job); meaning != "" {
		cause.Text = strings.ToUpper(meaning[:1]) + meaning[1:] + "."
	}
	return cause
}

func (e explainer) list(jobs []slurm.Job, in client.JobsRequest) (client.JobList, error) {
	var matching []*slurm.Job
	for i := range jobs {
		if matchesFilter(in, &jobs[i]) {
			matching = append(matching, &jobs[i])
		}
	}
	matching, total, err := page(in.Paging, matching, func(j *slurm.Job) string {
		return strings.Join([]string{j.Label, j.Name, j.User, j.Queue, j.State, j.Reason, j.Nodes}, " ")
	})
	list := client.JobList{Jobs: []client.JobDetail{}, Total: total}
	for _, j := range matching {
		detail := client.JobDetail{
			Job:       jobOf(*j),
			NodeCount: j.NodeCount, CPUs: j.CPUs, TimeLimit: j.TimeLimit, SubmittedAt: j.Submitted, StartedAt: j.Started,
		}
		if j.Waits() {
			detail.Why = e.why(j).Text
		}
		if j.Waits() && in.Job != 0 {
			detail.Causes = e.causes(j)
		}
		list.Jobs = append(list.Jobs, detail)
	}
	return list, err
}

const mostWaits = 6

// waits sums up why jobs wait. It explains only the first job of each set that waits alike.
func (e explainer) waits(jobs []slurm.Job) []client.Wait {
	type jobSet struct {
		first *slurm.Job
		size  int
	}
	var sets []*jobSet
	bySituation := map[situation]*jobSet{}
	for i := range jobs {
		if job := &jobs[i]; job.Waits() {
			key := situationOf(job)
			key.nodes = "" // jobs whose nodes boot are one set
			if bySituation[key] == nil {
				bySituation[key] = &jobSet{first: job}
				sets = append(sets, bySituation[key])
			}
			bySituation[key].size++
		}
	}
	// The job at the head of a queue is alone in its reason, and the rest wait behind it.
	slices.SortStableFunc(sets, func(a, b *jobSet) int {
		return cmp.Or(compareBools(b.first.WaitsForNodes(), a.first.WaitsForNodes()), cmp.Compare(b.size, a.size))
	})
	waits := []client.Wait{}
	for _, c := range sets {
		wait := client.Wait{Queue: c.first.Queue, Jobs: c.size, FirstJob: c.first.ID, Why: e.why(c.first)}
		if i := slices.IndexFunc(waits, func(w client.Wait) bool { return w.Queue == wait.Queue && w.Why.Text == wait.Why.Text }); i >= 0 {
			waits[i].Jobs += wait.Jobs
			continue
		}
		waits = append(waits, wait)
		if len(waits) == mostWaits {
			break
		}
	}
	return waits
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func jobOf(j slurm.Job) client.Job {
	return client.Job{
		ID: j.ID, Label: j.Label, Name: j.Name, User: j.User, Queue: j.Queue,
		State: j.State, Reason: j.Reason, Nodes: j.Nodes, Note: j.Note,
	}
}
