package fleet

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/unixuser"
	"github.com/muster-hpc/muster/internal/provider"
)

// keepAccounts gives an instance every change of the accounts, until the context ends.
func (m *Manager) keepAccounts(ctx context.Context, instance *cluster.Instance) {
	for failures := 0; ; {
		roster := m.options.Site.Roster()
		var retry <-chan time.Time
		if instance.LaunchedAt.Before(roster.Since) {
			err := m.options.Machine(instance.ID).Do(ctx, link.Request{Accounts: &roster.Accounts}, io.Discard)
			if err != nil && ctx.Err() == nil {
				m.options.Log.Warn("cannot update accounts", "instance", instance.ID, "error", err)
				failures++
				retry = time.After(backoff(time.Second, failures, 10*time.Minute))
			}
		}
		if instance.LaunchedAt.Before(m.started) { // Settling asks of no other, and those have no end
			m.updated.Store(instance.ID, true)
		}
		select {
		case <-ctx.Done():
			return
		case <-roster.Changed:
		case <-retry:
		}
	}
}

// publishSSH leads the cluster's published ports, if it has any, to its login instance.
func (r *reconciler) publishSSH(ctx context.Context, instanceID string) error {
	ports := r.Site.Ports(r.Cluster.Region, r.Cluster.Name)
	publisher, able := r.Provider.(provider.Publisher)
	if len(ports) == 0 || !able || r.publishedOn == instanceID {
		return nil
	}
	hostKey, err := r.Site.HostKey(ports[0])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, loginSetupTimeout)
	defer cancel()
	machine := r.Machine(instanceID)
	daemon, keyFile := unixuser.PublishedSSH(hostKey)
	if err := machine.Write(ctx, keyFile); err != nil {
		return err
	}
	if err := machine.Keep(ctx, daemon); err != nil {
		return err
	}
	for _, port := range ports {
		if err := publisher.Publish(ctx, port.Listen, provider.Target{Network: r.clusterID, Hostname: loginHost, Port: unixuser.PublishedPort}); err != nil {
			return fmt.Errorf("publish SSH at %s: %w", port.Listen, err)
		}
	}
	r.publishedOn = instanceID
	return nil
}
