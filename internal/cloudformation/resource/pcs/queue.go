package pcs

import (
	"context"
	"reflect"
	"slices"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

func queueSchema() schema.Schema {
	return schemaOf(cluster.KindQueue, "A Slurm partition over some compute node groups.", schema.Properties{
		"ComputeNodeGroupConfigurations": schema.List(schema.Object(schema.Properties{"ComputeNodeGroupId": schema.String()})),
		"SlurmConfiguration":             schema.Object(schema.Properties{"SlurmCustomSettings": settingsShape()}),
	})
}

type queueModel struct {
	common
	Groups []queueGroup `json:"ComputeNodeGroupConfigurations,omitempty"`
	Slurm  struct {
		Settings []setting `json:"SlurmCustomSettings"`
	} `json:"SlurmConfiguration,omitzero"`
}

type queueGroup struct {
	ID string `json:"ComputeNodeGroupId"`
}

func (m queueModel) change() cluster.QueueChange {
	return cluster.QueueChange{GroupIDs: new(each(m.Groups, func(g queueGroup) string { return g.ID })), Settings: settingsIn(m.Slurm.Settings)}
}

type queueOperations struct{ clusters *cluster.Service }

func (o queueOperations) create(ctx context.Context, call cluster.Call, m queueModel) (*cluster.Resource, error) {
	identifier, err := clusterIdentifier(call.Region, m.ClusterID)
	if err != nil {
		return nil, err
	}
	q, err := o.clusters.CreateQueue(ctx, call, cluster.NewQueue{Cluster: identifier, Name: m.Name, Tags: m.firstTags(), QueueChange: m.change()})
	if err != nil {
		return nil, err
	}
	return &q.Resource, nil
}

func (o queueOperations) update(ctx context.Context, now live, wanted queueModel) error {
	current, _ := o.model(now, wanted)
	if reflect.DeepEqual(wanted.change(), current.change()) && now.Status == cluster.Active {
		return nil
	}
	_, err := o.clusters.UpdateQueue(ctx, now.call(), now.child(), wanted.change())
	return err
}

func (o queueOperations) delete(ctx context.Context, now live) error {
	return o.clusters.DeleteQueue(ctx, now.call(), now.child())
}

func (queueOperations) model(now live, written queueModel) (queueModel, []string) {
	q := now.family.Queues[slices.IndexFunc(now.family.Queues, func(q *cluster.Queue) bool { return q.ID == now.ID })]
	m := queueModel{common: commonOf(now, q.Errors, written.common), Groups: each(q.Spec.GroupIDs, func(id string) queueGroup { return queueGroup{id} })}
	m.Slurm.Settings = settingsOut(q.Spec.Settings)
	return m, nil
}
