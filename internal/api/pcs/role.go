package pcs

import (
	"context"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

func (in inCluster) clusterIdentifier() string { return in.Cluster }

// clusterRequest is a request about one cluster, or about one of its groups or queues.
type clusterRequest interface{ clusterIdentifier() string }

// readOp makes an operation that a role may call about its own cluster.
func readOp[In clusterRequest, Out any](a api, run func(context.Context, *wire.Request, In) (Out, error)) awsjson.Operation {
	needs := func(ctx context.Context, r *wire.Request, in In) ([]policy.Request, error) {
		return a.onCluster(ctx, r, in)
	}
	return awsjson.OpOn(needs, run).ForRoles()
}

// onCluster asks for the cluster and, as AWS does, also for the group or queue that a request names.
func (a api) onCluster(ctx context.Context, r *wire.Request, in clusterRequest) ([]policy.Request, error) {
	if err := a.mayRead(ctx, r, in.clusterIdentifier()); err != nil {
		return nil, err
	}
	c, err := a.clusters.GetCluster(ctx, r.Region, in.clusterIdentifier())
	if err != nil {
		return nil, err
	}
	needs := []policy.Request{on(&c.Resource)}
	switch in := in.(type) {
	case groupRef:
		g, err := a.clusters.GetGroup(ctx, r.Region, in.child())
		if err != nil {
			return nil, err
		}
		needs = append(needs, on(&g.Resource))
	case queueRef:
		q, err := a.clusters.GetQueue(ctx, r.Region, in.child())
		if err != nil {
			return nil, err
		}
		needs = append(needs, on(&q.Resource))
	}
	return needs, nil
}

func on(r *cluster.Resource) policy.Request { return policy.Request{Resource: r.ARN(), Tags: r.Tags} }

// mayRead gives an instance's role the same answer for another cluster as for none.
func (a api) mayRead(ctx context.Context, r *wire.Request, identifier string) error {
	role := r.Caller.Role
	if !role.OfInstance() || identifier == role.ClusterID {
		return nil
	}
	own, err := a.clusters.GetCluster(ctx, r.Region, role.ClusterID)
	if err != nil && !fault.Is(err, fault.KindNotFound) {
		return err
	}
	if err != nil || own.Name != identifier {
		return fault.Denied("an instance's role may read its own cluster, %s, and not %.100q in %s", role.ClusterID, identifier, r.Region)
	}
	return nil
}

func (a api) listVisibleClusters(ctx context.Context, r *wire.Request, in paging) (clusterList, error) {
	if !r.Caller.Role.OfInstance() {
		return a.listClusters(ctx, r, in)
	}
	own, err := a.clusters.GetCluster(ctx, r.Region, r.Caller.Role.ClusterID)
	if fault.Is(err, fault.KindNotFound) { // it is in another region
		return clusterList{[]summary{}, ""}, nil
	} else if err != nil {
		return clusterList{}, err
	}
	return clusterList{[]summary{summaryOf(&own.Resource)}, ""}, nil
}

func (a api) onTagged(ctx context.Context, r *wire.Request, in resourceRef) ([]policy.Request, error) {
	// The ARN of a group or a queue extends that of its cluster.
	_, path, _ := strings.Cut(in.ARN, ":cluster/")
	clusterID, _, _ := strings.Cut(path, "/")
	if err := a.mayRead(ctx, r, clusterID); err != nil {
		return nil, err
	}
	tags, err := a.clusters.Tags(ctx, r.Region, in.ARN)
	return []policy.Request{{Resource: in.ARN, Tags: tags}}, err
}
