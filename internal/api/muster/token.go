package muster

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// A token cannot be revoked but by rotating its key, so none lasts for ever.
const maxTokenSeconds = 366 * 24 * 60 * 60

func (a api) mintToken(ctx context.Context, r *wire.Request, in client.TokenRequest) (client.Token, error) {
	if in.LifetimeSeconds < 1 || in.LifetimeSeconds > maxTokenSeconds {
		return client.Token{}, fault.Invalid("lifetime", "must be from 1s to %dh, which is a year", maxTokenSeconds/3600)
	}
	snapshot, err := a.findSnapshot(ctx, r.Region, in.Cluster)
	if err != nil {
		return client.Token{}, err
	}
	c, controller := snapshot.Cluster, a.controllerOf(snapshot)
	ref := fault.Resource{Type: string(c.Kind), ID: c.ID}
	if c.Spec.REST != cluster.ModeStandard {
		return client.Token{}, fault.Conflict(ref, "the cluster %[1]s has no REST API; switch it on with "+
			"`aws pcs update-cluster --cluster-identifier %[1]s --slurm-configuration slurmRest={mode=STANDARD}`", c.Name)
	}
	// A controller that is away must not keep a caller from getting a token for later.
	if controller != nil {
		if known, err := controller.HasUser(ctx, in.User); err == nil && !known {
			return client.Token{}, fault.Invalid("user", "the cluster %s has no user %q; name ec2-user, root, or a user of muster.yaml",
				c.Name, in.User)
		}
	}
	now := time.Now().UTC().Truncate(time.Second)
	token := client.Token{
		User: in.User, ExpiresAt: now.Add(time.Duration(in.LifetimeSeconds) * time.Second),
		URL: "http://" + net.JoinHostPort(c.ControllerAddress, strconv.Itoa(slurm.RESTPort)),
	}
	if token.Token, err = slurm.Token(snapshot.TokenKey, in.User, now, token.ExpiresAt); err != nil {
		return client.Token{}, fmt.Errorf("sign a token: %w", err)
	}
	return token, nil
}
