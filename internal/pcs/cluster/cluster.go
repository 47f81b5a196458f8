package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/secrets"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Cluster is a Slurm controller and its settings.
type Cluster struct {
	Resource
	Intent[Spec]
	Size       Size       `json:"size"`
	Networking Networking `json:"networking"`
	// Provider is the name of what runs its controller and login node, and by default its groups.
	Provider string `json:"provider"`
	// GroupProviders are the others that any of its groups has had.
	GroupProviders []string `json:"groupProviders,omitempty"`
	// KeyARN and KeyVersion name the secret that holds Slurm's key.
	KeyARN     string `json:"keyArn"`
	KeyVersion string `json:"keyVersion"`
	// Rotation is nil unless that key is being replaced.
	Rotation *Rotation `json:"rotation,omitempty"`
	// TokenKey signs the REST API's tokens. It is zero until that is first switched on.
	TokenKey SecretRef `json:"tokenKey,omitzero"`
	// ControllerAddress is empty until the controller has been launched.
	ControllerAddress string `json:"controllerAddress,omitempty"`
	// SlurmNotices tell of what administrators had set up in Slurm, and a reconfiguration could not keep.
	SlurmNotices []slurm.Notice `json:"slurmNotices,omitempty"`
}

// Spec is what an update can change of a cluster.
type Spec struct {
	// Version is the Slurm that was asked for, which may not be the one that runs.
	Version     string         `json:"version"`
	IdleSeconds int            `json:"idleSeconds"`
	Settings    slurm.Settings `json:"settings,omitempty"`
	Slurmdbd    slurm.Settings `json:"slurmdbd,omitempty"`
	Cgroup      slurm.Settings `json:"cgroup,omitempty"`
	Accounting  Mode           `json:"accounting"`
	PurgeDays   int            `json:"purgeDays"`
	REST        Mode           `json:"rest"`
}

// DefaultSpec returns what a cluster has where its user sets nothing.
func DefaultSpec() Spec {
	return Spec{IdleSeconds: 600, Accounting: ModeNone, PurgeDays: -1, REST: ModeNone}
}

// Change is a change to a Spec. A nil field is left as it is.
type Change struct {
	Version                    *string
	IdleSeconds, PurgeDays     *int
	Settings, Slurmdbd, Cgroup *slurm.Settings
	Accounting, REST           *Mode
}

// Mode switches a feature.
type Mode string

// The modes.
const (
	ModeStandard Mode = "STANDARD"
	ModeNone     Mode = "NONE"
)

// Networking is where a cluster would be on AWS.
type Networking struct {
	SubnetIDs        []string `json:"subnetIds"`
	SecurityGroupIDs []string `json:"securityGroupIds,omitempty"`
	Type             string   `json:"type,omitempty"`
}

var clusters = store.Table[Cluster]{Name: "clusters", Key: func(c *Cluster) store.Key {
	return store.Key{ID: c.ID, Scope: c.Region, Name: c.Name}
}}

func (c *Cluster) save(tx *store.Tx) error { return clusters.Put(tx, c) }

func (c *Cluster) remove(tx *store.Tx) error {
	for _, arn := range []string{c.KeyARN, c.TokenKey.ARN} {
		if err := secrets.DeleteManagedSecret(tx, c.Region, arn); err != nil {
			return err
		}
	}
	if err := instances.DeleteScope(tx, c.ID); err != nil {
		return err
	}
	if err := pruneInstanceTags(tx, c.Region); err != nil {
		return err
	}
	return clusters.Delete(tx, c.ID)
}

// NewCluster is a request to create a cluster.
type NewCluster struct {
	Name       string
	Scheduler  string
	Size       Size
	Networking Networking
	Tags       map[string]string
	Change
}

// CreateCluster begins to create a cluster.
func (s *Service) CreateCluster(ctx context.Context, call Call, request NewCluster) (*Cluster, error) {
	return mutate(ctx, s, call, "CreateCluster", request, func(tx *store.Tx, now time.Time) (*Cluster, error) {
		c := &Cluster{
			Resource: newResource(KindCluster, request.Name, call.Region, "", request.Tags, now),
			Size:     request.Size, Networking: request.Networking,
		}
		c.Spec = DefaultSpec()

		var bad fault.List
		checkName(&bad, "clusterName", c.Name, MaxClusterName)
		fault.OneOf(&bad, "scheduler.type", request.Scheduler, "SLURM")
		fault.OneOf(&bad, "size", c.Size, Sizes()...)
		checkTags(&bad, request.Tags)
		s.chooseProvider(&bad, c)
		c.change(&bad, request.Change)
		if err := c.Networking.check(tx, &bad, c.Region); err != nil {
			return nil, err
		}
		if err := bad.Err(); err != nil {
			return nil, err
		}
		siblings, err := clusters.List(tx, c.Region)
		if err != nil {
			return nil, err
		}
		if err := checkRoom(&c.Resource, siblings, s.options.Quotas.ClustersPerRegion, "clustersPerRegion"); err != nil {
			return nil, err
		}
		secret, err := secrets.PutManagedSecret(tx, c.Region, "pcs!slurm-secret-"+c.ID,
			"Slurm's key for the cluster "+c.Name, newSlurmKey())
		if err != nil {
			return nil, err
		}
		c.KeyARN, c.KeyVersion = secret.ARN, secret.VersionID
		return c, c.prepareTokenKey(tx)
	})
}

// checkRoom refuses a new resource whose name is taken or whose quota is spent.
func checkRoom[R record](r *Resource, siblings []R, quota int, quotaName string) error {
	for _, sibling := range siblings {
		other := sibling.resource()
		if other.Name == r.Name {
			return fault.Exists(other.ref(),
				"a %s named %s exists already (%s, %s); choose another name", r.Kind.Noun(), r.Name, other.ID, other.Status)
		}
		if r.Kind == KindGroup && strings.EqualFold(other.Name, r.Name) {
			return fault.Exists(other.ref(),
				"the name %s differs from the group %s in case alone, and their nodes would have the same host names; choose another",
				r.Name, other.Name)
		}
	}
	if len(siblings) >= quota {
		return fault.Quota(fault.Resource{Type: string(r.Kind), ID: r.Name},
			"there is no room for another %s, as the quota is %d; delete one, or raise quotas.%s in muster.yaml",
			r.Kind.Noun(), quota, quotaName)
	}
	return nil
}

func (c *Cluster) change(bad *fault.List, change Change) {
	spec := &c.Spec
	assign(&spec.Version, change.Version)
	assign(&spec.IdleSeconds, change.IdleSeconds)
	assign(&spec.Settings, change.Settings)
	assign(&spec.Slurmdbd, change.Slurmdbd)
	assign(&spec.Cgroup, change.Cgroup)
	assign(&spec.Accounting, change.Accounting)
	assign(&spec.PurgeDays, change.PurgeDays)
	assign(&spec.REST, change.REST)

	const at = "slurmConfiguration."
	_, maxJobs := c.Size.Limits()
	fault.OneOf(bad, "scheduler.version", spec.Version, versions...)
	checkRange(bad, at+"scaleDownIdleTimeInSeconds", spec.IdleSeconds, 1, MaxIdleSeconds)
	spec.Settings.CheckCluster(bad, at+"slurmCustomSettings", maxJobs)
	spec.Slurmdbd.Check(bad, at+"slurmdbdCustomSettings", slurm.SlurmdbdLevel)
	spec.Cgroup.Check(bad, at+"cgroupCustomSettings", slurm.CgroupLevel)
	fault.OneOf(bad, at+"accounting.mode", spec.Accounting, ModeStandard, ModeNone)
	fault.OneOf(bad, at+"slurmRest.mode", spec.REST, ModeStandard, ModeNone)
	if spec.PurgeDays != -1 && (spec.PurgeDays < 1 || spec.PurgeDays > MaxPurgeDays) {
		bad.Add(at+"accounting.defaultPurgeTimeInDays",
			"must be from 1 to %d, or -1 to keep records for ever, not %d", MaxPurgeDays, spec.PurgeDays)
	}
}

func (n Networking) check(tx *store.Tx, bad *fault.List, region string) error {
	fault.OneOfIfSet(bad, "networking.networkType", n.Type, NetworkTypes()...)
	subnetsSound := checkIDs(bad, "networking.subnetIds", n.SubnetIDs, subnetIDForm(), ec2.DefaultSubnets(region)[0].ID)
	groupsSound := checkIDs(bad,
		"networking.securityGroupIds", n.SecurityGroupIDs, securityGroupIDForm(), ec2.DefaultSecurityGroupID(region))
	if !subnetsSound || !groupsSound {
		return nil
	}
	if err := checkSubnets(tx, bad, "networking.subnetIds", region, n.SubnetIDs); err != nil {
		return err
	}
	for i := 0; i < len(n.SecurityGroupIDs) && !bad.Full(); i++ {
		_, err := ec2.GetSecurityGroup(tx, region, n.SecurityGroupIDs[i])
		if err := blame(bad, fmt.Sprintf("networking.securityGroupIds[%d]", i), err); err != nil {
			return err
		}
	}
	return nil
}

func checkSubnets(tx *store.Tx, bad *fault.List, field, region string, subnetIDs []string) error {
	if len(subnetIDs) == 0 {
		bad.Add(field, "must name a subnet, such as the default %s", ec2.DefaultSubnets(region)[0].ID)
	}
	for i := 0; i < len(subnetIDs) && !bad.Full(); i++ {
		_, err := ec2.GetSubnet(tx, region, subnetIDs[i])
		if err := blame(bad, fmt.Sprintf("%s[%d]", field, i), err); err != nil {
			return err
		}
	}
	return nil
}

// UpdateCluster begins to change a cluster.
func (s *Service) UpdateCluster(ctx context.Context, call Call, identifier string, change Change) (*Cluster, error) {
	return mutate(ctx, s, call, "UpdateCluster", []any{identifier, change}, func(tx *store.Tx, now time.Time) (*Cluster, error) {
		family, err := usableFamily(tx, call.Region, identifier)
		if err != nil {
			return nil, err
		}
		c := family.Cluster
		var bad fault.List
		if change.Version != nil && slices.Contains(versions, *change.Version) {
			if steps := slices.Index(versions, *change.Version) - slices.Index(versions, c.Spec.Version); steps < 1 || steps > 3 {
				bad.Add("scheduler.version",
					"must be one to three releases after the cluster's %s, not %s; leave it out to keep the version",
					c.Spec.Version, *change.Version)
			}
		}
		c.change(&bad, change)
		if bad.Err() != nil {
			return nil, bad.Err()
		}
		for _, child := range family.children() {
			if child.Status.InProgress() {
				return nil, fault.Conflict(child.ref(),
					"the cluster's %s %s is %s; wait until that ends", child.Kind.Noun(), child.Name, child.Status)
			}
		}
		c.begin(Updating, now)
		return c, c.prepareTokenKey(tx)
	})
}

// DeleteCluster begins to delete a cluster that has no queues or groups.
func (s *Service) DeleteCluster(ctx context.Context, call Call, identifier string) error {
	_, err := mutate(ctx, s, call, "DeleteCluster", identifier, func(tx *store.Tx, now time.Time) (*Cluster, error) {
		family, err := findFamily(tx, call.Region, identifier)
		if err != nil {
			return nil, err
		}
		c := family.Cluster
		var left []string
		for _, child := range family.children() {
			left = append(left, fmt.Sprintf("%s %s (%s)", child.Kind.Noun(), child.Name, child.Status))
		}
		if len(left) > 0 {
			return nil, fault.Conflict(c.ref(),
				"the cluster %s still has: %s; delete its queues, then its compute node groups, and wait until they are gone",
				c.Name, strings.Join(left, ", "))
		}
		return c, c.beginDelete(now)
	})
	return err
}

// GetCluster returns a cluster by name or id.
func (s *Service) GetCluster(ctx context.Context, region, identifier string) (*Cluster, error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (*Cluster, error) { return findCluster(tx, region, identifier) })
}

// ListClusters returns a region's clusters, oldest first.
func (s *Service) ListClusters(ctx context.Context, region string, paging Paging) (store.Page[Cluster], error) {
	return store.Read(ctx, s.options.DB, func(tx *store.Tx) (store.Page[Cluster], error) { return list(tx, clusters, region, paging) })
}

// AllClusters returns the clusters of every region.
func (s *Service) AllClusters(ctx context.Context) ([]*Cluster, error) {
	return store.Read(ctx, s.options.DB, clusters.All)
}

// SetControllerAddress records where a cluster's controller listens.
func (s *Service) SetControllerAddress(ctx context.Context, clusterID, address string) error {
	return edit(ctx, s, clusters, clusterID, func(c *Cluster) { c.ControllerAddress = address })
}

// SetSlurmNotices replaces a cluster's SlurmNotices.
func (s *Service) SetSlurmNotices(ctx context.Context, clusterID string, notices []slurm.Notice) error {
	return edit(ctx, s, clusters, clusterID, func(c *Cluster) { c.SlurmNotices = notices })
}

func findCluster(tx *store.Tx, region, identifier string) (*Cluster, error) {
	c, err := find(tx, clusters, region, "clusterIdentifier", identifier)
	if c == nil && err == nil {
		err = fault.NotFound(fault.Resource{Type: string(KindCluster), ID: identifier},
			"there is no cluster %s in %s; `muster status` lists those of every region", identifier, region)
	}
	return c, err
}
