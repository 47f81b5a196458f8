package muster

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func (a api) findInstance(ctx context.Context, region, clusterName, node string) (*cluster.Cluster, *cluster.Instance, error) {
	snapshot, err := a.findSnapshot(ctx, region, clusterName)
	if err != nil {
		return nil, nil, err
	}
	instance, err := snapshot.InstanceNamed(node)
	return snapshot.Cluster, instance, err
}

func (a api) injectNodeFailure(ctx context.Context, r *wire.Request, in client.NodeFaultRequest) (client.NodeFault, error) {
	c, instance, err := a.findInstance(ctx, r.Region, in.Cluster, in.Node)
	if err != nil {
		return client.NodeFault{}, err
	}
	if instance.State == cluster.Pending {
		return client.NodeFault{}, fault.Conflict(fault.Resource{Type: "Node", ID: in.Node},
			"%s is still being launched; try again in a moment", instance.Hostname)
	}
	if err := a.Fleet.Crash(ctx, c, instance.ID); err != nil {
		return client.NodeFault{}, err
	}
	a.Log.Warn("injected a node failure", "cluster", instance.ClusterID, "node", instance.Hostname, "instance", instance.ID)
	return client.NodeFault{Node: instance.Hostname, InstanceID: instance.ID, At: time.Now().UTC()}, nil
}

func (a api) injectSpotInterruption(ctx context.Context, r *wire.Request, in client.InterruptionRequest) (client.NodeFault, error) {
	if in.NoticeMillis < 0 || in.NoticeMillis > int(client.MaxNotice.Milliseconds()) {
		return client.NodeFault{}, fault.Invalid("noticeMillis", "must be from 0 to %d, not %d",
			client.MaxNotice.Milliseconds(), in.NoticeMillis)
	}
	_, instance, err := a.findInstance(ctx, r.Region, in.Cluster, in.Node)
	if err != nil {
		return client.NodeFault{}, err
	}
	if instance.Role != link.Compute {
		return client.NodeFault{}, fault.Invalid("node",
			"%s is not a node of a group, so it cannot be interrupted; node-failure can end it", instance.Hostname)
	}
	at := time.Now().UTC().Add(time.Duration(in.NoticeMillis) * time.Millisecond)
	if earlier := instance.InterruptAt; !earlier.IsZero() && earlier.Before(at) {
		at = earlier
	}
	if err := a.Clusters.Interrupt(ctx, instance, at); err != nil {
		return client.NodeFault{}, err
	}
	a.Log.Warn("injected a Spot interruption", "cluster", instance.ClusterID, "node", instance.Hostname, "instance", instance.ID, "at", at)
	return client.NodeFault{Node: instance.Hostname, InstanceID: instance.ID, At: at}, nil
}

func (a api) injectNoCapacity(ctx context.Context, r *wire.Request, in client.ShortageRequest) (client.Shortages, error) {
	if in.ForMillis < 0 || in.ForMillis > int(client.MaxShortage.Milliseconds()) {
		return client.Shortages{}, fault.Invalid("forMillis", "must be from 0 to %d, not %d",
			client.MaxShortage.Milliseconds(), in.ForMillis)
	}
	snapshot, err := a.findSnapshot(ctx, r.Region, in.Cluster)
	if err != nil {
		return client.Shortages{}, err
	}
	g, err := snapshot.GroupNamed(in.Group)
	if err != nil {
		return client.Shortages{}, err
	}
	reply := client.Shortages{Group: g.Name, Added: []cluster.InjectedShortage{}}
	shortage := cluster.InjectedShortage{
		InstanceType: in.InstanceType, SubnetID: in.SubnetID, Room: in.Room,
		Until: time.Now().UTC().Add(time.Duration(in.ForMillis) * time.Millisecond),
	}
	if in.ForMillis == 0 {
		reply.Lifted, err = a.Clusters.LiftShortages(ctx, g, shortage)
		return reply, err
	}
	if err := a.Clusters.AddShortage(ctx, g, shortage); err != nil {
		return reply, err
	}
	a.Log.Warn(shortage.String(), "cluster", g.ClusterID, "group", g.Name)
	reply.Added = append(reply.Added, shortage)
	return reply, nil
}
