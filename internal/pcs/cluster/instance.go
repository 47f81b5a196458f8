package cluster

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Instance is the record of one launch. It is stored before the provider is
// asked, and is kept until its cluster is deleted or PruneInstances drops it.
//
// Listings of live instances share their records, so one must be copied before a field
// is set. A copy still shares the maps, slices and pointers, which must not be changed.
type Instance struct {
	ID        string    `json:"id"`
	ClusterID string    `json:"clusterId"`
	Region    string    `json:"region"`
	Role      link.Role `json:"role"`
	// Hostname is a compute instance's node name.
	Hostname string `json:"hostname"`
	Address  string `json:"address,omitempty"`
	// Secret signs the instance's requests, with its id as the access key's id.
	// It is wiped when the instance has ended.
	Secret string `json:"secret,omitempty"`

	State InstanceState `json:"state"`
	// Reason is why the instance was launched or, once that is decided, why it ends.
	Reason Reason `json:"reason,omitempty"`
	// Detail adds to Reason in plain words.
	Detail string `json:"detail,omitempty"`
	// LaunchReason is what Reason was, once that says why the instance ends.
	LaunchReason Reason `json:"launchReason,omitempty"`
	// Booted is true once a boot has run all its scripts.
	Booted bool `json:"booted,omitempty"`
	// Shutdown is the script that a terminating instance has yet to finish, if any.
	Shutdown *link.Shutdown `json:"shutdown,omitempty"`
	// InterruptAt is zero unless the instance is to be taken away, and then says when.
	InterruptAt time.Time `json:"interruptAt,omitzero"`

	// When the instance entered each state. It may pass some by. LaunchedAt is when it was stored as pending, as EC2's launch time is.
	LaunchedAt   time.Time `json:"launchedAt"`
	RegisteredAt time.Time `json:"registeredAt,omitzero"`
	JoinedAt     time.Time `json:"joinedAt,omitzero"`
	EndingAt     time.Time `json:"endingAt,omitzero"`
	EndedAt      time.Time `json:"endedAt,omitzero"`
	// DiedAt is zero unless the instance was found dead. It becomes EndedAt, however much later the record is closed.
	DiedAt time.Time `json:"diedAt,omitzero"`

	// Compute is zero for a controller and a built-in login instance.
	Compute Compute `json:"compute,omitzero"`
	// Rehearsed replaces the group's scripts, in a rehearsal of a draft.
	Rehearsed *link.Lifecycle `json:"rehearsed,omitempty"`

	// failedForGood carries link.Entry.Lasting to the group's breaker.
	failedForGood bool
}

// Compute is what a compute instance was launched with.
type Compute struct {
	GroupID   string `json:"groupId"`
	GroupName string `json:"groupName"`
	// Provider is the group's. An empty one means the cluster's; see Cluster.ProviderOf.
	Provider string `json:"provider,omitempty"`
	// Revision differs from the group's if the instance must be replaced.
	Revision         string            `json:"revision"`
	Type             string            `json:"type"`
	ImageID          string            `json:"imageId"`
	SubnetID         string            `json:"subnetId"`
	SecurityGroupIDs []string          `json:"securityGroupIds,omitempty"`
	KeyName          string            `json:"keyName,omitempty"`
	ProfileARN       string            `json:"profileArn"`
	Spot             bool              `json:"spot,omitempty"`
	Tags             map[string]string `json:"tags,omitempty"`

	Placement Placement `json:"placement"`
	// Placed is true once the type and the subnet are chosen, and count against capacity.
	Placed bool `json:"placed,omitempty"`
	// NoRoom names the limits that have left the instance without a place.
	NoRoom string `json:"noRoom,omitempty"`
	// Refusals are the places that the provider has turned down.
	Refusals []Refusal `json:"refusals,omitempty"`
	// PricePerHour is in US dollars, as it was at the launch. It is 0 if it is unknown.
	PricePerHour float64 `json:"pricePerHour,omitempty"`
	// PriceEstimated is true of a Spot price that the operator has not stated.
	PriceEstimated bool `json:"priceEstimated,omitempty"`
}

// InstanceState only ever moves forward, in the order of the constants.
type InstanceState string

// The states.
const (
	Pending     InstanceState = "pending"    // stored; the provider may not have it
	Booting     InstanceState = "booting"    // the provider has accepted its launch
	Registered  InstanceState = "registered" // its agent has the cluster's key
	Running     InstanceState = "running"    // Slurm has heard from it
	Terminating InstanceState = "terminating"
	Terminated  InstanceState = "terminated"
)

var stateOrder = map[InstanceState]int{Pending: 0, Booting: 1, Registered: 2, Running: 3, Terminating: 4, Terminated: 5}

// Before reports whether s comes before other.
func (s InstanceState) Before(other InstanceState) bool { return stateOrder[s] < stateOrder[other] }

// Reason is one of the reason codes of PCS's scaling log.
type Reason string

// The reasons.
const (
	SchedulerRequested   Reason = "SCHEDULER_REQUESTED"
	MaintainMinCapacity  Reason = "MAINTAIN_MIN_CAPACITY"
	InsufficientCapacity Reason = "INSUFFICIENT_CAPACITY"
	LaunchError          Reason = "LAUNCH_ERROR"
	BootstrapFailed      Reason = "BOOTSTRAP_FAILED"
	UnhealthyNode        Reason = "UNHEALTHY_NODE"
	ExternallyTerminated Reason = "EXTERNALLY_TERMINATED"
	ReplacementRequested Reason = "REPLACEMENT_REQUESTED"
	NodeGroupUpdate      Reason = "NODE_GROUP_UPDATE"
	NodeGroupDeletion    Reason = "NODE_GROUP_DELETION"
)

// StoppedDetail is the Detail of an instance that `muster down` ended.
const StoppedDetail = "Muster was stopped"

// planned reports whether an instance that ends for this reason is healthy, and may be given time.
func (r Reason) planned() bool {
	return slices.Contains([]Reason{SchedulerRequested, ExternallyTerminated, ReplacementRequested, NodeGroupUpdate, NodeGroupDeletion}, r)
}

var instances = store.Table[Instance]{Name: "instances", Key: func(i *Instance) store.Key {
	key := store.Key{ID: i.ID, Scope: i.ClusterID}
	if i.State != Terminated {
		key.Name = i.Hostname
	}
	return key
}}

// NewInstance returns a pending instance that is not yet stored.
func (c *Cluster) NewInstance(role link.Role, hostname string, now time.Time) *Instance {
	return &Instance{
		ID: ids.EC2("i"), ClusterID: c.ID, Region: c.Region, Role: role, Hostname: hostname,
		Secret: ids.Lower(40), State: Pending, LaunchedAt: now.UTC(),
	}
}

// Compute returns what the group's next instance is launched with. It has the
// first type and subnet until AddInstances places it.
func (g *Group) Compute() Compute {
	spec := g.Applied
	tags := map[string]string{}
	maps.Copy(tags, spec.Launch.TemplateData.InstanceTags())
	tags["aws:pcs:cluster-id"], tags["aws:pcs:compute-node-group-id"] = g.ClusterID, g.ID
	return Compute{
		GroupID: g.ID, GroupName: g.Name, Provider: g.Provider, Revision: spec.Revision(), Type: g.InstanceTypes[0],
		ImageID: spec.Launch.ImageID(), SubnetID: spec.SubnetIDs[0], SecurityGroupIDs: spec.Launch.SecurityGroups(),
		KeyName: spec.Launch.KeyPair(), ProfileARN: spec.Launch.ProfileARN, Spot: spec.PurchaseOption == Spot, Tags: tags,
		Placement: spec.Placements[0],
	}
}
