// Package cluster holds clusters, compute node groups and queues: their rules,
// their states, and the record of their instances.
//
// A call validates, stores intent and returns. The loops in the packages control,
// scaler and instances make the intent true, and report back through Finish and Record.
// Errors name fields as the PCS API does. The JSON names of the stored types are a stored format.
//
// To find your way:
//
//   - cluster.go, group.go and queue.go have the three resources, and limits.go what PCS allows of them.
//   - instance.go has an instance's record and states, and progress.go moves it through them.
//   - host.go chooses a provider, and placer.go an instance's type and subnet.
//   - holds.go says why a group may not launch, and revision.go when its instances must be replaced.
package cluster

import (
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Status says how a resource's last operation stands. It is not its health.
type Status string

// The statuses.
const (
	Creating     Status = "CREATING"
	Active       Status = "ACTIVE"
	Updating     Status = "UPDATING"
	Deleting     Status = "DELETING"
	CreateFailed Status = "CREATE_FAILED"
	UpdateFailed Status = "UPDATE_FAILED"
	DeleteFailed Status = "DELETE_FAILED"
)

// InProgress reports whether an operation is under way.
func (s Status) InProgress() bool { return s == Creating || s == Updating || s == Deleting }

// Usable is true after a failed update too, since that was rolled back.
func (s Status) Usable() bool { return s == Active || s == UpdateFailed }

// Kind is a type of resource, by its name in CloudFormation.
type Kind string

// The kinds.
const (
	KindCluster Kind = "AWS::PCS::Cluster"
	KindGroup   Kind = "AWS::PCS::ComputeNodeGroup"
	KindQueue   Kind = "AWS::PCS::Queue"
)

// Noun is the kind in a sentence.
func (k Kind) Noun() string {
	switch k {
	case KindGroup:
		return "compute node group"
	case KindQueue:
		return "queue"
	default:
		return "cluster"
	}
}

// ErrorInfo says why an operation failed.
type ErrorInfo struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Resource is what clusters, groups and queues have in common.
type Resource struct {
	Kind   Kind   `json:"kind"`
	ID     string `json:"id"`
	Name   string `json:"name"`
	Region string `json:"region"`
	// ClusterID is a cluster's own id, or that of the cluster that holds the resource.
	ClusterID string `json:"clusterId"`

	Status    Status      `json:"status"`
	Errors    []ErrorInfo `json:"errors,omitempty"`
	CreatedAt time.Time   `json:"createdAt"`
	// ModifiedAt is when the last operation began or ended.
	ModifiedAt time.Time         `json:"modifiedAt"`
	Tags       map[string]string `json:"tags,omitempty"`
}

// newResource makes a cluster if clusterID is empty.
func newResource(kind Kind, name, region, clusterID string, tags map[string]string, now time.Time) Resource {
	r := Resource{Kind: kind, ID: "pcs_" + ids.Lower(10), Name: name, Region: region, ClusterID: clusterID, Tags: tags, CreatedAt: now}
	if clusterID == "" {
		r.ClusterID = r.ID
	}
	r.begin(Creating, now)
	return r
}

// ARN returns the resource's ARN.
func (r *Resource) ARN() string {
	path := "cluster/" + r.ClusterID
	switch r.Kind {
	case KindGroup:
		path += "/computenodegroup/" + r.ID
	case KindQueue:
		path += "/queue/" + r.ID
	}
	return account.ARN("pcs", r.Region, path)
}

func (r *Resource) ref() fault.Resource { return fault.Resource{Type: string(r.Kind), ID: r.ID} }

func (r *Resource) resource() *Resource { return r }

func (r *Resource) begin(status Status, now time.Time) {
	r.Status, r.Errors, r.ModifiedAt = status, nil, now
}

// mustBeUsable refuses what needs the resource to be in place and at rest.
func (r *Resource) mustBeUsable() error {
	switch {
	case r.Status.Usable():
		return nil
	case r.Status == Creating || r.Status == Updating:
		return fault.Conflict(r.ref(), "the %s %s is %s; wait until it is ACTIVE", r.Kind.Noun(), r.Name, r.Status)
	case r.Status == Deleting:
		return fault.Conflict(r.ref(), "the %s %s is DELETING, and will soon be gone", r.Kind.Noun(), r.Name)
	default:
		return fault.Conflict(r.ref(), "the %s %s is %s and can only be deleted", r.Kind.Noun(), r.Name, r.Status)
	}
}

// beginDelete lets a repeated delete succeed, and makes one wait for any other operation.
func (r *Resource) beginDelete(now time.Time) error {
	switch r.Status {
	case Creating, Updating:
		return r.mustBeUsable()
	case Deleting:
	default:
		r.begin(Deleting, now)
	}
	return nil
}

// Intent is a resource's settings, as asked for and as last made true.
type Intent[S any] struct {
	Spec S `json:"spec"`
	// Applied is nil until the resource is created. It differs from Spec only
	// during an update, and is what a failed one goes back to.
	Applied *S `json:"applied,omitempty"`
}

func (i *Intent[S]) settle(succeeded bool) {
	if succeeded {
		i.Applied = new(i.Spec)
	} else if i.Applied != nil {
		i.Spec = *i.Applied
	}
}

// inForce returns Spec if its operation is being carried out, and otherwise Applied.
func (i *Intent[S]) inForce(carryingOut bool) *S {
	if carryingOut {
		return &i.Spec
	}
	return i.Applied
}

// record is a stored cluster, group or queue.
type record interface {
	resource() *Resource
	settle(succeeded bool)
	save(*store.Tx) error
	remove(*store.Tx) error
}

// findRecord returns nil if there is none.
func findRecord(tx *store.Tx, id string) (record, error) {
	if c, err := clusters.Get(tx, id); c != nil || err != nil {
		return c, err
	}
	if g, err := groups.Get(tx, id); g != nil || err != nil {
		return g, err
	}
	if q, err := queues.Get(tx, id); q != nil || err != nil {
		return q, err
	}
	return nil, nil
}
