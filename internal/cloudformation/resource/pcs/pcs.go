// Package pcs holds the three resource types of PCS. The cluster service has
// the truth about each resource, so a change through the PCS API shows in a
// read. What was written is kept only for what the service does not tell
// apart, such as a cluster's name from its id.
package pcs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// Types returns the cluster, the compute node group and the queue.
func Types(clusters *cluster.Service) []resource.Type {
	return []resource.Type{
		{Schema: clusterSchema(), Handler: handler[clusterModel]{clusters, clusterOperations{clusters}}},
		{Schema: groupSchema(), Handler: handler[groupModel]{clusters, groupOperations{clusters}}},
		{Schema: queueSchema(), Handler: handler[queueModel]{clusters, queueOperations{clusters}}},
	}
}

// operations is what differs between the types. M has a type's properties.
type operations[M any] interface {
	create(ctx context.Context, call cluster.Call, wanted M) (*cluster.Resource, error)
	// update begins to change what differs. It may do nothing if nothing does.
	update(ctx context.Context, now live, wanted M) error
	delete(ctx context.Context, now live) error
	// model returns a resource's properties, and notices about those written.
	model(now live, written M) (M, []string)
}

type handler[M any] struct {
	clusters   *cluster.Service
	operations operations[M]
}

func decode[M any](properties json.RawMessage) (model M, shared common, err error) {
	if len(properties) > 0 {
		err = errors.Join(json.Unmarshal(properties, &model), json.Unmarshal(properties, &shared))
	}
	return model, shared, err
}

func (h handler[M]) Create(ctx context.Context, r resource.Request) (resource.Result, error) {
	wanted, shared, err := decode[M](r.Properties)
	if err != nil {
		return resource.Result{}, err
	}
	family := shared.Name
	if cluster.Kind(r.Type) != cluster.KindCluster {
		if family, err = clusterIdentifier(r.Region, shared.ClusterID); err != nil {
			return resource.Result{}, err
		}
	}
	token := sha256.Sum256([]byte(r.Token))
	call := cluster.Call{Region: r.Region, Token: hex.EncodeToString(token[:])}
	err = whenFree(ctx, h.clusters, r.Region, family, func() error {
		// A cancelled call too must tell what it made, or what it made before a crash.
		made, err := h.operations.create(context.WithoutCancel(ctx), call, wanted)
		if err == nil {
			r.Identifier = made.ARN()
		}
		return err
	})
	if err != nil {
		return resource.Result{}, inTemplateTerms(blameClusterID(err))
	}
	left := resource.Result{Identifier: r.Identifier}
	if err := keep(context.WithoutCancel(ctx), r); err != nil {
		return left, err
	}
	if r.Identified != nil {
		r.Identified(r.Identifier)
	}
	if err := awaitSuccess(ctx, h.clusters, r, cluster.CreateFailed); err != nil {
		return left, err
	}
	result, err := h.Read(ctx, r)
	result.Identifier = r.Identifier
	return result, err
}

func (h handler[M]) Read(ctx context.Context, r resource.Request) (resource.Result, error) {
	now, err := find(ctx, h.clusters, r)
	if err != nil {
		return resource.Result{}, err
	}
	kept, err := store.Read(ctx, r.DB(), r.Written)
	if err != nil {
		return resource.Result{}, err
	}
	written, _, err := decode[M](kept)
	if err != nil {
		return resource.Result{}, err
	}
	model, notices := h.operations.model(now, written)
	for _, notice := range h.clusters.Notices(now.family, time.Now()) {
		if notice.Resource.ID == now.ID {
			notices = append(notices, withTemplateNames(notice.Message))
		}
	}
	properties, err := withEmptyValues(model, kept)
	return resource.Result{Properties: properties, Notices: notices}, err
}

// Update needs no token. It changes whatever differs once the resource is at
// rest, so a repeat finds either nothing to do or the same failure.
func (h handler[M]) Update(ctx context.Context, r resource.Request) (resource.Result, error) {
	wanted, shared, err := decode[M](r.Properties)
	if err != nil {
		return resource.Result{}, err
	}
	if err := cluster.CheckTags(shared.Tags); err != nil {
		return resource.Result{}, inTemplateTerms(err)
	}
	err = h.begin(ctx, r, func(now live) error {
		now.rollingBack = r.RollingBack
		return h.operations.update(ctx, now, wanted)
	})
	if err != nil {
		return resource.Result{}, err
	}
	if err := awaitSuccess(ctx, h.clusters, r, cluster.UpdateFailed); err != nil {
		return resource.Result{}, err
	}
	if err := h.retag(ctx, r, shared.Tags); err != nil {
		return resource.Result{}, inTemplateTerms(err)
	}
	if err := keep(ctx, r); err != nil {
		return resource.Result{}, err
	}
	return h.Read(ctx, r)
}

// retag leaves alone the tags that the caller never knew of.
func (h handler[M]) retag(ctx context.Context, r resource.Request, tags map[string]string) error {
	kept, err := store.Read(ctx, r.DB(), r.Written)
	if err != nil {
		return err
	}
	var known []string
	for _, properties := range []json.RawMessage{kept, r.Previous} {
		_, shared, err := decode[M](properties)
		if err != nil {
			return err
		}
		known = slices.AppendSeq(known, maps.Keys(shared.Tags))
	}
	return h.clusters.Retag(ctx, r.Region, r.Identifier, known, tags)
}

func (h handler[M]) Delete(ctx context.Context, r resource.Request) error {
	err := h.begin(ctx, r, func(now live) error { return h.operations.delete(ctx, now) })
	if err == nil {
		err = awaitSuccess(ctx, h.clusters, r, cluster.DeleteFailed)
	}
	if !fault.Is(err, fault.KindNotFound) {
		return err
	}
	return r.DB().Update(ctx, r.Forget)
}

// begin starts an operation on a resource once it and its family allow one.
func (h handler[M]) begin(ctx context.Context, r resource.Request, start func(live) error) error {
	now, err := find(ctx, h.clusters, r)
	if err != nil {
		return err
	}
	return inTemplateTerms(whenFree(ctx, h.clusters, r.Region, now.ClusterID, func() error {
		now, err := awaitRest(ctx, h.clusters, r)
		if err != nil {
			return err
		}
		return start(now)
	}))
}

func (h handler[M]) List(ctx context.Context, r resource.Request) ([]string, error) {
	var arns []string
	if cluster.Kind(r.Type) == cluster.KindCluster {
		all, err := h.clusters.AllClusters(ctx)
		for _, c := range all {
			if c.Region == r.Region {
				arns = append(arns, c.ARN())
			}
		}
		return arns, err
	}
	var filter struct {
		ClusterID string `json:"ClusterId"`
	}
	if err := json.Unmarshal(r.Properties, &filter); err != nil {
		return nil, err
	}
	identifier, err := clusterIdentifier(r.Region, filter.ClusterID)
	if err != nil {
		return nil, err
	}
	family, err := h.clusters.GetFamily(ctx, r.Region, identifier)
	if err != nil {
		return nil, inTemplateTerms(blameClusterID(err))
	}
	for _, member := range family.Resources() {
		if member.Kind == cluster.Kind(r.Type) {
			arns = append(arns, member.ARN())
		}
	}
	return arns, nil
}

func keep(ctx context.Context, r resource.Request) error {
	return r.DB().Update(ctx, func(tx *store.Tx) error { return r.Keep(tx, r.Properties) })
}
