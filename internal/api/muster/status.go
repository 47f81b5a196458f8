package muster

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// slurmPatience keeps one stuck controller from holding up a view of all.
const slurmPatience = 5 * time.Second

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

// askEach calls ask for every cluster at once, for work that waits on Slurm.
func askEach(ctx context.Context, snapshots []*cluster.Snapshot, ask func(context.Context, int, *cluster.Snapshot)) {
	ctx, cancel := context.WithTimeout(ctx, slurmPatience)
	defer cancel()
	var asking sync.WaitGroup
	for i, snapshot := range snapshots {
		asking.Go(func() { ask(ctx, i, snapshot) })
	}
	asking.Wait()
}

func (a api) getStatus(ctx context.Context, _ *wire.Request, _ client.Empty) (client.Status, error) {
	snapshots, err := a.snapshots(ctx)
	status := client.Status{Server: a.Server, Host: client.Host{CPUs: a.Capacity.CPUs, MemoryMiB: a.Capacity.MemoryMiB}, Clusters: make([]client.ClusterStatus, len(snapshots))}
	askEach(ctx, snapshots, func(ctx context.Context, i int, snapshot *cluster.Snapshot) {
		status.Clusters[i] = a.clusterStatus(ctx, snapshot)
	})
	status.Problems = a.Problems.All()
	owners := map[string]map[string]string{}
	for i, snapshot := range snapshots {
		c := snapshot.Cluster
		if owners[c.Region] == nil && err == nil {
			owners[c.Region], err = a.stacksByResource(ctx, c.Region)
		}
		status.Clusters[i].Stack = owners[c.Region][c.ARN()]
		for _, instance := range snapshot.Instances {
			if group := snapshot.Group(instance.Compute.GroupID); group != nil {
				status.Host.NodeCPUs += group.Shape.VCPUs
				status.Host.NodeMemoryMiB += group.Shape.MemoryMiB
			}
		}
	}
	return status, err
}

func (a api) listProblems(context.Context, *wire.Request, client.Empty) (client.ProblemList, error) {
	return client.ProblemList{Problems: a.Problems.All()}, nil
}

// storedStatus is all of a cluster's status that Slurm need not be asked for.
func (a api) storedStatus(snapshot *cluster.Snapshot) client.ClusterStatus {
	notices := snapshot.Notices(a.Clusters.HostOf(snapshot.Cluster), time.Now())
	status := client.ClusterStatus{
		Resource: resourceOf(&snapshot.Cluster.Resource, snapshot.Cluster.Errors, notices), Region: snapshot.Cluster.Region,
		SlurmVersion: a.Clusters.HostOf(snapshot.Cluster).Slurm.Version.String(),
		Groups:       []client.GroupStatus{}, Queues: []client.QueueStatus{}, Jobs: []client.Job{}, Budgets: a.Ledger.Budgets(snapshot.Family),
	}
	instances := map[string]int{}
	for _, instance := range snapshot.Instances {
		if instance.Role == link.Compute {
			instances[instance.Compute.GroupID]++
		}
	}
	for _, g := range snapshot.Groups {
		scaling := g.Spec.Scaling
		status.Groups = append(status.Groups, client.GroupStatus{
			Resource: resourceOf(&g.Resource, g.ErrorInfo(), notices), InstanceType: g.InstanceTypes[0], Min: scaling.Min, Max: scaling.Max, Instances: instances[g.ID], Paused: g.Boots.Breaker.Paused(),
		})
	}
	for _, q := range snapshot.Queues {
		status.Queues = append(status.Queues, client.QueueStatus{Resource: resourceOf(&q.Resource, q.Errors, notices), Groups: snapshot.GroupNames(q.Spec.GroupIDs)})
	}
	return status
}

func (a api) clusterStatus(ctx context.Context, snapshot *cluster.Snapshot) client.ClusterStatus {
	status, controller := a.storedStatus(snapshot), a.controllerOf(snapshot)
	if controller == nil {
		status.JobsError = "the controller is not up"
		return status
	}
	jobs, err := controller.Jobs(ctx)
	if err != nil {
		status.JobsError = err.Error()
	}
	for _, job := range jobs {
		status.Jobs = append(status.Jobs, jobOf(job))
	}
	return status
}

func resourceOf(r *cluster.Resource, errs []cluster.ErrorInfo, notices []cluster.Notice) client.Resource {
	resource := client.Resource{Name: r.Name, ID: r.ID, Status: r.Status, Errors: []string{}, Notices: []string{}}
	for _, e := range errs {
		resource.Errors = append(resource.Errors, e.Message)
	}
	for _, notice := range notices {
		if notice.Resource.ID == r.ID {
			resource.Notices = append(resource.Notices, notice.Message)
		}
	}
	return resource
}

func (a api) listNodes(ctx context.Context, r *wire.Request, in client.NodesRequest) (client.NodeList, error) {
	list := client.NodeList{Nodes: []client.Node{}, NextToken: in.NextToken}
	if in.Limit < 0 || in.Limit > client.MaxNodesPage {
		return list, fault.Invalid("limit", "must be from 1 to %d, not %d", client.MaxNodesPage, in.Limit)
	}
	c, err := a.findCluster(ctx, r.Region, in.Cluster)
	if err != nil {
		return list, err
	}
	read := a.Clusters.LiveInstancesPage
	if in.All {
		read = a.Clusters.InstanceHistoryPage
	}
	for {
		page, err := read(ctx, c.ID, list.NextToken, cmp.Or(in.Limit, client.MaxNodesPage))
		for _, i := range page.Items {
			if i.Role == link.Compute {
				list.Nodes = append(list.Nodes, nodeOf(i))
			}
		}
		// A client that does not ask for pages would take the first for the whole.
		if list.NextToken = page.Next; err != nil || page.Next == "" || in.Limit > 0 || in.NextToken != "" {
			return list, err
		}
	}
}

func nodeOf(i *cluster.Instance) client.Node {
	return client.Node{
		Name: i.Hostname, Group: i.Compute.GroupName, InstanceID: i.ID, InstanceType: i.Compute.Type, Address: i.Address,
		State: i.State, Reason: i.Reason, Detail: i.Detail, LaunchedAt: i.LaunchedAt, EndedAt: i.EndedAt, InterruptAt: i.InterruptAt,
		SubnetID: i.Compute.SubnetID, Zone: i.Compute.Placement.Zone, Spot: i.Compute.Spot, PricePerHour: i.Compute.PricePerHour,
	}
}
