package muster

import (
	"context"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// slurmView is a cluster's nodes and queue, or else why Slurm did not give them.
type slurmView struct {
	nodes map[string]slurm.Node
	// jobs has those that wait first.
	jobs []slurm.Job
	err  error
}

// recentView takes a read of Slurm that others may share, so that any number of people can watch a cluster.
func (a api) recentView(ctx context.Context, snapshot *cluster.Snapshot) slurmView {
	controller := a.controllerOf(snapshot)
	if controller == nil {
		return slurmView{err: errNoController}
	}
	ctx, cancel := context.WithTimeout(ctx, slurmPatience)
	defer cancel()
	jobs, err := controller.Reader().Jobs(ctx, slurm.Recent)
	if err != nil {
		return slurmView{err: err}
	}
	nodes, err := controller.Reader().Nodes(ctx, slurm.Recent)
	running := slices.DeleteFunc(slices.Clone(jobs), slurm.Job.Waits)
	waiting := slices.DeleteFunc(jobs, func(job slurm.Job) bool { return !job.Waits() })
	return slurmView{nodes, append(waiting, running...), err}
}

func (a api) getActivity(ctx context.Context, r *wire.Request, in client.ActivityRequest) (client.Activity, error) {
	snapshots, err := a.oneOrAllSnapshots(ctx, r.Region, in.Cluster)
	if err != nil {
		return client.Activity{}, err
	}
	stacks, err := a.stacksOfClusters(ctx, snapshots)
	if err != nil {
		return client.Activity{}, err
	}
	clusters := askEach(ctx, a.Log, snapshots, a.clusterActivity, unknownActivity)
	for i := range clusters {
		clusters[i].Stack = stacks[i]
	}
	return client.Activity{Clusters: clusters}, nil
}

func (a api) oneOrAllSnapshots(ctx context.Context, region, identifier string) ([]*cluster.Snapshot, error) {
	if identifier == "" {
		return a.snapshots(ctx)
	}
	snapshot, err := a.findSnapshot(ctx, region, identifier)
	return []*cluster.Snapshot{snapshot}, err
}

func unknownActivity(snapshot *cluster.Snapshot, err error) client.ClusterActivity {
	return client.ClusterActivity{ClusterStatus: unknownStatus(snapshot, err)}
}

func (a api) clusterActivity(ctx context.Context, snapshot *cluster.Snapshot) client.ClusterActivity {
	seen := a.recentView(ctx, snapshot)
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

// slurmNodes lists every node of every group, with what Slurm and the store say of it.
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
				node.Reason, node.Undrainable = strings.TrimPrefix(view.Reason, slurm.ReasonPrefix), whyNotUndrain(view) == ""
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

// stateOf sums up a node in one word. Instance is nil if the node has none, and known is false if Slurm
// did not list it. An instance that is coming or going comes first, as Slurm hears of that only later.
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
