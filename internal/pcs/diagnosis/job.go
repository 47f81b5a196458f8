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
			"the cluster %s has no job %d that waits or runs; `muster exec %s -- squeue -t all` lists recent ones", f.Cluster.Name, id, f.Cluster.Name)
	}
	job, subject := f.Jobs[i], fmt.Sprintf("Job %d (%s)", id, f.Jobs[i].Name)
	switch job.State {
	case slurm.JobPending:
		return Explanation{fmt.Sprintf("%s is waiting in the queue %s.", subject, job.Queue), f.whyPending(job)}, nil
	case slurm.JobConfiguring:
		return Explanation{fmt.Sprintf("%s is waiting for %s to boot.", subject, job.Nodes), f.whyConfiguring(job)}, nil
	default:
		return Explanation{fmt.Sprintf("%s is not waiting: it is %s on %s.", subject, job.State, job.Nodes), []Cause{}}, nil
	}
}

func (f Facts) whyConfiguring(job slurm.Job) []Cause {
	names, causes := job.NodeNames(), []Cause{}
	if note, ours := strings.CutPrefix(job.Note, slurm.ReasonPrefix); ours {
		causes = append(causes, Cause{
			Text: "Not all its nodes can be launched: " + note + ".",
			Fix:  "Muster tries again within a minute. A job of srun or salloc keeps the nodes that it was given; submitted anew, it may get others.",
		})
	}
	for _, g := range f.GroupsOfQueues(job.Queue) {
		if g.Boots.Breaker.Failures > 0 && slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, g.Name+"-") }) {
			causes = append(causes, f.failedBoots(g))
		}
	}
	return append(causes, f.booting(slices.DeleteFunc(slices.Clone(f.Instances), func(i *cluster.Instance) bool { return !slices.Contains(names, i.Hostname) }))...)
}

func (f Facts) whyPending(job slurm.Job) (causes []Cause) {
	groups, most := f.GroupsOfQueues(job.Queue), 0
	if len(groups) == 0 {
		causes = append(causes, Cause{Text: "The queue has no compute node group.", Fix: "Update the queue to give it one."})
	}
	for _, g := range groups {
		if most += g.Spec.Scaling.Max; !job.Held {
			causes = append(causes, f.obstacles(g)...)
		}
	}
	meaning, fix := slurm.ExplainReason(job)
	if fix == "" && len(causes) == 0 && (job.Reason == "Resources" || job.Reason == "PartitionNodeLimit") {
		fix = fmt.Sprintf("The queue's groups have at most %d nodes; raising a maxInstanceCount makes room.", most)
	}
	return append(causes, Cause{Text: strings.TrimSuffix("Slurm's reason is "+cmp.Or(job.Reason, "None")+": "+meaning, ": ") + ".", Fix: fix})
}
