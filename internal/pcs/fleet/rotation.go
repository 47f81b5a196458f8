package fleet

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// rotationPause lets scaling go on between tries. It is scaling that ends an instance which is past answering.
const rotationPause = time.Minute

const keyringTimeout = 20 * time.Second

func (r *reconciler) rotationIsDue() bool {
	return r.Cluster.Rotation != nil && time.Since(r.Cluster.Rotation.FailedAt) >= rotationPause
}

// giveKeyring prepares an instance for daemons that start in the midst of a rotation. See slurm.JoiningKeyring.
func (r *reconciler) giveKeyring(ctx context.Context, instanceID string) error {
	if r.NextKey == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, keyringTimeout)
	defer cancel()
	return r.Machine(instanceID).Write(ctx, slurm.JoiningKeyring(r.Key, r.NextKey))
}

// rotate takes the next step of a rotation of Slurm's key. Every daemon first
// accepts the next key, then signs with it, and then forgets the old one, so that
// at no moment does one refuse another. Nothing is launched during a step.
func (r *reconciler) rotate(ctx context.Context) (changed bool, err error) {
	if !r.rotationIsDue() {
		return false, nil
	}
	rotation := r.Cluster.Rotation
	var covered []string
	others := map[string]slurm.Machine{}
	for _, i := range r.Instances {
		// One with no address has no agent yet. SwitchKey makes sure that it has not registered since.
		if i.State == cluster.Pending || i.State == cluster.Booting && !r.found[i.ID].Address.IsValid() {
			continue
		}
		if covered = append(covered, i.ID); i.Role != link.Controller && i.State.Before(cluster.Terminating) && r.death(i.ID) == "" {
			others[i.Hostname] = r.Machine(i.ID)
		}
	}
	steps := [][][]byte{{r.Key, r.NextKey}, {r.NextKey, r.Key}}
	if rotation.Switched {
		steps = [][][]byte{{r.Key}}
	}
	controller := slurm.NewController(r.Machine(r.controllerID))
	for _, keys := range steps {
		if err := controller.UseKeys(ctx, r.config(nil), others, keys...); err != nil {
			r.Log.Warn("cannot rotate Slurm's key", "error", err, "retryIn", rotationPause)
			return true, r.Clusters.HinderRotation(ctx, r.clusterID, err)
		}
	}
	if !rotation.Switched {
		return true, r.Clusters.SwitchKey(ctx, r.clusterID, covered)
	}
	r.Log.Info("rotated Slurm's key")
	return true, r.Clusters.EndRotation(ctx, r.clusterID)
}
