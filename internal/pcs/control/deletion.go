package control

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// cancelPatience is how long a deletion waits for its jobs to end: Slurm's KillWait, and as much again.
const cancelPatience = time.Minute

// deleteCluster ends all the cluster's instances and, in a later pass, once they have gone, deletes the rest.
func (p *pass) deleteCluster(ctx context.Context) error {
	record := p.instanceOfRole(link.Controller)
	if p.options.BeforeDeleting != nil && p.isAlive(record) && record.ID == p.controller.instanceID {
		p.options.BeforeDeleting(ctx, p.Cluster.ID)
	}
	// This comes before the controller is ended, as only the controller can say whether its volume has a database.
	keepsState, err := p.options.Clusters.RecordDeletion(ctx, p.Cluster, func() bool { return p.mayHaveAccounting(ctx) })
	if err != nil {
		return err
	}
	if _, err := p.end(ctx, p.Instances, cluster.NodeGroupDeletion, "its cluster was deleted"); err != nil {
		return err
	}
	if !p.view.Emptied || len(p.Instances) > 0 { // A termination may take its time, but not fail.
		return cmp.Or(p.view.TerminationErr(), p.view.Provider(p.Cluster.Provider).ListErr)
	}

	if err := p.options.Instances.Dismantle(ctx, p.Cluster, keepsState); err != nil {
		return err
	}
	if keepsState {
		p.options.Log.Info("the accounting database is kept, and `muster storage list` says how long")
	}
	if err := p.options.BootLogs.DeleteCluster(p.Cluster.ID); err != nil {
		return err
	}
	return p.finish(ctx, &p.Cluster.Resource, nil)
}

// mayHaveAccounting is false only if the cluster certainly has no accounting
// database. One that has switched accounting off still has its old one.
func (p *pass) mayHaveAccounting(ctx context.Context) bool {
	record := p.instanceOfRole(link.Controller)
	switch {
	case p.Cluster.Applied == nil: // It was never created, so it has run no job.
		return false
	case p.Cluster.Applied.Accounting == cluster.ModeStandard, !p.isAlive(record):
		return true
	}
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	has, err := slurm.HasAnyDatabase(ctx, p.options.Machine(record.ID))
	return has || err != nil
}

// deleteChildren takes the next step of any deletion of a queue or a group. SlurmErr is why Slurm is not to be asked, if it is not.
func (p *pass) deleteChildren(ctx context.Context, slurmErr error) (changed bool, err error) {
	isDeleting := func(r *cluster.Resource) bool { return r.Status == cluster.Deleting && r.ID != p.Cluster.ID }
	if !slices.ContainsFunc(p.InProgress(), isDeleting) {
		return false, nil
	}
	// Under the lock, no pass of the scaler that began before the deletion can still give a group an instance.
	err = p.withConfigLock(ctx, func() (err error) {
		if slurmErr == nil && p.NextChange() != nil { // See operate.
			changed = true
			return nil
		}
		for _, resource := range p.InProgress() {
			if !isDeleting(resource) {
				continue
			}
			changed, err = p.deleteChild(ctx, resource, slurmErr)
			if changed || err != nil {
				return err
			}
		}
		return nil
	})
	return changed, err
}

// deleteChild deletes a queue or a group once its jobs and then its instances have ended. It gets on without Slurm if it must.
func (p *pass) deleteChild(ctx context.Context, child *cluster.Resource, slurmErr error) (changed bool, err error) {
	if slurmErr == nil {
		var hasJobs bool
		hasJobs, slurmErr = p.clearJobs(ctx, child)
		if hasJobs && time.Since(child.ModifiedAt) < cancelPatience {
			p.lookAgain(loop.WhileChanging)
			return false, nil
		}
	}
	members := slices.DeleteFunc(slices.Clone(p.Instances), func(i *cluster.Instance) bool { return i.Compute.GroupID != child.ID })
	if len(members) > 0 {
		return p.endMembers(ctx, child, members)
	}
	if slurmErr == nil {
		slurmErr = p.apply(ctx, p.config(child))
	}
	if errors.Is(slurmErr, errWaiting) {
		return false, slurmErr
	}
	if slurmErr != nil {
		p.options.Log.Warn("deleting without Slurm", "name", child.Name, "error", slurmErr)
	}
	return true, p.finish(ctx, child, nil)
}

// endMembers ends the instances of a group that is being deleted. The instances loop wakes
// this one as they go, which may take minutes. Only one that is stuck fails the deletion.
func (p *pass) endMembers(ctx context.Context, group *cluster.Resource, members []*cluster.Instance) (changed bool, err error) {
	changed, err = p.end(ctx, members, cluster.NodeGroupDeletion, "its group was deleted")
	if changed || err != nil {
		return changed, err
	}
	for _, member := range members {
		if p.view.Of(member).Stuck {
			return true, p.finish(ctx, group, &cluster.ErrorInfo{Code: codeInternal, Message: p.view.TerminationErrOf(member.ID).Error()})
		}
	}
	return false, nil
}

// clearJobs takes the jobs out of a queue, or off the nodes of a group, and reports whether there were any.
func (p *pass) clearJobs(ctx context.Context, child *cluster.Resource) (hasJobs bool, err error) {
	// New jobs are kept out first, or each would take a cancelled one's place and be cancelled in turn.
	// A group that is being deleted is in no queue, but it may be in an administrator's partition.
	keepJobsOut := p.controller.slurm.RemoveFromPartitions
	if child.Kind == cluster.KindQueue {
		keepJobsOut = p.controller.slurm.CloseQueue
	}
	if err := keepJobsOut(ctx, child.Name); err != nil { // The partition may have left Slurm already.
		p.options.Log.Debug("cannot keep new jobs out", "name", child.Name, "error", err)
	}
	jobs, err := p.controller.slurm.Jobs(ctx)
	if err != nil {
		return false, err
	}
	e := evictionFrom(child, jobs)
	if len(e.cancel) > 0 {
		err = p.controller.slurm.CancelJobs(ctx, e.cancel)
	}
	if len(e.sendBack) > 0 {
		err = errors.Join(err, p.controller.slurm.SendBack(ctx, e.sendBack))
	}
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
		case job.State == slurm.JobConfiguring && !job.Interactive: // If it has nowhere else to go, the next look finds it pending.
			e.sendBack = append(e.sendBack, job)
		default:
			e.cancel = append(e.cancel, job.Ref)
		}
	}
	return e
}

// demandsGroup reports whether a job's --nodelist leaves it too few nodes outside a group.
func demandsGroup(job slurm.Job, group string) bool {
	named, _ := slurm.ExpandHostlist(job.NamedNodes) // A list that cannot be read has none of our names.
	others := len(named) - len(slurm.InGroups(named, group))
	return others < min(len(named), job.NodeCount)
}
