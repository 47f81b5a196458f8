package instances

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
)

// This file has the calls to a provider whose answer somebody waits for.
// They run on the caller's goroutine, and touch none of the loop's state.

// CanPublish reports whether a cluster's provider listens on addresses of the operator's choice.
func (l *Loop) CanPublish(c *cluster.Cluster) bool {
	_, able := l.options.Providers[c.Provider].(provider.Publisher)
	return able
}

// PublishLogin leads one of those addresses to a port of the cluster's login instance.
func (l *Loop) PublishLogin(ctx context.Context, c *cluster.Cluster, listen string, port uint16) error {
	publisher, able := l.options.Providers[c.Provider].(provider.Publisher)
	if !able {
		return fmt.Errorf("the provider %s publishes no ports", c.Provider)
	}
	return publisher.Publish(ctx, listen, provider.Target{Network: c.ID, Hostname: LoginHost, Port: port})
}

// LacksShare reports whether an instance was launched too early to see a file system, on a provider without LiveShares.
func (l *Loop) LacksShare(ctx context.Context, c *cluster.Cluster, record *cluster.Instance, fileSystemID string) (bool, error) {
	late, isLate := l.options.Providers[c.ProviderOf(record)].(provider.LateShares)
	if !isLate {
		return false, nil
	}
	return late.LacksShare(ctx, record.ID, fileSystemID)
}

// Dismantle deletes what the providers have of a cluster whose View is Emptied. The home volume always stays.
func (l *Loop) Dismantle(ctx context.Context, c *cluster.Cluster, keepState bool) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if !keepState {
		volumes, hasVolumes := l.options.Providers[c.Provider].(provider.Volumes)
		if !hasVolumes {
			return fmt.Errorf("the provider %s has no volumes, so it cannot delete Slurm's state", c.Provider)
		}
		if err := volumes.DeleteVolume(ctx, stateVolume(c.ID)); err != nil {
			return err
		}
	} else if keeper, keepsRoom := l.options.Providers[c.Provider].(provider.RoomKeeper); keepsRoom {
		if err := keeper.GiveBackRoom(ctx, stateVolume(c.ID)); err != nil {
			l.options.Log.Warn("the kept accounting takes more room than it needs", "error", err)
		}
	}
	var errs []error
	for _, name := range c.AllProviders() {
		if open := l.options.Providers[name]; open != nil { // A provider may have left muster.yaml with its last group.
			errs = append(errs, open.DeleteNetwork(ctx, c.ID))
		}
	}
	return errors.Join(errs...)
}

// Crash ends an instance behind the backs of the store and of Slurm, and returns
// once it is gone. The loops must find out for themselves what has happened.
func (p Providers) Crash(ctx context.Context, c *cluster.Cluster, record *cluster.Instance) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	return provider.TerminateAndWait(ctx, p[c.ProviderOf(record)], record.ID)
}

// Directory returns the names that an instance's agent resolves, if its provider leaves that to agents.
func (p Providers) Directory(ctx context.Context, instanceID string, address netip.Addr) (provider.Directory, error) {
	failure := fault.Denied("the provider of %s resolves its names itself", instanceID)
	for _, open := range p {
		names, hasNames := open.(provider.NameDirectory)
		if !hasNames {
			continue
		}
		directory, err := names.Directory(ctx, instanceID, address)
		if err == nil {
			return directory, nil
		}
		// This is no internal error, which would be logged: the provider has logged why, and every agent asks again and again.
		failure = fault.NotFound(fault.Resource{Type: "instance", ID: instanceID}, "%v", err)
	}
	return provider.Directory{}, failure
}
