package fleet

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/mountspec"
	"github.com/muster-hpc/muster/internal/slurm"
)

// loginHost cannot be a node's name, as those end in a number.
const loginHost = "login"

const loginSetupTimeout = 20 * time.Second

// keepLogin makes sure that the cluster has its built-in login instance. It
// comes after slurmctld answers, so that sackd's first try succeeds.
func (r *reconciler) keepLogin(ctx context.Context) (changed bool, err error) {
	if err := r.markRunning(ctx, r.controllerID); err != nil {
		return false, err
	}
	instance, err := r.keepInstance(ctx, link.Login, loginHost)
	if errors.Is(err, errStarting) {
		return false, nil
	} else if instance == nil {
		return true, err
	}
	r.mirrorMounts(ctx, instance.ID, nil)
	if instance.State == cluster.Running {
		return false, r.publishSSH(ctx, instance.ID)
	}
	setup, cancel := context.WithTimeout(ctx, loginSetupTimeout)
	defer cancel()
	machine := r.Machine(instance.ID)
	if err := machine.Write(setup, slurm.KeyFile(r.Key)); err != nil {
		return false, err
	}
	if err := r.giveKeyring(setup, instance.ID); err != nil {
		return false, err
	}
	if err := machine.Keep(setup, slurm.LoginDaemon(r.Cluster.ControllerAddress)); err != nil {
		return false, err
	}
	return true, r.markRunning(ctx, instance.ID)
}

// mirror is what a login instance was last asked to mount.
type mirror struct {
	instanceID string
	mounts     []link.SharedMount
	// retryAt is zero unless that failed.
	retryAt time.Time
}

// mirrorMounts gives the login instance the nodes' shared mounts, with next's
// operation carried out unless next is nil. A failure holds nothing else up:
// a file system that a group names may not exist.
func (r *reconciler) mirrorMounts(ctx context.Context, instanceID string, next *cluster.Resource) {
	wanted := []link.SharedMount{}
	for _, g := range r.Groups {
		spec := g.Applied
		if next != nil && next.ID == g.ID {
			spec = &g.Spec
		}
		if spec == nil {
			continue
		}
		for _, mount := range r.mountsOf(g, spec) {
			if !slices.ContainsFunc(wanted, func(other link.SharedMount) bool { return other.Target == mount.Target }) {
				wanted = append(wanted, mount)
			}
		}
	}
	last := r.mirrored
	if last.instanceID == instanceID && slices.Equal(last.mounts, wanted) && (last.retryAt.IsZero() || time.Now().Before(last.retryAt)) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, loginSetupTimeout)
	defer cancel()
	r.mirrored = mirror{instanceID: instanceID, mounts: wanted}
	if r.retireOutdatedLogin(ctx, instanceID, wanted) {
		return
	}
	if err := r.Machine(instanceID).Do(ctx, link.Request{Mirror: &wanted}, io.Discard); err != nil {
		r.Log.Warn("the login node lacks a shared mount", "error", err)
		r.mirrored.retryAt = time.Now().Add(lookAtRest)
	}
}

// mountsOf is what a group's last node had. Until a node has booted with the
// present settings, what those plainly ask for comes first.
func (r *reconciler) mountsOf(g *cluster.Group, spec *cluster.GroupSpec) []link.SharedMount {
	revision := spec.Revision()
	if g.Boots.MountsRevision == revision {
		return g.Boots.Mounts
	}
	if r.predicted[g.ID].revision != revision {
		var commands [][]string
		scripts := spec.Launch.Scripts()
		for _, script := range slices.Concat(scripts.Bootstrapped, scripts.Ready) {
			commands = append(commands, append([]string{script.Location}, script.Arguments...))
		}
		r.predicted[g.ID] = prediction{revision, mountspec.Predict(spec.Launch.UserData(), commands)}
	}
	return slices.Concat(r.predicted[g.ID].mounts, g.Boots.Mounts)
}

type prediction struct {
	revision string
	mounts   []link.SharedMount
}
