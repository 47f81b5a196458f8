package muster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

var errNoController = errors.New("the controller is not up")

func (a api) see(ctx context.Context, snapshot *cluster.Snapshot) sighting {
	controller := a.controllerOf(snapshot)
	if controller == nil {
		return sighting{err: errNoController}
	}
	return a.sightings.of(ctx, snapshot.Cluster.ID, func(ctx context.Context) sighting {
		jobs, err := controller.Jobs(ctx)
		if err != nil {
			return sighting{err: err}
		}
		nodes, err := controller.Nodes(ctx)
		running := slices.DeleteFunc(slices.Clone(jobs), slurm.Job.Waits)
		waiting := slices.DeleteFunc(jobs, func(job slurm.Job) bool { return !job.Waits() })
		return sighting{nodes, append(waiting, running...), err}
	})
}

func (a api) getActivity(ctx context.Context, r *wire.Request, in client.ActivityRequest) (client.Activity, error) {
	var snapshots []*cluster.Snapshot
	var err error
	if in.Cluster == "" {
		snapshots, err = a.snapshots(ctx)
	} else {
		snapshots = make([]*cluster.Snapshot, 1)
		snapshots[0], err = a.findSnapshot(ctx, r.Region, in.Cluster)
	}
	if err != nil {
		return client.Activity{}, err
	}
	activity := client.Activity{Clusters: make([]client.ClusterActivity, len(snapshots))}
	askEach(ctx, snapshots, func(ctx context.Context, i int, snapshot *cluster.Snapshot) {
		activity.Clusters[i] = a.clusterActivity(snapshot, a.see(ctx, snapshot))
	})
	owners := map[string]map[string]string{}
	for i, snapshot := range snapshots {
		c := snapshot.Cluster
		if owners[c.Region] == nil && err == nil {
			owners[c.Region], err = a.stacksByResource(ctx, c.Region)
		}
		activity.Clusters[i].Stack = owners[c.Region][c.ARN()]
	}
	return activity, err
}

func (a api) clusterActivity(snapshot *cluster.Snapshot, seen sighting) client.ClusterActivity {
	c := client.ClusterActivity{
		ClusterStatus: a.storedStatus(snapshot), Nodes: slurmNodes(snapshot, seen.nodes),
		QueueJobs: map[string]client.JobCounts{}, Waits: a.explainer(snapshot, seen).waits(seen.jobs),
	}
	if seen.err != nil {
		c.JobsError = seen.err.Error()
	}
	for _, instance := range snapshot.Instances {
		c.CostPerHour += cost.FromDollars(instance.Compute.PricePerHour)
	}
	for _, job := range seen.jobs {
		c.JobCounts = countJob(c.JobCounts, job)
		for queue := range strings.SplitSeq(job.Queue, ",") {
			c.QueueJobs[queue] = countJob(c.QueueJobs[queue], job)
		}
	}
	return c
}

func countJob(c client.JobCounts, job slurm.Job) client.JobCounts {
	if job.Waits() {
		c.Waiting++
	} else {
		c.Running++
	}
	return c
}

func slurmNodes(snapshot *cluster.Snapshot, seen map[string]slurm.Node) []client.SlurmNode {
	instances := map[string]*cluster.Instance{}
	for _, instance := range snapshot.Instances {
		if instance.Role == link.Compute {
			instances[instance.Hostname] = instance
		}
	}
	nodes := []client.SlurmNode{}
	for _, g := range snapshot.Groups {
		for index := 1; index <= g.Nodes; index++ {
			name := slurm.NodeName(g.Name, index)
			view, known := seen[name]
			node := client.SlurmNode{Name: name, Group: g.Name, State: stateOf(view, known, instances[name])}
			if view.OutOfService() {
				node.Reason, node.Undrainable = strings.TrimPrefix(view.Reason, slurm.ReasonPrefix), undrainable(view) == ""
			}
			if view.OutOfService() && view.PowerDownAsked && !view.HeldByMuster() {
				node.Reason = "its instance is being replaced"
			}
			if instance := instances[name]; instance != nil {
				node.InstanceID = instance.ID
			}
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// stateOf takes a nil instance for a node that has none.
func stateOf(node slurm.Node, known bool, instance *cluster.Instance) client.NodeState {
	switch {
	case instance != nil && !instance.State.Before(cluster.Terminating):
		return client.NodeStopping
	case instance != nil && instance.State.Before(cluster.Running) && node.Power != slurm.On:
		return client.NodeBooting
	case instance != nil && !known:
		return client.NodeUnknown
	case node.Down:
		return client.NodeDown
	case node.Drained && node.Busy():
		return client.NodeDraining
	case node.Drained:
		return client.NodeDrained
	case node.Power == slurm.PoweringUp, node.Power == slurm.Off && node.Allocated:
		return client.NodeBooting
	case instance == nil:
		return client.NodeOff
	case node.Power == slurm.PoweringDown:
		return client.NodeStopping
	case node.Busy():
		return client.NodeBusy
	}
	return client.NodeIdle
}

func (a api) listInstances(ctx context.Context, r *wire.Request, in client.InstancesRequest) (client.InstanceList, error) {
	c, err := a.findCluster(ctx, r.Region, in.Cluster)
	if err != nil {
		return client.InstanceList{}, err
	}
	if err := checkPaging(in.Paging); err != nil {
		return client.InstanceList{}, err
	}
	skip, limit := in.Offset, cmp.Or(in.Limit, client.MaxPageSize)
	if in.Search != "" { // only a search has to read them all
		skip, limit = 0, client.RecentLaunches
	}
	all, total, err := a.Clusters.Launches(ctx, c.ID, client.RecentLaunches, skip, limit)
	list := client.InstanceList{Instances: []client.Node{}, Total: total, More: total == client.RecentLaunches}
	if in.Search != "" && err == nil {
		all, list.Total, err = page(in.Paging, all, func(i *cluster.Instance) string {
			return strings.Join([]string{i.Hostname, i.ID, i.Compute.Type, string(i.State), string(i.Reason), i.Detail}, " ")
		})
	}
	for _, i := range all {
		list.Instances = append(list.Instances, nodeOf(i))
	}
	return list, err
}

func (a api) getConsoleLink(_ context.Context, r *wire.Request, _ client.Empty) (client.ConsoleLink, error) {
	return a.Invite(r.Caller.AccessKeyID), nil
}
