package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// keepController makes sure that the cluster has a controller's instance.
func (r *reconciler) keepController(ctx context.Context) (changed bool, err error) {
	instance, err := r.keepInstance(ctx, link.Controller, slurm.ControllerHost)
	if instance == nil {
		return true, err
	}
	if address := r.found[instance.ID].Address.String(); address != r.Cluster.ControllerAddress {
		return true, r.Clusters.SetControllerAddress(ctx, r.clusterID, address)
	}
	if r.controllerID != instance.ID {
		if r.PrepareController != nil {
			if err := r.PrepareController(ctx, instance); err != nil {
				return false, err
			}
		}
		if err := r.giveKeyring(ctx, instance.ID); err != nil {
			return false, err
		}
		r.controllerID, r.scheduler = instance.ID, r.Scheduler(instance.ID)
	}
	return false, nil
}

// mayRenewController is false of one that this server launched, as its successor would be no newer.
func (r *reconciler) mayRenewController() bool {
	controller := r.RunningController()
	return controller != nil && controller.LaunchedAt.Before(r.startedAt) && !r.diskIsFull()
}

// renewController replaces a controller whose agent is too old for this server, and so lacks its safeguards.
// The daemons save their state first. Running jobs go on, and clients wait out the few seconds as at any restart.
func (r *reconciler) renewController(ctx context.Context, controller *slurm.Controller) error {
	if err := controller.Stop(ctx); err != nil {
		return err
	}
	return r.mark(ctx, []End{{r.controllerID, cluster.ReplacementRequested, "Muster was upgraded"}})
}

// launchRehearsals leaves the rest to whoever asked for each, who follows its journal.
func (r *reconciler) launchRehearsals(ctx context.Context) (changed bool, err error) {
	var pending []*cluster.Instance
	var dead []End
	for _, i := range r.instancesWhere(func(i *cluster.Instance) bool { return i.Role == link.Rehearsal }) {
		if death := r.death(i.ID); i.State == cluster.Pending {
			pending = append(pending, i)
		} else if death != "" && i.State != cluster.Terminating {
			dead = append(dead, End{i.ID, cluster.BootstrapFailed, death})
		} else if r.overdue(i) && i.State != cluster.Terminating {
			dead = append(dead, End{i.ID, cluster.ExternallyTerminated, interruptionDetail(r.interruptAt(i))})
		}
	}
	_, err = r.launch(ctx, pending)
	return len(pending)+len(dead) > 0, errors.Join(err, r.mark(ctx, dead))
}

func (r *reconciler) markRunning(ctx context.Context, instanceID string) error {
	if len(r.instancesWhere(func(i *cluster.Instance) bool { return i.ID == instanceID && i.State == cluster.Running })) > 0 {
		return nil
	}
	return r.Clusters.Record(ctx, cluster.Progress{InstanceID: instanceID, State: cluster.Running})
}

// keepInstance returns the cluster's one instance of a role if that is up.
// Otherwise it takes the next step towards one, and returns nil.
func (r *reconciler) keepInstance(ctx context.Context, role link.Role, hostname string) (*cluster.Instance, error) {
	instances := r.instancesWhere(func(i *cluster.Instance) bool { return i.Role == role })
	if len(instances) == 0 {
		instances = append(instances, r.Cluster.NewInstance(role, hostname, time.Now()))
		if err := r.Clusters.AddInstances(ctx, instances); err != nil {
			return nil, err
		}
	}
	switch instance, death := instances[0], r.death(instances[0].ID); {
	case instance.State == cluster.Terminating:
		return nil, fmt.Errorf("the last %s instance has not ended yet", role)
	case instance.State == cluster.Pending:
		if err := r.publishHosts(ctx, r.config(nil)); err != nil {
			return nil, err
		}
		failed, err := r.launch(ctx, instances)
		if len(failed) > 0 {
			err = errors.Join(fmt.Errorf("launch the %s: %s", role, failed[0].Detail), r.end(ctx, failed))
		}
		return nil, err
	case r.overdue(instance):
		return nil, r.end(ctx, endAll(instances, cluster.ExternallyTerminated, interruptionDetail(r.interruptAt(instance))))
	case r.retirement(instance).CutOff:
		return nil, r.end(ctx, endAll(instances, cluster.ReplacementRequested, r.retirement(instance).Reason))
	case death == "" && !r.found[instance.ID].Address.IsValid():
		return nil, errStarting
	case death == "":
		return instance, nil
	case instance.State == cluster.Running:
		return nil, r.end(ctx, endAll(instances, cluster.UnhealthyNode, death))
	default: // an error, so that the next try waits
		return nil, errors.Join(fmt.Errorf("start the %s: %s", role, death), r.end(ctx, endAll(instances, cluster.BootstrapFailed, death)))
	}
}
