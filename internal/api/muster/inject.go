package muster

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// The longest notice and the longest shortage.
const (
	MaxNotice   = time.Hour
	MaxShortage = 7 * 24 * time.Hour
)

// NodeFaultRequest is the request of InjectNodeFailure.
type NodeFaultRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	// Node is a host name or an instance's id.
	Node string `json:"node" wire:"required"`
}

// InterruptionRequest is the request of InjectSpotInterruption.
type InterruptionRequest struct {
	Cluster      string `json:"cluster" wire:"required"`
	Node         string `json:"node" wire:"required"`
	NoticeMillis int    `json:"noticeMillis"`
}

// NodeFault is the reply of InjectNodeFailure and InjectSpotInterruption.
type NodeFault struct {
	Node       string `json:"node"`
	InstanceID string `json:"instanceId"`
	// At is when the instance ended, or will end.
	At time.Time `json:"at"`
}

func (a api) findInstance(ctx context.Context, region, clusterName, node string) (*cluster.Cluster, *cluster.Instance, error) {
	snapshot, err := a.findSnapshot(ctx, region, clusterName)
	if err != nil {
		return nil, nil, err
	}
	instance, err := snapshot.InstanceNamed(node)
	return snapshot.Cluster, instance, err
}

func (a api) injectNodeFailure(ctx context.Context, r *wire.Request, in NodeFaultRequest) (NodeFault, error) {
	c, instance, err := a.findInstance(ctx, r.Region, in.Cluster, in.Node)
	if err != nil {
		return NodeFault{}, err
	}
	if instance.State == cluster.Pending {
		return NodeFault{}, fault.Conflict(fault.Resource{Type: "Node", ID: in.Node}, "%s is still being launched; try again in a moment", instance.Hostname)
	}
	if err := a.Fleet.Crash(ctx, c, instance.ID); err != nil {
		return NodeFault{}, err
	}
	a.Log.Warn("injected a node failure", "cluster", instance.ClusterID, "node", instance.Hostname, "instance", instance.ID)
	return NodeFault{instance.Hostname, instance.ID, time.Now().UTC()}, nil
}

func (a api) injectSpotInterruption(ctx context.Context, r *wire.Request, in InterruptionRequest) (NodeFault, error) {
	if in.NoticeMillis < 0 || in.NoticeMillis > int(MaxNotice.Milliseconds()) {
		return NodeFault{}, fault.Invalid("noticeMillis", "must be from 0 to %d, not %d", MaxNotice.Milliseconds(), in.NoticeMillis)
	}
	_, instance, err := a.findInstance(ctx, r.Region, in.Cluster, in.Node)
	if err != nil {
		return NodeFault{}, err
	}
	if instance.Role != link.Compute {
		return NodeFault{}, fault.Invalid("node", "%s is not a node of a group, so it cannot be interrupted; node-failure can end it", instance.Hostname)
	}
	at := time.Now().UTC().Add(time.Duration(in.NoticeMillis) * time.Millisecond)
	if earlier := instance.InterruptAt; !earlier.IsZero() && earlier.Before(at) {
		at = earlier
	}
	if err := a.Clusters.Interrupt(ctx, instance, at); err != nil {
		return NodeFault{}, err
	}
	a.Log.Warn("injected a Spot interruption", "cluster", instance.ClusterID, "node", instance.Hostname, "instance", instance.ID, "at", at)
	return NodeFault{instance.Hostname, instance.ID, at}, nil
}

// ShortageRequest is the request of InjectNoCapacity.
type ShortageRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	Group   string `json:"group" wire:"required"`
	// InstanceType and SubnetID are empty for all of the group's.
	InstanceType string `json:"instanceType"`
	SubnetID     string `json:"subnetId"`
	Room         int    `json:"room"`
	// ForMillis is 0 to lift the shortages of that type and subnet.
	ForMillis int `json:"forMillis"`
}

// Shortages is the reply of InjectNoCapacity.
type Shortages struct {
	Group  string             `json:"group"`
	Lifted int                `json:"lifted"`
	Added  []cluster.Shortage `json:"added"`
}

func (a api) injectNoCapacity(ctx context.Context, r *wire.Request, in ShortageRequest) (Shortages, error) {
	if in.ForMillis < 0 || in.ForMillis > int(MaxShortage.Milliseconds()) {
		return Shortages{}, fault.Invalid("forMillis", "must be from 0 to %d, not %d", MaxShortage.Milliseconds(), in.ForMillis)
	}
	snapshot, err := a.findSnapshot(ctx, r.Region, in.Cluster)
	if err != nil {
		return Shortages{}, err
	}
	g, err := snapshot.GroupNamed(in.Group)
	if err != nil {
		return Shortages{}, err
	}
	reply := Shortages{Group: g.Name, Added: []cluster.Shortage{}}
	shortage := cluster.Shortage{
		InstanceType: in.InstanceType, SubnetID: in.SubnetID, Room: in.Room, Until: time.Now().UTC().Add(time.Duration(in.ForMillis) * time.Millisecond),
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
