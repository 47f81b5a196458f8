package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// The codes of errorInfo.
const (
	codeRejected = "InvalidSlurmConfiguration"
	codeBusy     = "NodesInUse"
	codeInternal = "InternalError"
)

// operationPatience is how long an operation is retried while passes fail.
const operationPatience = 10 * time.Second

// operate carries out the next operation that can go on. With none, it makes
// sure that Slurm runs what has been applied, which also completes a rollback.
func (r *reconciler) operate(ctx context.Context) (changed bool, err error) {
	// Creations and updates go first. One that a crash cut short may be in force
	// already, and applying anything else would take it back from under jobs.
	pending := r.InProgress()
	if i := slices.IndexFunc(pending, func(p *cluster.Resource) bool { return p.Status != cluster.Deleting }); i >= 0 {
		return true, r.carryOut(ctx, pending[i])
	}
	if changed, err := r.deleteChildren(ctx, nil); changed || err != nil {
		return true, err
	}
	if err := r.apply(ctx, r.config(nil)); err != nil {
		return false, err
	}
	return r.rotate(ctx)
}

func (r *reconciler) carryOut(ctx context.Context, resource *cluster.Resource) error {
	candidate := r.config(resource)
	if err := r.publishHosts(ctx, candidate); err != nil {
		return err
	}
	err := r.scheduler.Try(ctx, candidate, r.config(nil), r.Key)
	if rejection, ok := errors.AsType[*slurm.Rejection](err); ok {
		return r.finish(ctx, resource, &cluster.ErrorInfo{Code: codeRejected, Message: rejection.Error()})
	} else if err != nil {
		return err
	}
	if node, err := r.busyNode(ctx, candidate.ChangesGPUs(r.config(nil))); err != nil {
		return err
	} else if node != "" {
		return r.finish(ctx, resource, &cluster.ErrorInfo{
			Code: codeBusy, Message: "Slurm would end the jobs on " + node + " if its GPUs changed; update again when the group is idle, or create another",
		})
	}
	if err := r.apply(ctx, candidate); err != nil {
		return err
	}
	r.drainOutdated(ctx, resource)
	if r.mirrored.instanceID != "" && r.death(r.mirrored.instanceID) == "" { // before a user can be told that the group is ready
		r.mirrorMounts(ctx, r.mirrored.instanceID, resource)
	}
	return r.finish(ctx, resource, nil)
}

// busyNode returns a node of the named groups that has a job, or "".
func (r *reconciler) busyNode(ctx context.Context, groups []string) (string, error) {
	if len(groups) == 0 {
		return "", nil
	}
	jobs, err := r.scheduler.Jobs(ctx) // a node whose jobs are suspended reads as idle
	for _, job := range jobs {
		if nodes := slurm.InGroups(job.NodeNames(), groups...); len(nodes) > 0 {
			return nodes[0], nil
		}
	}
	return "", err
}

func (r *reconciler) finish(ctx context.Context, resource *cluster.Resource, failure *cluster.ErrorInfo) error {
	if err := r.Clusters.Finish(ctx, resource.ID, failure); err != nil {
		return err
	}
	log := r.Log.With("kind", resource.Kind.Noun(), "name", resource.Name, "was", resource.Status)
	if failure != nil {
		log.Warn("operation failed", "error", failure.Message)
		return nil
	}
	log.Info("operation done")
	delete(r.pauses, resource.ID) // the update may be the fix
	for _, notice := range r.Notices(r.host(), time.Now()) {
		if notice.Resource.ID == resource.ID && resource.Status != cluster.Deleting {
			log.Info("notice: " + notice.Message)
		}
	}
	return nil
}

// hinder is told how each try at the operations went, and returns the same
// error. It fails the oldest operation once they have been hindered for too
// long, so that no resource stays in progress for ever.
func (r *reconciler) hinder(ctx context.Context, cause error) error {
	switch {
	case cause == nil || len(r.InProgress()) == 0:
		r.hinderedSince = time.Time{}
	case r.hinderedSince.IsZero():
		r.hinderedSince = time.Now()
	case time.Since(r.hinderedSince) > operationPatience && ctx.Err() == nil:
		r.hinderedSince = time.Time{}
		return errors.Join(cause, r.finish(ctx, r.InProgress()[0], &cluster.ErrorInfo{Code: codeInternal, Message: cause.Error()}))
	}
	return cause
}

func (r *reconciler) deleteCluster(ctx context.Context) error {
	if r.BeforeDeleting != nil && r.controllerID != "" && r.death(r.controllerID) == "" {
		r.BeforeDeleting(ctx, r.clusterID)
	}
	keepsState, err := r.Clusters.RecordDeletion(ctx, r.Cluster, func() bool { return r.mayHaveAccounting(ctx) })
	if err != nil {
		return err
	}
	if err := r.end(ctx, endAll(r.Instances, cluster.NodeGroupDeletion, "its cluster was deleted")); err != nil {
		return err
	}
	if _, err := r.sweep(ctx); err != nil {
		return err
	}
	if keepsState {
		r.Log.Info("the accounting database is kept, and `muster storage list` says how long")
	} else if err := r.Provider.DeleteVolume(ctx, stateVolume(r.clusterID)); err != nil {
		return err
	}
	if err := errors.Join(r.Provider.DeleteNetwork(ctx, r.clusterID), r.Evidence.DeleteCluster(r.clusterID)); err != nil {
		return err
	}
	return r.finish(ctx, &r.Cluster.Resource, nil)
}
