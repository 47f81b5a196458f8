package muster

import (
	"cmp"
	"context"
	"strings"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// listNodes lists a cluster's compute instances.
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
	// A client that does not ask for pages would take the first for the whole, so it gets them all.
	wantsOnePage := in.Limit > 0 || in.NextToken != ""
	for {
		page, err := read(ctx, c.ID, list.NextToken, cmp.Or(in.Limit, client.MaxNodesPage))
		if err != nil {
			return list, err
		}
		for _, i := range page.Items {
			if i.Role == link.Compute {
				list.Nodes = append(list.Nodes, nodeOf(i))
			}
		}
		list.NextToken = page.Next
		if wantsOnePage || page.Next == "" {
			return list, nil
		}
	}
}

// listInstances lists a cluster's recent launches, newest first.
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
	launches, total, err := a.Clusters.Launches(ctx, c.ID, client.RecentLaunches, skip, limit)
	if err != nil {
		return client.InstanceList{}, err
	}
	list := client.InstanceList{Instances: []client.Node{}, Total: total, More: total == client.RecentLaunches}
	if in.Search != "" {
		launches, list.Total, err = page(in.Paging, launches, func(i *cluster.Instance) string {
			return strings.Join([]string{i.Hostname, i.ID, i.Compute.Type, string(i.State), string(i.Reason), i.Detail}, " ")
		})
	}
	for _, i := range launches {
		list.Instances = append(list.Instances, nodeOf(i))
	}
	return list, err
}

func nodeOf(i *cluster.Instance) client.Node {
	return client.Node{
		Name: i.Hostname, Group: i.Compute.GroupName, InstanceID: i.ID, InstanceType: i.Compute.Type, Address: i.Address,
		State: i.State, Reason: i.Reason, Detail: i.Detail, LaunchedAt: i.LaunchedAt, EndedAt: i.EndedAt, InterruptAt: i.InterruptAt,
		SubnetID: i.Compute.SubnetID, Zone: i.Compute.Placement.Zone, Spot: i.Compute.Spot, PricePerHour: i.Compute.PricePerHour,
	}
}
