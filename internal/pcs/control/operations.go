package control

import (
	"context"
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// The codes of errorInfo.
const (
	codeRejected = "InvalidSlurmConfiguration"
	codeBusy     = "NodesInUse"
	codeInternal = "InternalError"
)

// operationPatience is how long an operation is tried again while every try fails.
// Time spent waiting for a provider to boot or to terminate an instance is not counted.
const operationPatience = 10 * time.Second

// operate carries out the next operation that can go on. With none, it makes sure that Slurm runs
// what has been applied, and takes the next step of a rotation. Changed is true if it has changed the store.
func (p *pass) operate(ctx context.Context) (changed bool, err error) {
	// Creations and updates go first. One that a crash cut short may be in force
	// already, and applying anything else would take it back from under jobs.
	if next := p.NextChange(); next != nil {
		return true, p.carryOut(ctx, next)
	}
	changed, err = p.deleteChildren(ctx, nil)
	if changed || err != nil {
		return changed, err
	}
	if err := p.applyStored(ctx); err != nil {
		return false, err
	}
	return p.rotate(ctx)
}

// carryOut creates or updates a cluster, a group or a queue. The trial is slow, and the scaler goes on through it.
func (p *pass) carryOut(ctx context.Context, resource *cluster.Resource) error {
	candidate := p.config(resource)
	if err := p.checkNames(candidate); err != nil {
		return err
	}
	err := p.controller.slurm.Try(ctx, candidate, p.config(nil), p.Key)
	if rejection, rejected := errors.AsType[*slurm.Rejection](err); rejected {
		return p.finish(ctx, resource, &cluster.ErrorInfo{Code: codeRejected, Message: rejection.Error()})
	}
	if err != nil {
		return err
	}
	// The login instance has a group's mounts before a user can be told that the group is ready. A mount may hang,
	// so this is done without the lock. It may mean replacing the instance, so it is done only for a change that can go ahead.
	refused, err := p.refuseIfJobsWouldEnd(ctx, resource)
	if refused || err != nil {
		return err
	}
	if record := p.instanceOfRole(link.Login); p.isAlive(record) && record.ID == p.login.mirrored.instanceID {
		p.mirrorMounts(ctx, record, resource)
	}
	return p.withConfigLock(ctx, func() error {
		current := p.NextChange()
		if current == nil || current.ID != resource.ID || !current.ModifiedAt.Equal(resource.ModifiedAt) {
			return nil // What was tried is no longer what is asked for.
		}
		return p.putInForce(ctx, current)
	})
}

// putInForce gives Slurm a change that has passed its trial, and stores that it is done. The caller holds the
// ConfigLock throughout, as between the two the scaler would take the old settings for current, and undo the drains.
func (p *pass) putInForce(ctx context.Context, resource *cluster.Resource) error {
	refused, err := p.refuseIfJobsWouldEnd(ctx, resource) // One may have started since carryOut looked.
	if refused || err != nil {
		return err
	}
	if err := p.apply(ctx, p.config(resource)); err != nil {
		return err
	}
	// A job that is submitted once the update is reported done must not land on an old node.
	if g := p.Group(resource.ID); g != nil && g.Status == cluster.Updating {
		err := p.options.DrainForUpdate(ctx, p.controller.instanceID, p.Snapshot, g)
		if err != nil { // Slurm has the update, so it must not fail now.
			p.options.Log.Warn("draining is left to a later pass", "group", g.Name, "error", err)
		}
	}
	return p.finish(ctx, resource, nil)
}

// refuseIfJobsWouldEnd fails an operation that would change the GPUs of a node that has a job.
func (p *pass) refuseIfJobsWouldEnd(ctx context.Context, resource *cluster.Resource) (refused bool, err error) {
	groups := p.config(resource).ChangesGPUs(p.config(nil))
	if len(groups) == 0 {
		return false, nil
	}
	jobs, err := p.controller.slurm.Jobs(ctx) // The nodes would not do: one whose jobs are suspended reads as idle.
	for _, job := range jobs {
		if nodes := slurm.InGroups(job.NodeNames(), groups...); len(nodes) > 0 {
			message := "Slurm would end the jobs on " + nodes[0] + " if its GPUs changed; " +
				"update again when the group is idle, or create another"
			return true, p.finish(ctx, resource, &cluster.ErrorInfo{Code: codeBusy, Message: message})
		}
	}
	return false, err
}

// finish stores the outcome of a resource's operation.
func (p *pass) finish(ctx context.Context, resource *cluster.Resource, failure *cluster.ErrorInfo) error {
	if err := p.options.Clusters.Finish(ctx, resource.ID, failure); err != nil {
		return err
	}
	p.lookAgain(loop.Again)
	p.options.WakeScaler()
	p.options.WakeInstances()

	log := p.options.Log.With("kind", resource.Kind.Noun(), "name", resource.Name, "was", resource.Status)
	if failure != nil {
		log.Warn("operation failed", "error", failure.Message)
		return nil
	}
	log.Info("operation done")
	for _, notice := range p.options.Clusters.Notices(p.Family, time.Now()) {
		if notice.Resource.ID == resource.ID && resource.Status != cluster.Deleting {
			log.Info("notice: " + notice.Message)
		}
	}
	return nil
}

// failingOperation is an operation whose tries have been failing. The zero value is none.
type failingOperation struct {
	resourceID string
	since      time.Time
}

// failIfStuck is told how each try at a resource's operation went, and returns the same error. It fails the operation
// once the tries have failed for too long, so that none stays in progress for ever. Tried is nil if there is no operation.
func (p *pass) failIfStuck(ctx context.Context, tried *cluster.Resource, cause error) error {
	switch {
	case cause == nil || tried == nil:
		p.failing = failingOperation{}
	case errors.Is(cause, provider.ErrThrottled), ctx.Err() != nil: // Neither says anything about the operation.
	case p.failing.resourceID != tried.ID:
		p.failing = failingOperation{tried.ID, time.Now()}
	case time.Since(p.failing.since) > operationPatience:
		p.failing = failingOperation{}
		err := p.finish(ctx, tried, &cluster.ErrorInfo{Code: codeInternal, Message: cause.Error()})
		return errors.Join(cause, err)
	}
	return cause
}
