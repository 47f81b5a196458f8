package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Family is a cluster with its groups and queues, oldest first.
type Family struct {
	Cluster *Cluster
	Groups  []*Group
	Queues  []*Queue
}

func familyOf(tx *store.Tx, c *Cluster) (family Family, err error) {
	family.Cluster = c
	if family.Groups, err = groups.List(tx, c.ID); err != nil {
		return family, err
	}
	family.Queues, err = queues.List(tx, c.ID)
	return family, err
}

func findFamily(tx *store.Tx, region, identifier string) (Family, error) {
	c, err := findCluster(tx, region, identifier)
	if err != nil {
		return Family{}, err
	}
	return familyOf(tx, c)
}

// usableFamily is findFamily for an operation that needs the cluster at rest.
func usableFamily(tx *store.Tx, region, identifier string) (Family, error) {
	family, err := findFamily(tx, region, identifier)
	if err != nil {
		return family, err
	}
	return family, family.Cluster.mustBeUsable()
}

// Child names a group or a queue, each part by name or by id.
type Child struct {
	Cluster, Identifier string
}

func findChild[T any](tx *store.Tx, table store.Table[T], c *Cluster, kind Kind, identifier string) (*T, error) {
	field := "queueIdentifier"
	if kind == KindGroup {
		field = "computeNodeGroupIdentifier"
	}
	child, err := find(tx, table, c.ID, field, identifier)
	if child == nil && err == nil {
		err = fault.NotFound(fault.Resource{Type: string(kind), ID: identifier},
			"the cluster %s has no %s %s", c.Name, kind.Noun(), identifier)
	}
	return child, err
}

// childInUsableFamily finds a child for an operation that needs its cluster at rest.
func childInUsableFamily[T any](tx *store.Tx, table store.Table[T], kind Kind, region string, child Child) (Family, *T, error) {
	family, err := findFamily(tx, region, child.Cluster)
	if err != nil {
		return family, nil, err
	}
	found, err := findChild(tx, table, family.Cluster, kind, child.Identifier)
	if err != nil {
		return family, nil, err
	}
	return family, found, family.Cluster.mustBeUsable()
}

func getChild[T any](ctx context.Context, s *Service, table store.Table[T], kind Kind, region string, child Child) (*T, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (*T, error) {
		c, err := findCluster(tx, region, child.Cluster)
		if err != nil {
			return nil, err
		}
		return findChild(tx, table, c, kind, child.Identifier)
	})
}

func listChildren[T any](ctx context.Context, s *Service, table store.Table[T], region, cluster string,
	paging Paging,
) (store.Page[T], error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (store.Page[T], error) {
		c, err := findCluster(tx, region, cluster)
		if err != nil {
			return store.Page[T]{}, err
		}
		return list(tx, table, c.ID, paging)
	})
}

func (f Family) children() []*Resource {
	var all []*Resource
	for _, q := range f.Queues {
		all = append(all, &q.Resource)
	}
	for _, g := range f.Groups {
		all = append(all, &g.Resource)
	}
	return all
}

// InProgress returns the resources that have an operation under way, in the order they began.
func (f Family) InProgress() []*Resource {
	all := slices.DeleteFunc(append(f.children(), &f.Cluster.Resource), func(r *Resource) bool { return !r.Status.InProgress() })
	slices.SortStableFunc(all, func(a, b *Resource) int { return a.ModifiedAt.Compare(b.ModifiedAt) })
	return all
}

// NextChange returns the resource whose creation or update has been under way the longest, or nil.
func (f Family) NextChange() *Resource {
	for _, r := range f.InProgress() {
		if r.Status != Deleting {
			return r
		}
	}
	return nil
}

// Group returns the group with an id, or nil.
func (f Family) Group(id string) *Group {
	if i := slices.IndexFunc(f.Groups, func(g *Group) bool { return g.ID == id }); i >= 0 {
		return f.Groups[i]
	}
	return nil
}

// QueueOver returns a queue that has, or is being given, a group. It returns nil if there is none.
func (f Family) QueueOver(groupID string) *Queue {
	for _, q := range f.Queues {
		if slices.Contains(q.Spec.GroupIDs, groupID) || q.Applied != nil && slices.Contains(q.Applied.GroupIDs, groupID) {
			return q
		}
	}
	return nil
}

// SlurmConfig is what Slurm should run: all that has been applied and, unless
// next is nil, the outcome of that resource's operation. Operations are applied
// one at a time so that a bad one fails alone.
func (f Family) SlurmConfig(host slurm.Host, next *Resource) slurm.Config {
	is := func(r *Resource) bool { return next != nil && r.ID == next.ID }
	gone := func(r *Resource) bool { return is(r) && r.Status == Deleting }

	c := f.Cluster
	_, maxJobs := c.Size.Limits()
	config := slurm.Config{
		Host: host, Name: c.Name, ControllerAddress: c.ControllerAddress, MaxJobs: maxJobs, IdleSeconds: c.Spec.IdleSeconds,
	}
	if spec := c.inForce(is(&c.Resource)); spec != nil {
		config.IdleSeconds, config.Settings, config.Cgroup = spec.IdleSeconds, spec.Settings, spec.Cgroup
		config.Host, config.Slurmdbd, config.PurgeDays = spec.withServices(host), spec.Slurmdbd, max(spec.PurgeDays, 0)
	}
	for _, g := range f.Groups {
		if spec := g.inForce(is(&g.Resource)); spec != nil && !gone(&g.Resource) {
			config.Groups = append(config.Groups, g.slurmGroup(spec))
		}
	}
	for _, q := range f.Queues {
		if spec := q.inForce(is(&q.Resource)); spec != nil && !gone(&q.Resource) {
			config.Queues = append(config.Queues, slurm.Queue{Name: q.Name, Groups: f.GroupNames(spec.GroupIDs), Settings: spec.Settings})
		}
	}
	return config
}

// GroupsOfQueues returns the groups of the queues in a list of names, with commas between, as a job has it.
func (f Family) GroupsOfQueues(names string) (found []*Group) {
	for _, q := range f.Queues {
		if q.Applied == nil || !slices.Contains(strings.Split(names, ","), q.Name) {
			continue
		}
		for _, id := range q.Applied.GroupIDs {
			if g := f.Group(id); g != nil && !slices.Contains(found, g) {
				found = append(found, g)
			}
		}
	}
	return found
}

// GroupNames returns the names of the groups with the given ids.
func (f Family) GroupNames(ids []string) []string {
	names := []string{}
	for _, id := range ids {
		if g := f.Group(id); g != nil {
			names = append(names, g.Name)
		}
	}
	return names
}
