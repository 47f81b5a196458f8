package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

var (
	instancesByHostname = store.Field[Instance]{Table: instances, Path: "$.hostname"}
	instancesByGroup    = store.Field[Instance]{Table: instances, Path: "$.compute.groupName"}
	instancesByRole     = store.Field[Instance]{Table: instances, Path: "$.role"}
	instancesByEnd      = store.Field[Instance]{Table: instances, Path: "$.endedAt"}
)

// KeptInstances is how many terminated instances a cluster remembers. The usage history has its own records, for costs.
const KeptInstances = 10_000

// As in EC2, an instance is recent until an hour after its end. A cluster lists only so many of those that have ended.
const (
	recentFor      = time.Hour
	mostRecentEnds = 1000
)

func (i *Instance) recent() bool { return i.State != Terminated || time.Since(i.EndedAt) <= recentFor }

// PruneInstances forgets all of a cluster's terminated instances but those that ended last.
func (s *Service) PruneInstances(ctx context.Context, clusterID string, keep int) error {
	return s.options.DB.Update(ctx, func(tx *store.Tx) error {
		c, err := clusters.Get(tx, clusterID)
		if c == nil {
			return err
		}
		return errors.Join(instancesByEnd.TrimUnnamed(tx, clusterID, keep), pruneInstanceTags(tx, c.Region))
	})
}

// pruneInstanceTags drops the tags of the instances that EC2 no longer shows, as its listings read all of a region's.
func pruneInstanceTags(tx *store.Tx, region string) error {
	tagged, err := ec2.ListTags(tx, region)
	for id, resource := range tagged {
		if resource.Type != account.TypeInstance {
			continue
		}
		i, err := instances.Get(tx, id)
		if err == nil && (i == nil || !i.recent()) {
			err = ec2.DropTags(tx, region, id)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// InstanceHistoryPage returns a part of the instances that a cluster remembers, oldest first.
func (s *Service) InstanceHistoryPage(ctx context.Context, clusterID, token string, size int) (store.Page[Instance], error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (store.Page[Instance], error) {
		return instances.Page(tx, clusterID, token, size)
	})
}

// LiveInstancesPage returns a part of LiveInstances.
func (s *Service) LiveInstancesPage(ctx context.Context, clusterID, token string, size int) (store.Page[Instance], error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (store.Page[Instance], error) {
		return instances.PageNamed(tx, clusterID, token, size)
	})
}

// Launches looks at a cluster's last compute instances, newest first and no more
// than depth. It returns up to limit after skipping some, and how many there are.
func (s *Service) Launches(ctx context.Context, clusterID string, depth, skip, limit int) (part []*Instance, total int, err error) {
	err = s.options.DB.View(ctx, func(tx *store.Tx) (err error) {
		if total, err = instancesByRole.Count(tx, clusterID, string(link.Compute), depth); err == nil && skip < total {
			part, err = instancesByRole.Newest(tx, clusterID, string(link.Compute), skip, min(limit, total-skip))
		}
		return err
	})
	return part, total, err
}

// RecentInstances returns a cluster's recent instances, in order of launch.
func (s *Service) RecentInstances(ctx context.Context, clusterID string) ([]*Instance, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) ([]*Instance, error) {
		live, liveErr := s.live.ListNamed(tx, instances, clusterID)
		ended, err := instancesByEnd.UnnamedSince(tx, clusterID, time.Now().Add(-recentFor), mostRecentEnds)
		return byLaunch(slices.Concat(live, ended)), errors.Join(liveErr, err)
	})
}

// RecentInstancesWithIDs returns those of a region's recent instances that have one of some ids, in order of launch.
func (s *Service) RecentInstancesWithIDs(ctx context.Context, region string, instanceIDs []string) ([]*Instance, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (found []*Instance, err error) {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(instanceIDs))) {
			i, err := instances.Get(tx, id)
			if err != nil {
				return nil, err
			}
			if i != nil && i.Region == region && i.recent() {
				found = append(found, i)
			}
		}
		return byLaunch(found), nil
	})
}

func byLaunch(all []*Instance) []*Instance {
	slices.SortStableFunc(all, func(a, b *Instance) int { return a.LaunchedAt.Compare(b.LaunchedAt) })
	return all
}

// LatestInstance returns a cluster's instance by its id, or the latest of a node or a group by its name.
func (s *Service) LatestInstance(ctx context.Context, c *Cluster, name string) (*Instance, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (*Instance, error) {
		if i, err := instances.Get(tx, name); err != nil || i != nil && i.ClusterID == c.ID {
			return i, err
		}
		for _, field := range []store.Field[Instance]{instancesByHostname, instancesByGroup} {
			if latest, err := field.Newest(tx, c.ID, name, 0, 1); err != nil {
				return nil, err
			} else if len(latest) > 0 {
				return latest[0], nil
			}
		}
		return nil, fault.NotFound(fault.Resource{Type: "Node", ID: name},
			"the cluster %s has launched no node or instance %q; `muster nodes %s --all` lists those that it has", c.Name, name, c.Name)
	})
}
