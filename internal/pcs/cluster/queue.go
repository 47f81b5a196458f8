package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Queue is a Slurm partition.
type Queue struct {
	Resource
	Intent[QueueSpec]
}

// QueueSpec is what an update can change of a queue.
type QueueSpec struct {
	GroupIDs []string       `json:"groupIds"`
	Settings slurm.Settings `json:"settings,omitempty"`
}

// QueueChange is a change to a QueueSpec. A nil field is left as it is.
type QueueChange struct {
	GroupIDs *[]string
	Settings *slurm.Settings
}

var queues = store.Table[Queue]{Name: "queues", Key: func(q *Queue) store.Key {
	return store.Key{ID: q.ID, Scope: q.ClusterID, Name: q.Name}
}}

func (q *Queue) save(tx *store.Tx) error   { return queues.Put(tx, q) }
func (q *Queue) remove(tx *store.Tx) error { return queues.Delete(tx, q.ID) }

// NewQueue is a request to create a queue.
type NewQueue struct {
	Cluster, Name string
	Tags          map[string]string
	QueueChange
}

// CreateQueue begins to create a queue.
func (s *Service) CreateQueue(ctx context.Context, call Call, request NewQueue) (*Queue, error) {
	return mutate(ctx, s, call, "CreateQueue", request, func(tx *store.Tx, now time.Time) (*Queue, error) {
		family, err := usableFamily(tx, call.Region, request.Cluster)
		if err != nil {
			return nil, err
		}
		q := &Queue{Resource: newResource(KindQueue, request.Name, call.Region, family.Cluster.ID, request.Tags, now)}
		var bad fault.List
		checkName(&bad, "queueName", q.Name, MaxChildName)
		if strings.EqualFold(q.Name, "default") {
			bad.Add("queueName", "Slurm keeps the name %q for itself; choose another, and set Default=YES in slurmCustomSettings", q.Name)
		}
		checkTags(&bad, request.Tags)
		if err := q.change(&bad, family, request.QueueChange); err != nil {
			return nil, err
		}
		return q, checkRoom(&q.Resource, family.Queues, s.options.Quotas.QueuesPerCluster, "queuesPerCluster")
	})
}

// UpdateQueue begins to change a queue.
func (s *Service) UpdateQueue(ctx context.Context, call Call, child Child, change QueueChange) (*Queue, error) {
	return mutate(ctx, s, call, "UpdateQueue", []any{child, change}, func(tx *store.Tx, now time.Time) (*Queue, error) {
		family, q, err := childInUsableFamily(tx, queues, KindQueue, call.Region, child)
		if err != nil {
			return nil, err
		}
		if err := q.mustBeUsable(); err != nil {
			return nil, err
		}
		q.begin(Updating, now)
		return q, q.change(new(fault.List), family, change)
	})
}

// change returns the fields that were bad before it, with those that it finds.
func (q *Queue) change(bad *fault.List, family Family, change QueueChange) error {
	had := q.Spec.GroupIDs
	assign(&q.Spec.GroupIDs, change.GroupIDs)
	assign(&q.Spec.Settings, change.Settings)
	q.Spec.Settings.Check(bad, "slurmConfiguration.slurmCustomSettings", slurm.QueueLevel)

	var notReady error
	for i, id := range q.Spec.GroupIDs {
		if bad.Full() {
			break
		}
		field := fmt.Sprintf("computeNodeGroupConfigurations[%d].computeNodeGroupId", i)
		named := slices.IndexFunc(family.Groups, func(g *Group) bool { return g.Name == id })
		switch g := family.Group(id); {
		case named >= 0:
			bad.Add(field, "%s is a group's name; give its id, %s", id, family.Groups[named].ID)
		case g == nil:
			bad.Add(field, "the cluster %s has no compute node group with the id %q", family.Cluster.Name, id)
		case slices.Index(q.Spec.GroupIDs, id) < i:
			bad.Add(field, "%s is given twice; give it once", id)
		case !slices.Contains(had, id) && notReady == nil:
			notReady = g.mustBeUsable()
		}
	}
	if err := bad.Err(); err != nil {
		return err
	}
	return notReady
}

// DeleteQueue begins to delete a queue, and to cancel its jobs.
func (s *Service) DeleteQueue(ctx context.Context, call Call, child Child) error {
	_, err := mutate(ctx, s, call, "DeleteQueue", child, func(tx *store.Tx, now time.Time) (*Queue, error) {
		_, q, err := childInUsableFamily(tx, queues, KindQueue, call.Region, child)
		if err != nil {
			return nil, err
		}
		return q, q.beginDelete(now)
	})
	return err
}

// GetQueue returns a queue.
func (s *Service) GetQueue(ctx context.Context, region string, child Child) (*Queue, error) {
	return getChild(ctx, s, queues, KindQueue, region, child)
}

// ListQueues returns a cluster's queues, oldest first.
func (s *Service) ListQueues(ctx context.Context, region, cluster string, paging Paging) (store.Page[Queue], error) {
	return listChildren(ctx, s, queues, region, cluster, paging)
}
