// Package muster is Muster's own API, for what AWS has none: the command line's
// views, commands on nodes, and the agents' links. It uses AWS's JSON protocol
// and signatures like every other service.
package muster

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/aws/adopt"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/downtime"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Options configures the service.
type Options struct {
	Server   client.Server
	Capacity provider.Resources
	Keys     *access.Keyring
	DB       *store.DB
	Clusters *cluster.Service
	Hub      *link.Agents
	// Adopted makes the storage of the file systems that a region has been given.
	Adopted func(ctx context.Context, region string) error
	// Backup writes a backup of the installation.
	Backup   func(context.Context, io.Writer) error
	Fleet    *fleet.Manager
	Downtime *downtime.Service
	Evidence bootlog.Store
	Ledger   *history.Recorder
	Stacks   *stack.Engine
	Objects  *s3.Store
	Storage  Storage
	Problems *problem.Board
	// Invite makes a link that signs a browser in to the console with a key.
	Invite func(keyID string) client.ConsoleLink
	Log    *slog.Logger
}

// api has a method for each operation.
type api struct {
	Options
	sightings *sightings
}

// New returns the service.
func New(options Options) wire.Service {
	a := api{options, &sightings{byCluster: map[string]*sharedSighting{}}}
	return &awsjson.Service{Target: link.Target, Version: "1.0", Operations: a.operations(), Fault: faultError, Log: options.Log}
}

func faultError(f *fault.Error) awsjson.Error {
	status, code := http.StatusBadRequest, "ValidationException"
	switch f.Kind {
	case fault.KindNotFound:
		status, code = http.StatusNotFound, "ResourceNotFoundException"
	case fault.KindConflict, fault.KindExists:
		status, code = http.StatusConflict, "ConflictException"
	case fault.KindDenied:
		status, code = http.StatusForbidden, "AccessDeniedException"
	}
	return awsjson.Error{Status: status, Body: awsjson.ErrorBody{Type: code, Message: f.Message}}
}

func (a api) getServer(ctx context.Context, _ *wire.Request, _ client.Empty) (client.Server, error) {
	server := a.Server
	server.Settling = a.Fleet.Settling(ctx) || a.Downtime.Settling()
	return server, nil
}

func (a api) adopt(ctx context.Context, r *wire.Request, in client.AdoptRequest) (client.AdoptReply, error) {
	reply, err := store.Write(ctx, a.DB, func(tx *store.Tx) (reply client.AdoptReply, err error) {
		for _, id := range in.IDs {
			adopted := client.Adopted{ID: id}
			if adopted.Description, adopted.Created, err = adopt.ID(tx, r.Region, id); err != nil {
				return reply, err
			}
			reply.Adopted = append(reply.Adopted, adopted)
		}
		return reply, nil
	})
	if err != nil {
		return reply, err
	}
	return reply, a.Adopted(ctx, r.Region)
}

// controllerOf returns nil unless the cluster's controller has come up.
func (a api) controllerOf(snapshot *cluster.Snapshot) *slurm.Controller {
	if instance := snapshot.RunningController(); instance != nil {
		return slurm.NewController(a.Hub.Machine(instance.ID))
	}
	return nil
}

// findCluster prefers the request's region, but finds a cluster in any other
// if that leaves no doubt, so that users need not keep AWS_REGION in step.
func (a api) findCluster(ctx context.Context, region, identifier string) (*cluster.Cluster, error) {
	all, err := a.Clusters.AllClusters(ctx)
	if err != nil {
		return nil, err
	}
	var names, regions []string
	var found *cluster.Cluster
	for _, c := range all {
		names = append(names, c.Name)
		if c.Name != identifier && c.ID != identifier {
			continue
		}
		if c.Region == region {
			return c, nil
		}
		found, regions = c, append(regions, c.Region)
	}
	resource := fault.Resource{Type: string(cluster.KindCluster), ID: identifier}
	switch len(regions) {
	case 0:
		return nil, fault.NotFound(resource, "there is no cluster %q%s; `muster status` lists them", identifier, fault.Suggest(identifier, names))
	case 1:
		return found, nil
	default:
		return nil, fault.Conflict(resource, "%s each have a cluster %s; set AWS_REGION, or give its id", strings.Join(regions, " and "), identifier)
	}
}

func (a api) snapshot(ctx context.Context, c *cluster.Cluster) (*cluster.Snapshot, error) {
	snapshot, err := a.Clusters.Snapshot(ctx, c.ID)
	if snapshot == nil && err == nil {
		err = fault.NotFound(fault.Resource{Type: string(c.Kind), ID: c.ID}, "the cluster %s has been deleted", c.Name)
	}
	return snapshot, err
}

// findSnapshot is findCluster and then snapshot.
func (a api) findSnapshot(ctx context.Context, region, identifier string) (*cluster.Snapshot, error) {
	c, err := a.findCluster(ctx, region, identifier)
	if err != nil {
		return nil, err
	}
	return a.snapshot(ctx, c)
}
