package control

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// controller is the controller's instance that the loop has prepared, and what it has given it.
type controller struct {
	instanceID string
	slurm      Slurm
	// config and key are what Slurm is known to run. Config is nil if that is not known.
	config *slurm.Config
	key    []byte
	// outdatedSince is when its agent was first found to be too old.
	outdatedSince time.Time
}

// Controller returns the instance whose Slurm may be asked, if there is one.
func (l *Loop) Controller() (instanceID string, isUp bool) {
	if id := l.offered.Load(); id != nil {
		return *id, true
	}
	return "", false
}

// offerController lets the scaler use the controller.
func (p *pass) offerController() {
	last := p.offered.Swap(new(p.controller.instanceID))
	if last == nil || *last != p.controller.instanceID {
		p.options.WakeScaler()
	}
}

// adoptController prepares a controller that runs, once. Changed is true if the store must be read again first.
func (p *pass) adoptController(ctx context.Context, record *cluster.Instance) (changed bool, err error) {
	if address := p.view.Of(record).Address; address.IsValid() && address.String() != p.Cluster.ControllerAddress {
		return true, p.options.Clusters.SetControllerAddress(ctx, p.Cluster.ID, address.String())
	}
	if p.controller.instanceID != record.ID {
		if p.options.PrepareController != nil {
			if err := p.options.PrepareController(ctx, record); err != nil {
				return false, err
			}
		}
		if err := p.giveKeyring(ctx, record.ID); err != nil {
			return false, err
		}
		p.controller = controller{instanceID: record.ID, slurm: p.options.Slurm(record.ID)}
	}
	if record.State == cluster.Running { // Its slurmctld has been started, perhaps by an earlier server.
		p.offerController()
	}
	return false, nil
}

// config is the cluster's Slurm configuration, with next's operation carried out unless next is nil.
func (p *pass) config(next *cluster.Resource) slurm.Config {
	return p.SlurmConfig(p.options.Clusters.HostOf(p.Cluster).Slurm, next)
}

// checkNames returns nil if the names of a configuration's nodes resolve on the controller, and otherwise errWaiting
// or why they cannot be made to. No slurmctld is given a name before that, because it freezes while a look-up fails.
func (p *pass) checkNames(config slurm.Config) error {
	host := p.view.Provider(p.Cluster.Provider)
	switch {
	case host.Resolves(config):
		return nil
	case host.NetworkErr != nil:
		return host.NetworkErr
	}
	p.options.WakeInstances()
	return errWaiting
}

// applyStored makes sure that Slurm runs what the store says has been applied. That sets
// up a new controller, drops the nodes by which a group has shrunk, and completes a rollback.
func (p *pass) applyStored(ctx context.Context) error {
	running := p.controller
	if running.config != nil && reflect.DeepEqual(*running.config, p.config(nil)) && bytes.Equal(running.key, p.Key) {
		return p.markUp(ctx, &p.controllerKeeper)
	}
	return p.withConfigLock(ctx, func() error { return p.apply(ctx, p.config(nil)) })
}

// apply gives Slurm a configuration, and starts it if need be. The caller holds the ConfigLock.
func (p *pass) apply(ctx context.Context, config slurm.Config) error {
	if err := p.checkNames(config); err != nil {
		return err
	}
	p.controller.config = nil
	if err := p.controller.slurm.Apply(ctx, config, p.Key); err != nil {
		return err
	}
	if notices := p.controller.slurm.Notices(); len(notices) > 0 && !slices.Equal(notices, p.Cluster.SlurmNotices) {
		if err := p.options.Clusters.SetSlurmNotices(ctx, p.Cluster.ID, notices); err != nil {
			return err
		}
	}
	p.controller.config, p.controller.key = &config, p.Key
	p.offerController()
	p.options.WakeScaler() // Slurm may have new nodes.
	return p.markUp(ctx, &p.controllerKeeper)
}

// ReplaceOutdatedController has a controller replaced whose agent is too old for this server, and so lacks its
// safeguards. It reports false of one that this server launched, as its successor would be no newer.
func (l *Loop) ReplaceOutdatedController(snapshot *cluster.Snapshot) bool {
	record := snapshot.RunningController()
	if record == nil || !record.LaunchedAt.Before(l.options.ServerStarted) || l.options.diskIsFull() {
		return false
	}
	l.outdated.Store(&record.ID)
	l.options.Wake()
	return true
}

// outdatedPatience is how long an outdated controller is kept that cannot be configured. Its agent's age may be why.
const outdatedPatience = time.Minute

// replaceControllerIfOutdated has the daemons save their state first.
// Running jobs go on, and clients wait out the few seconds as at any restart.
func (p *pass) replaceControllerIfOutdated(ctx context.Context) (replaced bool, err error) {
	id := p.outdated.Swap(nil)
	if id == nil || *id != p.controller.instanceID {
		return false, nil
	}
	if p.controller.outdatedSince.IsZero() {
		p.controller.outdatedSince = time.Now()
	}
	// It must be configured first, as that is what writes down the changes that administrators have made with scontrol.
	if p.controller.config == nil && time.Since(p.controller.outdatedSince) < outdatedPatience {
		return false, nil // The scaler will ask again.
	}
	err = p.withConfigLock(ctx, func() error {
		record := p.instanceOfRole(link.Controller)
		if !p.isAlive(record) {
			return nil
		}
		if err := slurm.NewController(p.options.Machine(record.ID)).Stop(ctx); err != nil {
			return fmt.Errorf("stop a controller from before the upgrade: %w", err)
		}
		p.offered.Store(nil)
		_, err := p.end(ctx, []*cluster.Instance{record}, cluster.ReplacementRequested, "Muster was upgraded")
		return err
	})
	return err == nil, err
}
