package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// ExplainJob says why a job waits, or that it does not.
func (f Facts) ExplainJob(id int) (Explanation, error) {
	if f.SlurmErr != nil {
		return Explanation{fmt.Sprintf("Job %d cannot be looked up.", id), []Cause{f.slurmIsAway()}}, nil
	}
	i := slices.IndexFunc(f.Jobs, func(job slurm.Job) bool { return job.ID == id })
	if i < 0 {
		return Explanation{}, fault.NotFound(fault.Resource{Type: "Job", ID: strconv.Itoa(id)},
			"the cluster %s has no job %d that waits, runs or has just ended; `muster exec %s -- squeue -t all` lists those",
			f.Cluster.Name, id, f.Cluster.Name)
	}
	job := f.Jobs[i]
	subject := fmt.Sprintf("Job %d (%s)", id, job.Name)
	switch job.State {
	case slurm.JobPending:
		return Explanation{fmt.Sprintf("%s is waiting in the queue %s.", subject, job.Queue), f.whyPending(job)}, nil
	case slurm.JobConfiguring:
		return Explanation{fmt.Sprintf("%s is waiting for %s to boot.", subject, job.Nodes), f.whyConfiguring(job)}, nil
	default:
		return Explanation{fmt.Sprintf("%s is not waiting: it is %s on %s.", subject, job.State, job.Nodes), f.limitsMet(job, f.Instances)}, nil
	}
}

// whyConfiguring explains a job that has been given its nodes, and waits for them to boot.
func (f Facts) whyConfiguring(job slurm.Job) []Cause {
	causes := []Cause{}
	// Muster writes into a job's AdminComment why it cannot launch the job's nodes.
	if note, ours := strings.CutPrefix(job.Note, slurm.ReasonPrefix); ours {
		causes = append(causes, Cause{
			Text: "Not all its nodes can be launched: " + note + ".",
			Fix: "Muster tries again within a minute. " +
				"A job of srun or salloc keeps the nodes that it was given; submitted anew, it may get others.",
		})
	}
	nodes := job.NodeNames()
	for _, g := range f.GroupsOfQueues(job.Queue) {
		usesGroup := slices.ContainsFunc(nodes, func(name string) bool { return strings.HasPrefix(name, g.Name+"-") })
		if usesGroup && g.Boots.Breaker.Failures > 0 {
			causes = append(causes, f.failedBoots(g))
		}
	}
	instances := f.instancesWhere(func(i *cluster.Instance) bool { return slices.Contains(nodes, i.Hostname) })
	return append(causes, f.booting(instances)...)
}

// whyPending explains a job that has no nodes yet: first by what Muster knows of its groups, and last by Slurm's own reason.
func (f Facts) whyPending(job slurm.Job) (causes []Cause) {
	if job.HoldCause() != "" {
		return []Cause{f.heldAsNodeKiller(job)}
	}
	groups := f.GroupsOfQueues(job.Queue)
	if len(groups) == 0 {
		causes = append(causes, Cause{Text: "The queue has no compute node group.", Fix: "Update the queue to give it one."})
	}
	maxNodes := 0
	for _, g := range groups {
		maxNodes += g.Spec.Scaling.Max
		// A job that is held would wait even if its groups had no trouble.
		if !job.Held {
			causes = append(causes, f.obstacles(g)...)
		}
	}

	meaning, fix := slurm.ExplainReason(job)
	text := "Slurm's reason is " + cmp.Or(job.Reason, "None")
	if meaning != "" {
		text += ": " + meaning
	}
	// A higher maximum helps only if nothing else stands in the way.
	lacksNodes := job.Reason == "Resources" || job.Reason == "PartitionNodeLimit"
	if lacksNodes && fix == "" && len(causes) == 0 {
		fix = fmt.Sprintf("The queue's groups have at most %d nodes; raising a maxInstanceCount makes room.", maxNodes)
	}
	return append(causes, Cause{Text: text + ".", Fix: fix})
}
