package muster

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/panics"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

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
		return nil, fault.NotFound(resource, "there is no cluster %q%s; `muster status` lists them",
			identifier, fault.Suggest(identifier, names))
	case 1:
		return found, nil
	default:
		return nil, fault.Conflict(resource, "%s each have a cluster %s; set AWS_REGION, or give its id",
			strings.Join(regions, " and "), identifier)
	}
}

// snapshot reads a cluster with its groups, queues and live instances.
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

// snapshots reads every cluster, in all regions.
func (a api) snapshots(ctx context.Context) ([]*cluster.Snapshot, error) {
	all, err := a.Clusters.AllClusters(ctx)
	if err != nil {
		return nil, err
	}
	var snapshots []*cluster.Snapshot
	for _, c := range all {
		snapshot, err := a.Clusters.Snapshot(ctx, c.ID)
		if err != nil {
			return nil, err
		}
		if snapshot != nil {
			snapshots = append(snapshots, snapshot)
		}
	}
	return snapshots, nil
}

// controllerOf returns nil unless the cluster's controller has come up.
func (a api) controllerOf(snapshot *cluster.Snapshot) *slurm.Controller {
	instance := snapshot.RunningController()
	if instance == nil {
		return nil
	}
	return a.Readers.Controller(instance.ID, a.Agents.Machine(instance.ID))
}

var errNoController = errors.New("the controller is not up")

func slurmIsAway(snapshot *cluster.Snapshot, err error) error {
	return fault.Conflict(fault.Resource{}, "Slurm in %s does not answer: %v", snapshot.Cluster.Name, err)
}

// slurmPatience keeps one stuck controller from holding up a view of all.
const slurmPatience = 5 * time.Second

// askEach calls ask for every cluster at once, for work that waits on Slurm. If one of
// the calls panics, failed gives that cluster's answer, and the others' still count.
func askEach[Answer any](
	ctx context.Context, log *slog.Logger, snapshots []*cluster.Snapshot,
	ask func(context.Context, *cluster.Snapshot) Answer, failed func(*cluster.Snapshot, error) Answer,
) []Answer {
	ctx, cancel := context.WithTimeout(ctx, slurmPatience)
	defer cancel()
	answers := make([]Answer, len(snapshots))
	var asking sync.WaitGroup
	for i, snapshot := range snapshots {
		asking.Go(func() {
			if err := surviving(log, snapshot.Cluster.ID, func() { answers[i] = ask(ctx, snapshot) }); err != nil {
				answers[i] = failed(snapshot, err)
			}
		})
	}
	asking.Wait()
	return answers
}

// surviving runs one cluster's work, and logs and returns its panic. It is for work on a goroutine
// of its own, where the router cannot catch a panic, and one would end the server.
func surviving(log *slog.Logger, clusterID string, work func()) error {
	err := panics.Catch(func() error {
		work()
		return nil
	})
	if caught, ok := errors.AsType[*panics.Error](err); ok {
		log.Error("work for a cluster has panicked", "cluster", clusterID, "error", err, "stack", caught.Stack)
	}
	return err
}
