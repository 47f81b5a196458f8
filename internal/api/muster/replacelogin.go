package muster

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// loginHost is the built-in login instance, which is no node of Slurm's.
const loginHost = "login"

// replaceLogin is how the instance whose sshd is published gets a refreshed image.
func (a api) replaceLogin(ctx context.Context, r *wire.Request, in client.ReplaceRequest) (client.Outcome, error) {
	snapshot, err := a.findSnapshot(ctx, r.Region, in.Cluster)
	if err != nil {
		return client.Outcome{}, err
	}
	instance, err := snapshot.InstanceNamed(loginHost)
	if err != nil {
		return client.Outcome{}, err
	}
	if !in.Now {
		return client.Outcome{}, fault.Conflict(fault.Resource{},
			"replacing the login instance ends its sessions, with the srun and salloc jobs that they run, though no batch job; add --now to go ahead")
	}
	err = a.Clusters.Record(ctx, cluster.Progress{
		InstanceID: instance.ID, State: cluster.Terminating, Reason: cluster.ReplacementRequested, Detail: "an operator had it replaced at once",
	})
	a.Fleet.Wake(snapshot.Cluster.ID)
	return client.Outcome{Message: "The login instance is being replaced."}, err
}
