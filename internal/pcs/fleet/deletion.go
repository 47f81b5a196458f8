package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// cancelPatience is how long a deletion waits for its jobs to end: Slurm's KillWait, and as much again.
const cancelPatience = time.Minute

// deleteChildren takes the next step of any deletion. SlurmErr is why Slurm is not to be asked, if it is not.
func (r *reconciler) deleteChildren(ctx context.Context, slurmErr error) (changed bool, err error) {
	for _, resource := range r.InProgress() {
		if resource.Status != cluster.Deleting {
			continue
		}
		if changed, err := r.deleteChild(ctx, resource, slurmErr); changed || err != nil {
			return true, err
		}
	}
	return false, nil
}

// deleteChild deletes a queue or a group once its jobs and instances have ended. It
// gets on without Slurm if it must: a broken cluster is the one most in need of deleting.
func (r *reconciler) deleteChild(ctx context.Context, child *cluster.Resource, slurmErr error) (changed bool, err error) {
	if slurmErr == nil {
		var hasJobs bool
		hasJobs, slurmErr = r.clearJobs(ctx, child)
		if hasJobs && time.Since(child.ModifiedAt) < cancelPatience {
			return false, nil
		}
	}
	if members := r.instancesWhere(func(i *cluster.Instance) bool { return i.Compute.GroupID == child.ID }); len(members) > 0 {
		unmarked := slices.DeleteFunc(members, func(i *cluster.Instance) bool { return i.State == cluster.Terminating })
		return len(unmarked) > 0, r.mark(ctx, endAll(unmarked, cluster.NodeGroupDeletion, "its group was deleted"))
	}
	if slurmErr == nil {
		slurmErr = r.apply(ctx, r.config(child))
	}
	if slurmErr != nil {
		r.Log.Warn("deleting without Slurm", "name", child.Name, "error", slurmErr)
	}
	return true, r.finish(ctx, child, nil)
}

// clearJobs takes the jobs out of a queue, or off the nodes of a group, and reports whether there were any.
func (r *reconciler) clearJobs(ctx context.Context, child *cluster.Resource) (hasJobs bool, err error) {
	// New jobs are kept out first, or each would take a cancelled one's place and be cancelled in turn.
	// A group that is being deleted is in no queue, but it may be in an administrator's partition.
	keepJobsOut := r.scheduler.RemoveFromPartitions
	if child.Kind == cluster.KindQueue {
		keepJobsOut = r.scheduler.CloseQueue
	}
	if err := keepJobsOut(ctx, child.Name); err != nil { // as for a partition that has left Slurm already
		r.Log.Debug("cannot keep new jobs out", "name", child.Name, "error", err)
	}
	jobs, err := r.scheduler.Jobs(ctx)
	if err != nil {
		return false, err
	}
	e := evictionFrom(child, jobs)
	err = errors.Join(ifAny(ctx, e.cancel, r.scheduler.CancelJobs), ifAny(ctx, e.sendBack, r.scheduler.SendBack))
	return len(e.cancel)+len(e.sendBack)+e.completing > 0, err
}

// eviction is what a deletion does to jobs. It leaves alone every job that can run elsewhere.
type eviction struct {
	cancel   []slurm.JobRef
	sendBack []slurm.Job
	// completing counts the jobs that are only waited for. To cancel one that is being requeued would end its next run too.
	completing int
}

func evictionFrom(child *cluster.Resource, jobs []slurm.Job) (e eviction) {
	for _, job := range jobs {
		within := job.Queue == child.Name
		if child.Kind == cluster.KindGroup {
			within = len(slurm.InGroups(job.NodeNames(), child.Name)) > 0 || job.State == slurm.JobPending && demandsGroup(job, child.Name)
		}
		switch {
		case !within:
		case job.State == slurm.JobCompleting:
			e.completing++
		case job.State == slurm.JobConfiguring && !job.Interactive: // if it has nowhere else to go, the next look finds it pending
			e.sendBack = append(e.sendBack, job)
		default:
			e.cancel = append(e.cancel, job.Ref)
		}
	}
	return e
}

// demandsGroup reports whether a job's --nodelist leaves it too few nodes outside a group.
func demandsGroup(job slurm.Job, group string) bool {
	named, _ := slurm.ExpandHostlist(job.NamedNodes) // one that cannot be read has none of our names
	others := len(named) - len(slurm.InGroups(named, group))
	return others < min(len(named), job.NodeCount)
}
