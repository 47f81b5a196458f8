package pcs

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

type queueGroup struct {
	ID string `json:"computeNodeGroupId"`
}

// queueSettings are the members that a create, an update and a reply share.
type queueSettings struct {
	Groups []queueGroup `json:"computeNodeGroupConfigurations"`
	Slurm  struct {
		Settings []setting `json:"slurmCustomSettings"`
	} `json:"slurmConfiguration,omitzero"`
}

func (q queueSettings) change() cluster.QueueChange {
	change := cluster.QueueChange{Settings: settingsIn(q.Slurm.Settings)}
	if q.Groups != nil {
		change.GroupIDs = new(each(q.Groups, func(g queueGroup) string { return g.ID }))
	}
	return change
}

type queueShape struct {
	summary
	queueSettings
	Errors []errorInfo `json:"errorInfo,omitempty"`
}

type queueReply struct {
	Queue queueShape `json:"queue"`
}

func replyWithQueue(q *cluster.Queue, err error) (queueReply, error) {
	if err != nil {
		return queueReply{}, err
	}
	shape := queueShape{summary: summaryOf(&q.Resource), Errors: errorsOf(q.Errors)}
	shape.Groups = each(q.Spec.GroupIDs, func(id string) queueGroup { return queueGroup{id} })
	if len(q.Spec.Settings) > 0 {
		shape.Slurm.Settings = settingsOut(q.Spec.Settings)
	}
	return queueReply{shape}, nil
}

type createQueueRequest struct {
	mutation
	inCluster
	Name string `json:"queueName" wire:"required"`
	queueSettings
	Tags map[string]string `json:"tags"`
}

func (a api) createQueue(ctx context.Context, r *wire.Request, in createQueueRequest) (queueReply, error) {
	return replyWithQueue(a.clusters.CreateQueue(ctx, in.call(r), cluster.NewQueue{
		Cluster: in.Cluster, Name: in.Name, Tags: in.Tags, QueueChange: in.change(),
	}))
}

type queueRef struct {
	inCluster
	Queue string `json:"queueIdentifier" wire:"required"`
}

func (q queueRef) child() cluster.Child {
	return cluster.Child{Cluster: q.Cluster, Identifier: q.Queue}
}

func (a api) getQueue(ctx context.Context, r *wire.Request, in queueRef) (queueReply, error) {
	return replyWithQueue(a.clusters.GetQueue(ctx, r.Region, in.child()))
}

type updateQueueRequest struct {
	mutation
	queueRef
	queueSettings
}

func (a api) updateQueue(ctx context.Context, r *wire.Request, in updateQueueRequest) (queueReply, error) {
	return replyWithQueue(a.clusters.UpdateQueue(ctx, in.call(r), in.child(), in.change()))
}

type deleteQueueRequest struct {
	mutation
	queueRef
}

func (a api) deleteQueue(ctx context.Context, r *wire.Request, in deleteQueueRequest) (empty, error) {
	return empty{}, a.clusters.DeleteQueue(ctx, in.call(r), in.child())
}

type queueList struct {
	Queues    []summary `json:"queues"`
	NextToken string    `json:"nextToken,omitempty"`
}

func (a api) listQueues(ctx context.Context, r *wire.Request, in childListRequest) (queueList, error) {
	page, err := a.clusters.ListQueues(ctx, r.Region, in.Cluster, in.domain())
	return queueList{each(page.Items, func(q *cluster.Queue) summary { return summaryOf(&q.Resource) }), page.Next}, err
}
