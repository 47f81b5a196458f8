package control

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

func (p *pass) rotationIsDue() bool {
	return p.Cluster.Rotation != nil && time.Since(p.Cluster.Rotation.FailedAt) >= rotationPause
}

// giveKeyring prepares an instance for daemons that start in the midst of a rotation. See slurm.JoiningKeyring.
func (p *pass) giveKeyring(ctx context.Context, instanceID string) error {
	if p.NextKey == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, keyringTimeout)
	defer cancel()
	return p.options.Machine(instanceID).Write(ctx, slurm.JoiningKeyring(p.Key, p.NextKey))
}

// rotate takes the next step of a rotation of Slurm's key. Every daemon first
// accepts the next key, then signs with it, and then forgets the old one, so that
// at no moment does one refuse another. The ConfigLock keeps the scaler from adding instances during a step.
func (p *pass) rotate(ctx context.Context) (changed bool, err error) {
	if !p.rotationIsDue() {
		return false, nil
	}
	return true, p.withConfigLock(ctx, func() error { return p.takeRotationStep(ctx) })
}

func (p *pass) takeRotationStep(ctx context.Context) error {
	rotation, clusters := p.Cluster.Rotation, p.options.Clusters
	keyrings := [][][]byte{{p.Key, p.NextKey}, {p.NextKey, p.Key}} // A daemon signs with the first key, and accepts all.
	if rotation.Switched {
		keyrings = [][][]byte{{p.Key}}
	}
	covered, others := p.keyHolders()
	controller := slurm.NewController(p.options.Machine(p.controller.instanceID))
	for _, keys := range keyrings {
		if err := controller.UseKeys(ctx, p.config(nil), others, keys...); err != nil {
			p.options.Log.Warn("cannot rotate Slurm's key", "error", err, "retryIn", rotationPause)
			return clusters.RecordRotationProblem(ctx, p.Cluster.ID, err)
		}
	}
	if !rotation.Switched {
		return clusters.SwitchKey(ctx, p.Cluster.ID, covered)
	}
	p.options.Log.Info("rotated Slurm's key")
	return clusters.EndRotation(ctx, p.Cluster.ID)
}

// keyHolders returns the ids of the instances that a step covers and, by host name, those besides the controller that it must reach.
func (p *pass) keyHolders() (covered []string, others map[string]slurm.Machine) {
	others = map[string]slurm.Machine{}
	for _, i := range p.Instances {
		// One with no address has no agent yet. SwitchKey makes sure that it has not registered since.
		if i.State == cluster.Pending || i.State == cluster.Booting && !p.view.Of(i).Address.IsValid() {
			continue
		}
		covered = append(covered, i.ID)
		if i.Role != link.Controller && p.isAlive(i) {
			others[i.Hostname] = p.options.Machine(i.ID)
		}
	}
	return covered, others
}
