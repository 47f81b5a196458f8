package control

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/mountspec"
	"github.com/muster-hpc/muster/internal/slurm"
)

const loginSetupTimeout = 20 * time.Second

// login is what the loop has done for the built-in login instance.
type login struct {
	mirrored  mirror
	predicted map[string]prediction // by group id
	// publishedOn is the id of the instance to which the published ports lead.
	publishedOn string
}

// keepLogin makes sure that the cluster has its built-in login instance. It
// comes after slurmctld answers, so that sackd's first try succeeds.
func (p *pass) keepLogin(ctx context.Context) error {
	record, err := p.keep(ctx, &p.loginKeeper)
	if errors.Is(err, errWaiting) {
		return p.loginKeeper.failure
	}
	if err != nil {
		return err
	}
	ctx, stop := p.options.Instances.WhileAlive(ctx, record.ID)
	defer stop()
	p.mirrorMounts(ctx, record, nil)
	if record.State == cluster.Running {
		return p.publishSSH(ctx, record.ID)
	}
	if err := p.startSackd(ctx, record.ID); err != nil {
		return err
	}
	return p.markUp(ctx, &p.loginKeeper)
}

// startSackd lets Slurm's commands work on a login instance.
func (p *pass) startSackd(ctx context.Context, instanceID string) error {
	ctx, cancel := context.WithTimeout(ctx, loginSetupTimeout)
	defer cancel()
	machine := p.options.Machine(instanceID)
	if err := machine.Write(ctx, slurm.KeyFile(p.Key)); err != nil {
		return err
	}
	if err := p.giveKeyring(ctx, instanceID); err != nil {
		return err
	}
	return machine.Keep(ctx, slurm.LoginDaemon(p.Cluster.ControllerAddress))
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
func (p *pass) mirrorMounts(ctx context.Context, record *cluster.Instance, next *cluster.Resource) {
	wanted, last := p.nodeMounts(next), p.login.mirrored
	if last.instanceID == record.ID && slices.Equal(last.mounts, wanted) && (last.retryAt.IsZero() || time.Now().Before(last.retryAt)) {
		return
	}
	ctx, stop := p.options.Instances.WhileAlive(ctx, record.ID)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, loginSetupTimeout)
	defer cancel()
	p.login.mirrored = mirror{instanceID: record.ID, mounts: wanted}
	replaced := p.replaceLoginIfItLacks(ctx, record, wanted)
	if replaced {
		return
	}
	if err := p.options.Machine(record.ID).Do(ctx, link.Request{Mirror: &wanted}, io.Discard); err != nil {
		p.options.Log.Warn("the login node lacks a shared mount", "error", err)
		p.login.mirrored.retryAt = time.Now().Add(loop.AtRest)
	}
}

// replaceLoginIfItLacks ends a login instance that was launched too early to see one of some file systems.
func (p *pass) replaceLoginIfItLacks(ctx context.Context, record *cluster.Instance, mounts []link.SharedMount) (replaced bool) {
	for _, mount := range mounts {
		lacks, err := p.options.Instances.LacksShare(ctx, p.Cluster, record, mount.FileSystemID)
		if lacks {
			detail := "it was launched before " + mount.FileSystemID + " existed"
			_, err = p.end(ctx, []*cluster.Instance{record}, cluster.NodeGroupUpdate, detail)
		}
		if err != nil {
			p.options.Log.Warn("the login node may lack a file system", "error", err)
		} else if lacks {
			return true
		}
	}
	return false
}

// nodeMounts returns the shared mounts of all the groups. Of several with one target, the oldest group's is taken.
func (p *pass) nodeMounts(next *cluster.Resource) []link.SharedMount {
	all := []link.SharedMount{}
	for _, g := range p.Groups {
		spec := g.Applied
		if next != nil && next.ID == g.ID {
			spec = &g.Spec
		}
		if spec == nil {
			continue
		}
		for _, mount := range p.mountsOf(g, spec) {
			if !slices.ContainsFunc(all, func(other link.SharedMount) bool { return other.Target == mount.Target }) {
				all = append(all, mount)
			}
		}
	}
	return all
}

// mountsOf is what a group's last node had. Until a node has booted with the
// present settings, what those plainly ask for comes first.
func (p *pass) mountsOf(g *cluster.Group, spec *cluster.GroupSpec) []link.SharedMount {
	revision := spec.Revision()
	if g.Boots.MountsRevision == revision {
		return g.Boots.Mounts
	}
	if p.login.predicted[g.ID].revision != revision {
		var commands [][]string
		scripts := spec.Launch.Scripts()
		for _, script := range slices.Concat(scripts.Bootstrapped, scripts.Ready) {
			commands = append(commands, append([]string{script.Location}, script.Arguments...))
		}
		p.login.predicted[g.ID] = prediction{revision, mountspec.Predict(spec.Launch.UserData(), commands)}
	}
	return slices.Concat(p.login.predicted[g.ID].mounts, g.Boots.Mounts)
}

// prediction is what a revision of a group's settings plainly asks to have mounted.
type prediction struct {
	revision string
	mounts   []link.SharedMount
}
