package cluster

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Group is a compute node group.
type Group struct {
	Resource
	Intent[GroupSpec]
	InstanceTypes []string `json:"instanceTypes"`
	Shape         Shape    `json:"shape"`
	// Provider is the name of what runs its instances. An empty one means the cluster's.
	Provider string `json:"provider,omitempty"`
	// Nodes is how many nodes Slurm knows of. After the maximum is lowered it
	// stays above it until the surplus nodes have drained.
	Nodes int   `json:"nodes"`
	Boots Boots `json:"boots,omitzero"`
	// Holds says why the group may not launch.
	Holds []LaunchHold `json:"holds,omitempty"`

	// Fallback is the last good launch settings, until a node has come up with the present ones.
	Fallback *Fallback `json:"fallback,omitempty"`
	// Rollback is nil unless the last change of launch settings was taken back.
	Rollback *Rollback `json:"rollback,omitempty"`

	// Shortages may have ended. ShortagesChangedAt is when one was last dropped from among them.
	Shortages          []InjectedShortage `json:"shortages,omitempty"`
	ShortagesChangedAt time.Time          `json:"shortagesChangedAt,omitzero"`
}

// GroupSpec is what an update can change of a group.
type GroupSpec struct {
	Scaling Scaling `json:"scaling"`
	// IdleSeconds replaces the cluster's unless it is zero.
	IdleSeconds int                `json:"idleSeconds,omitempty"`
	Settings    slurm.Settings     `json:"settings,omitempty"`
	Gres        []slurm.GresRecord `json:"gres,omitempty"`

	SubnetIDs []string `json:"subnetIds"`
	// Placements has one for each subnet.
	Placements     []Placement `json:"placements"`
	PurchaseOption string      `json:"purchaseOption"`
	SpotStrategy   string      `json:"spotStrategy,omitempty"`
	Launch         Launch      `json:"launch"`
}

// Placement is where instances say that they are.
type Placement struct {
	VPCID  string `json:"vpcId"`
	Zone   string `json:"zone"`
	ZoneID string `json:"zoneId"`
}

// Scaling bounds a group's instances. Its first Min nodes are always up.
type Scaling struct {
	Min int `json:"min"`
	Max int `json:"max"`
}

// GroupChange is a change to a GroupSpec. A nil field is left as it is.
type GroupChange struct {
	Scaling *Scaling
	// IdleSeconds is -1 to go back to the cluster's.
	IdleSeconds *int
	Settings    *slurm.Settings
	Gres        *[]slurm.GresRecord

	SubnetIDs                    *[]string
	PurchaseOption, SpotStrategy *string
	// AMI is empty to go back to the launch template's.
	AMI        *string
	Template   *TemplateRef
	ProfileARN *string
	Lifecycle  *link.Lifecycle

	// The rest are not in the PCS API. They are left out of a client token's
	// digest while unset, so that the digests of its requests stay the same.

	// KeyName and SecurityGroupIDs are empty to go back to the launch template's.
	KeyName          *string   `json:",omitempty"`
	SecurityGroupIDs *[]string `json:",omitempty"`
	// NoTemplate and NoLifecycle take away the launch template and the scripts.
	NoTemplate, NoLifecycle bool `json:",omitempty"`
}

var groups = store.Table[Group]{Name: "node_groups", Key: func(g *Group) store.Key {
	return store.Key{ID: g.ID, Scope: g.ClusterID, Name: g.Name}
}}

func (g *Group) save(tx *store.Tx) error   { return groups.Put(tx, g) }
func (g *Group) remove(tx *store.Tx) error { return groups.Delete(tx, g.ID) }

func (g *Group) settle(succeeded bool) {
	if succeeded && g.Applied != nil && g.Applied.Revision() != g.Spec.Revision() {
		g.beginTrial()
		g.Boots.Notices = nil
	}
	g.Intent.settle(succeeded)
	if succeeded {
		// The update may be the fix for whatever failed.
		g.Boots.Breaker = Breaker{}
		g.forgetFailedLaunches()
		g.Nodes = max(g.Nodes, g.Spec.Scaling.Max)
	}
}

func (g *Group) slurmGroup(spec *GroupSpec) slurm.Group {
	return slurm.Group{
		Name: g.Name, Nodes: max(g.Nodes, spec.Scaling.Max), Static: spec.Scaling.Min, IdleSeconds: spec.IdleSeconds,
		Shape: g.Shape, Settings: spec.Settings, Gres: spec.Gres,
	}
}

// NewGroup is a request to create a group. Its change must have Scaling,
// SubnetIDs, ProfileARN, and either Template or NoTemplate.
type NewGroup struct {
	Cluster, Name string
	InstanceTypes []string
	Tags          map[string]string
	GroupChange
}

// CreateGroup begins to create a group.
func (s *Service) CreateGroup(ctx context.Context, call Call, request NewGroup) (*Group, error) {
	return mutate(ctx, s, call, "CreateGroup", request, func(tx *store.Tx, now time.Time) (*Group, error) {
		family, err := usableFamily(tx, call.Region, request.Cluster)
		if err != nil {
			return nil, err
		}
		g := &Group{
			Resource:      newResource(KindGroup, request.Name, call.Region, family.Cluster.ID, request.Tags, now),
			InstanceTypes: request.InstanceTypes,
		}
		g.Spec.PurchaseOption = OnDemand

		var bad fault.List
		checkName(&bad, "computeNodeGroupName", g.Name, MaxChildName)
		checkTags(&bad, request.Tags)
		s.chooseGroupProvider(&bad, family.Cluster, g)
		g.Shape = s.shapeOf(&bad, request.InstanceTypes)
		if err := s.changeGroup(tx, &bad, family.Cluster, g, request.GroupChange); err != nil {
			return nil, err
		}
		if err := checkRoom(&g.Resource, family.Groups, s.options.Quotas.GroupsPerCluster, "nodeGroupsPerCluster"); err != nil {
			return nil, err
		}
		if err := family.checkSize(g); err != nil {
			return nil, err
		}
		return g, family.Cluster.noteProvider(tx, g.Provider)
	})
}

// UpdateGroup begins to change a group.
func (s *Service) UpdateGroup(ctx context.Context, call Call, child Child, change GroupChange) (*Group, error) {
	return mutate(ctx, s, call, "UpdateGroup", []any{child, change}, func(tx *store.Tx, now time.Time) (*Group, error) {
		family, g, err := childInUsableFamily(tx, groups, KindGroup, call.Region, child)
		if err != nil {
			return nil, err
		}
		if err := g.mustBeUsable(); err != nil {
			return nil, err
		}
		if err := s.changeGroup(tx, new(fault.List), family.Cluster, g, change); err != nil {
			return nil, err
		}
		g.begin(Updating, now)
		return g, family.checkSize(g)
	})
}

// changeGroup returns the fields that were bad before it, with those that it finds.
func (s *Service) changeGroup(tx *store.Tx, bad *fault.List, c *Cluster, g *Group, change GroupChange) error {
	spec := &g.Spec
	assign(&spec.Scaling, change.Scaling)
	assign(&spec.Settings, change.Settings)
	assign(&spec.Gres, change.Gres)
	assign(&spec.SubnetIDs, change.SubnetIDs)
	assign(&spec.PurchaseOption, change.PurchaseOption)
	assign(&spec.SpotStrategy, change.SpotStrategy)

	spec.Scaling.check(bad)
	fault.OneOf(bad, "purchaseOption", spec.PurchaseOption, PurchaseOptions()...)
	fault.OneOfIfSet(bad, "spotOptions.allocationStrategy", spec.SpotStrategy, SpotStrategies()...)
	if change.IdleSeconds != nil {
		spec.setIdleSeconds(bad, *change.IdleSeconds)
	}
	g.slurmGroup(spec).Check(bad, "slurmConfiguration")
	if change.SubnetIDs != nil {
		if err := spec.locateSubnets(tx, bad, g.Region); err != nil {
			return err
		}
	}
	if err := s.changeLaunch(tx, bad, s.HostOfGroup(c, g), g.Region, &spec.Launch, change); err != nil {
		return err
	}
	return bad.Err()
}

func (s *GroupSpec) setIdleSeconds(bad *fault.List, seconds int) {
	s.IdleSeconds = max(seconds, 0)
	if seconds != -1 && (seconds < 1 || seconds > MaxIdleSeconds) {
		bad.Add("slurmConfiguration.scaleDownIdleTimeInSeconds",
			"must be from 1 to %d, or -1 for the cluster's, not %d", MaxIdleSeconds, seconds)
	}
}

func (s *GroupSpec) locateSubnets(tx *store.Tx, bad *fault.List, region string) error {
	if len(s.SubnetIDs) > maxSubnets {
		bad.Add("subnetIds", "has %d subnets, and the limit is %d", len(s.SubnetIDs), maxSubnets)
		return nil
	}
	if err := checkSubnets(tx, bad, "subnetIds", region, s.SubnetIDs); err != nil || bad.Err() != nil {
		return err
	}
	s.Placements = nil
	for _, id := range s.SubnetIDs {
		subnet, err := ec2.GetSubnet(tx, region, id)
		if err != nil {
			return err
		}
		s.Placements = append(s.Placements, Placement{subnet.VPCID, subnet.Zone, subnet.ZoneID})
	}
	return nil
}

func (s Scaling) check(bad *fault.List) {
	const at = "scalingConfiguration."
	switch {
	case s.Min < 0:
		bad.Add(at+"minInstanceCount", "must be 0 or more, not %d", s.Min)
	case s.Max < 0:
		bad.Add(at+"maxInstanceCount", "must be 0 or more, not %d", s.Max)
	case s.Min > s.Max:
		bad.Add(at+"minInstanceCount", "is %d, above the maxInstanceCount of %d; lower it or raise the maximum", s.Min, s.Max)
	}
}

// checkSize refuses a group whose maximum, with the others', passes the cluster's limit.
func (f Family) checkSize(changed *Group) error {
	total := changed.Spec.Scaling.Max
	for _, g := range f.Groups {
		if g.ID == changed.ID || g.Status == CreateFailed {
			continue
		}
		most := g.Spec.Scaling.Max
		if g.Applied != nil { // an update under way may yet be rolled back
			most = max(most, g.Applied.Scaling.Max)
		}
		total += most
	}
	if limit, _ := f.Cluster.Size.Limits(); total > limit {
		return fault.Quota(f.Cluster.ref(), "scalingConfiguration.maxInstanceCount: the cluster's groups would have up to %d instances, "+
			"and a %s cluster holds %d; lower a maximum, or create a larger cluster", total, f.Cluster.Size, limit)
	}
	return nil
}

// DeleteGroup begins to delete a group that no queue uses.
func (s *Service) DeleteGroup(ctx context.Context, call Call, child Child) error {
	_, err := mutate(ctx, s, call, "DeleteGroup", child, func(tx *store.Tx, now time.Time) (*Group, error) {
		family, g, err := childInUsableFamily(tx, groups, KindGroup, call.Region, child)
		if err != nil {
			return nil, err
		}
		if q := family.QueueOver(g.ID); q != nil {
			return nil, fault.Conflict(g.ref(),
				"the queue %s (%s) uses the compute node group %s; take the group out of it or delete it, and wait for that to end",
				q.Name, q.Status, g.Name)
		}
		return g, g.beginDelete(now)
	})
	return err
}

// GetGroup returns a group.
func (s *Service) GetGroup(ctx context.Context, region string, child Child) (*Group, error) {
	return getChild(ctx, s, groups, KindGroup, region, child)
}

// ListGroups returns a cluster's groups, oldest first.
func (s *Service) ListGroups(ctx context.Context, region, cluster string, paging Paging) (store.Page[Group], error) {
	return listChildren(ctx, s, groups, region, cluster, paging)
}

// SetGroupNodes records that a group's nodes past the first count have drained.
func (s *Service) SetGroupNodes(ctx context.Context, groupID string, count int) error {
	return edit(ctx, s, groups, groupID, func(g *Group) { g.Nodes = count })
}
