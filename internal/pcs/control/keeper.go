package control

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// keeper keeps one instance of a role in being. The instances loop ends one that has died, and the keeper stores its successor.
type keeper struct {
	role     link.Role
	hostname string
	// currentID is the instance whose end has yet to be looked into, or "".
	currentID string
	// failure is why the last instance never came up. It is nil once one has.
	failure  error
	failures int
	retryAt  time.Time
}

var relaunchBackoff = retry.Backoff{First: 100 * time.Millisecond, Longest: 10 * time.Second}

// keep returns the keeper's instance if that runs. Otherwise it takes the next step
// towards one, and returns errWaiting or what stands in the way.
func (p *pass) keep(ctx context.Context, k *keeper) (*cluster.Instance, error) {
	record := p.instanceOfRole(k.role)
	if k.currentID != "" && (record == nil || record.ID != k.currentID || record.State == cluster.Terminating) {
		if err := p.lookIntoEnd(ctx, k); err != nil {
			return nil, err
		}
	}
	if record == nil {
		return nil, p.storeSuccessor(ctx, k)
	}
	if record.State == cluster.Terminating { // It holds the host name and, if it is a controller, Slurm's state.
		if err := p.view.TerminationErrOf(record.ID); err != nil {
			return nil, fmt.Errorf("the last %s instance has not ended yet: %w", k.role, err)
		}
		return nil, errWaiting
	}

	k.currentID = record.ID
	status, host := p.view.Of(record), p.view.Provider(p.Cluster.Provider)
	switch {
	case status.Death != "":
		return nil, errWaiting
	case status.Address.IsValid() && record.State != cluster.Pending:
		return record, nil
	case record.State == cluster.Running && host.ListErr != nil:
		// Its provider is away. The instance may well run on, and groups on other providers need it.
		return record, nil
	}
	return nil, cmp.Or(host.ListErr, host.NetworkErr, errWaiting)
}

// lookIntoEnd returns an error if the keeper's instance has ended without ever coming up, and makes the next try wait.
func (p *pass) lookIntoEnd(ctx context.Context, k *keeper) error {
	ended, err := p.options.Clusters.Instance(ctx, k.currentID)
	if err != nil {
		return err
	}
	k.currentID = ""
	switch {
	case ended == nil:
		return nil
	case ended.Reason == cluster.LaunchError, ended.Reason == cluster.InsufficientCapacity:
		k.failure = fmt.Errorf("launch the %s: %s", k.role, ended.Detail)
	case ended.Reason == cluster.BootstrapFailed:
		k.failure = fmt.Errorf("start the %s: %s", k.role, ended.Detail)
	default:
		if k.role == link.Controller { // What failed under the old controller says nothing of how operations will go under the new.
			p.failing = failingOperation{}
		}
		return nil
	}
	k.failures++
	k.retryAt = time.Now().Add(relaunchBackoff.After(k.failures))
	p.lookAgain(time.Until(k.retryAt))
	return k.failure
}

func (p *pass) storeSuccessor(ctx context.Context, k *keeper) error {
	if early := time.Until(k.retryAt); early > 0 {
		p.lookAgain(early)
		return k.failure
	}
	record := p.Cluster.NewInstance(k.role, k.hostname, time.Now())
	if err := p.options.Clusters.AddInstances(ctx, []*cluster.Instance{record}); err != nil {
		return err
	}
	k.currentID = record.ID
	p.options.WakeInstances()
	return errWaiting
}

// markUp stores that the keeper's instance serves.
func (p *pass) markUp(ctx context.Context, k *keeper) error {
	k.failure, k.failures, k.retryAt = nil, 0, time.Time{}
	record := p.instanceOfRole(k.role)
	if record == nil || record.ID != k.currentID || record.State == cluster.Running {
		return nil
	}
	p.lookAgain(loop.Again)
	return p.options.Clusters.Record(ctx, cluster.Progress{InstanceID: record.ID, State: cluster.Running})
}
