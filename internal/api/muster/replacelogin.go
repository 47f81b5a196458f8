package muster

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// loginHost is the built-in login instance, which is no node of Slurm's.
const loginHost = "login"

// replaceLogin is how the instance whose sshd is published gets a refreshed image.
func (l live) replaceLogin(ctx context.Context, r *wire.Request, in ReplaceRequest) (Outcome, error) {
	snapshot, err := l.findSnapshot(ctx, r.Region, in.Cluster)
	if err != nil {
		return Outcome{}, err
	}
	instance, err := snapshot.InstanceNamed(loginHost)
	if err != nil {
		return Outcome{}, err
	}
	if !in.Now {
		return Outcome{}, fault.Conflict(fault.Resource{},
			"replacing the login instance ends its sessions, with the srun and salloc jobs that they run, though no batch job; add --now to go ahead")
	}
	err = l.Clusters.Record(ctx, cluster.Progress{
		InstanceID: instance.ID, State: cluster.Terminating, Reason: cluster.ReplacementRequested, Detail: "an operator had it replaced at once",
	})
	l.Fleet.Wake(snapshot.Cluster.ID)
	return Outcome{Message: "The login instance is being replaced."}, err
}
