package muster

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func (a api) getStatus(ctx context.Context, _ *wire.Request, _ client.Empty) (client.Status, error) {
	snapshots, err := a.snapshots(ctx)
	if err != nil {
		return client.Status{}, err
	}
	stacks, err := a.stacksOfClusters(ctx, snapshots)
	if err != nil {
		return client.Status{}, err
	}
	clusters := askEach(ctx, a.Log, snapshots, a.clusterStatus, unknownStatus)
	for i := range clusters {
		clusters[i].Stack = stacks[i]
	}
	return client.Status{Server: a.Server, Host: a.hostLoad(snapshots), Clusters: clusters, Problems: a.Problems.All()}, nil
}

// hostLoad adds up what the live nodes advertise, beside what the machine has.
func (a api) hostLoad(snapshots []*cluster.Snapshot) client.Host {
	host := client.Host{CPUs: a.Capacity.CPUs, MemoryMiB: a.Capacity.MemoryMiB}
	for _, snapshot := range snapshots {
		for _, instance := range snapshot.Instances {
			if group := snapshot.Group(instance.Compute.GroupID); group != nil {
				host.NodeCPUs += group.Shape.VCPUs
				host.NodeMemoryMiB += group.Shape.MemoryMiB
			}
		}
	}
	return host
}

// stacksOfClusters returns, for each cluster in turn, the name of the outermost stack that holds it, or "".
func (a api) stacksOfClusters(ctx context.Context, snapshots []*cluster.Snapshot) ([]string, error) {
	names := make([]string, len(snapshots))
	byRegion := map[string]map[string]string{}
	for i, snapshot := range snapshots {
		c := snapshot.Cluster
		if byRegion[c.Region] == nil {
			stacks, err := a.stacksByResource(ctx, c.Region)
			if err != nil {
				return nil, err
			}
			byRegion[c.Region] = stacks
		}
		names[i] = byRegion[c.Region][c.ARN()]
	}
	return names, nil
}

// unknownStatus keeps a cluster in a listing although its status could not be worked out.
func unknownStatus(snapshot *cluster.Snapshot, err error) client.ClusterStatus {
	c := snapshot.Cluster
	return client.ClusterStatus{
		Resource: resourceOf(&c.Resource, c.Errors, nil), Region: c.Region, JobsError: err.Error(),
		Groups: []client.GroupStatus{}, Queues: []client.QueueStatus{}, Jobs: []client.Job{},
	}
}

// storedStatus is all of a cluster's status that Slurm need not be asked for.
func (a api) storedStatus(snapshot *cluster.Snapshot) client.ClusterStatus {
	notices := a.Clusters.Notices(snapshot.Family, time.Now())
	status := client.ClusterStatus{
		Resource: resourceOf(&snapshot.Cluster.Resource, snapshot.Cluster.Errors, notices), Region: snapshot.Cluster.Region,
		SlurmVersion: a.Clusters.HostOf(snapshot.Cluster).Slurm.Version.String(),
		Groups:       []client.GroupStatus{}, Queues: []client.QueueStatus{}, Jobs: []client.Job{},
		Budgets: a.History.Budgets(snapshot.Family),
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
			Resource:     resourceOf(&g.Resource, g.ErrorInfo(), notices),
			InstanceType: g.InstanceTypes[0], Min: scaling.Min, Max: scaling.Max,
			Instances: instances[g.ID], Paused: g.Boots.Breaker.Paused(),
		})
	}
	for _, q := range snapshot.Queues {
		status.Queues = append(status.Queues, client.QueueStatus{
			Resource: resourceOf(&q.Resource, q.Errors, notices), Groups: snapshot.GroupNames(q.Spec.GroupIDs),
		})
	}
	return status
}

// clusterStatus reads the queue afresh, as a user who has just run sbatch must see the job.
func (a api) clusterStatus(ctx context.Context, snapshot *cluster.Snapshot) client.ClusterStatus {
	status, controller := a.storedStatus(snapshot), a.controllerOf(snapshot)
	if controller == nil {
		status.JobsError = errNoController.Error()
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
