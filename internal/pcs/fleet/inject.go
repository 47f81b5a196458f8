package fleet

import (
	"context"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
)

// Crash ends an instance behind the backs of the store and of Slurm. The
// reconciler is woken, as by any exit, and must find out for itself why.
func (m *Manager) Crash(ctx context.Context, c *cluster.Cluster, instanceID string) error {
	defer m.Wake(c.ID)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), providerTimeout)
	defer cancel()
	return provider.TerminateAndWait(ctx, m.options.Providers[c.Provider], instanceID)
}
