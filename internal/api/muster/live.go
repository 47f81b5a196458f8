package muster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// live is the operations for those who watch a cluster and step in.
type live struct {
	api
	sightings *sightings
	invite    func(keyID string) ConsoleLink
}

// withLive adds live's operations to others. Invite makes a link to the console.
func (a api) withLive(invite func(keyID string) ConsoleLink, operations map[string]awsjson.Operation) map[string]awsjson.Operation {
	l := live{a, &sightings{byCluster: map[string]*sharedSighting{}}, invite}
	maps.Copy(operations, map[string]awsjson.Operation{
		"GetActivity":     awsjson.Op(l.activity),
		"ListJobs":        awsjson.Op(l.listJobs),
		"ListInstances":   awsjson.Op(l.listInstances),
		"ListAllStacks":   awsjson.Op(l.listAllStacks),
		"ListStackEvents": awsjson.Op(l.listStackEvents),
		"DrainNode":       awsjson.Op(l.drainNode),
		"UndrainNode":     awsjson.Op(l.undrainNode),
		"ReplaceNode":     awsjson.Op(l.replaceNode),
		"CancelJob":       awsjson.Op(l.cancelJob),
		"GetConsoleLink":  awsjson.Op(l.consoleLink),
	})
	return operations
}

var errNoController = errors.New("the controller is not up")

func (l live) see(ctx context.Context, snapshot *cluster.Snapshot) sighting {
	controller := l.controllerOf(snapshot)
	if controller == nil {
		return sighting{err: errNoController}
	}
	return l.sightings.of(ctx, snapshot.Cluster.ID, func(ctx context.Context) sighting {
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

func (l live) activity(ctx context.Context, r *wire.Request, in ActivityRequest) (Activity, error) {
	var snapshots []*cluster.Snapshot
	var err error
	if in.Cluster == "" {
		snapshots, err = l.snapshots(ctx)
	} else {
		snapshots = make([]*cluster.Snapshot, 1)
		snapshots[0], err = l.findSnapshot(ctx, r.Region, in.Cluster)
	}
	if err != nil {
		return Activity{}, err
	}
	activity := Activity{make([]ClusterActivity, len(snapshots))}
	askEach(ctx, snapshots, func(ctx context.Context, i int, snapshot *cluster.Snapshot) {
		activity.Clusters[i] = l.clusterActivity(snapshot, l.see(ctx, snapshot))
	})
	owners := map[string]map[string]string{}
	for i, snapshot := range snapshots {
		c := snapshot.Cluster
		if owners[c.Region] == nil && err == nil {
			owners[c.Region], err = l.stacksByResource(ctx, c.Region)
		}
		activity.Clusters[i].Stack = owners[c.Region][c.ARN()]
	}
	return activity, err
}

func (l live) clusterActivity(snapshot *cluster.Snapshot, seen sighting) ClusterActivity {
	c := ClusterActivity{
		ClusterStatus: l.storedStatus(snapshot), Nodes: slurmNodes(snapshot, seen.nodes),
		QueueJobs: map[string]JobCounts{}, Waits: l.explainer(snapshot, seen).waits(seen.jobs),
	}
	if seen.err != nil {
		c.JobsError = seen.err.Error()
	}
	for _, instance := range snapshot.Instances {
		c.CostPerHour += cost.FromDollars(instance.Compute.PricePerHour)
	}
	for _, job := range seen.jobs {
		c.JobCounts = c.JobCounts.with(job)
		for queue := range strings.SplitSeq(job.Queue, ",") {
			c.QueueJobs[queue] = c.QueueJobs[queue].with(job)
		}
	}
	return c
}

func (c JobCounts) with(job slurm.Job) JobCounts {
	if job.Waits() {
		c.Waiting++
	} else {
		c.Running++
	}
	return c
}

func slurmNodes(snapshot *cluster.Snapshot, seen map[string]slurm.Node) []SlurmNode {
	instances := map[string]*cluster.Instance{}
	for _, instance := range snapshot.Instances {
		if instance.Role == link.Compute {
			instances[instance.Hostname] = instance
		}
	}
	nodes := []SlurmNode{}
	for _, g := range snapshot.Groups {
		for index := 1; index <= g.Nodes; index++ {
			name := slurm.NodeName(g.Name, index)
			view, known := seen[name]
			node := SlurmNode{Name: name, Group: g.Name, State: stateOf(view, known, instances[name])}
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
func stateOf(node slurm.Node, known bool, instance *cluster.Instance) NodeState {
	switch {
	case instance != nil && !instance.State.Before(cluster.Terminating):
		return NodeStopping
	case instance != nil && instance.State.Before(cluster.Running) && node.Power != slurm.On:
		return NodeBooting
	case instance != nil && !known:
		return NodeUnknown
	case node.Down:
		return NodeDown
	case node.Drained && node.Busy():
		return NodeDraining
	case node.Drained:
		return NodeDrained
	case node.Power == slurm.PoweringUp, node.Power == slurm.Off && node.Allocated:
		return NodeBooting
	case instance == nil:
		return NodeOff
	case node.Power == slurm.PoweringDown:
		return NodeStopping
	case node.Busy():
		return NodeBusy
	}
	return NodeIdle
}

func (l live) listInstances(ctx context.Context, r *wire.Request, in InstancesRequest) (InstanceList, error) {
	c, err := l.findCluster(ctx, r.Region, in.Cluster)
	if err != nil {
		return InstanceList{}, err
	}
	if err := in.check(); err != nil {
		return InstanceList{}, err
	}
	skip, limit := in.Offset, cmp.Or(in.Limit, MaxPageSize)
	if in.Search != "" { // only a search has to read them all
		skip, limit = 0, RecentLaunches
	}
	all, total, err := l.Clusters.Launches(ctx, c.ID, RecentLaunches, skip, limit)
	list := InstanceList{Instances: []Node{}, Total: total, More: total == RecentLaunches}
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

func (l live) consoleLink(_ context.Context, r *wire.Request, _ empty) (ConsoleLink, error) {
	return l.invite(r.Caller.AccessKeyID), nil
}
