package history

import (
	"cmp"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// status is a status code of PCS's scaling log.
type status string

const (
	launched           status = "LAUNCHED"
	launchFailed       status = "LAUNCH_FAILED"
	registered         status = "REGISTERED"
	active             status = "ACTIVE"
	pendingReplacement status = "PENDING_REPLACEMENT"
	terminated         status = "TERMINATED"
)

var descriptions = map[status]string{
	launched:           "An instance was launched for the node",
	launchFailed:       "No instance could be launched for the node",
	registered:         "The instance registered with the cluster",
	active:             "The node joined Slurm and takes jobs",
	pendingReplacement: "The node will be replaced when its jobs end, as its group has changed",
	terminated:         "The node's instance was terminated",
}

// transition is one step in an instance's life, which becomes a record of the scaling log.
type transition struct {
	*instanceUsage
	at     time.Time
	status status
	reason cluster.Reason
	detail string
	subnet string
	// took is how long this phase of a boot lasted.
	took time.Duration
}

// transitionsOf returns all that an instance has been through so far.
func transitionsOf(i *cluster.Instance) (all []transition) {
	add := func(t transition) {
		if !t.at.IsZero() {
			all = append(all, t)
		}
	}
	if !wasLaunched(i) {
		if i.Reason == cluster.InsufficientCapacity || i.Reason == cluster.LaunchError {
			add(transition{at: i.EndingAt, status: launchFailed, reason: i.Reason, detail: i.Detail})
		}
		return all
	}
	add(transition{at: i.LaunchedAt, status: launched, reason: cmp.Or(i.LaunchReason, i.Reason), subnet: i.Compute.SubnetID})
	add(transition{at: i.RegisteredAt, status: registered, reason: "REGISTER_SUCCESS", took: i.RegisteredAt.Sub(i.LaunchedAt)})
	joinTook := i.JoinedAt.Sub(cmp.Or(i.RegisteredAt, i.LaunchedAt))
	add(transition{at: i.JoinedAt, status: active, reason: "BOOTSTRAP_SUCCESS", took: joinTook})
	ending := transition{at: i.EndedAt, status: terminated, reason: i.Reason, detail: i.Detail}
	// PCS gives NODE_GROUP_UPDATE as the reason for the drain, and REPLACEMENT_REQUESTED for the termination after it.
	if ending.reason == cluster.NodeGroupUpdate {
		ending.reason = cluster.ReplacementRequested
	}
	add(ending)
	return all
}

// ScalingRecord is a record of the scaling log, as PCS_SCALING_LOGS has them.
type ScalingRecord struct {
	Envelope
	GroupID     string         `json:"compute_node_group_id"`
	Node        string         `json:"scheduler_node_id"`
	Status      string         `json:"status_code"`
	Reason      cluster.Reason `json:"reason_code"`
	Description string         `json:"description"`
	Details     ScalingDetails `json:"details,omitzero"`
}

// ScalingDetails is what only some ScalingRecords have.
type ScalingDetails struct {
	InstanceID   string `json:"instance_id,omitempty"`
	InstanceType string `json:"instance_type,omitempty"`
	SubnetID     string `json:"subnet_id,omitempty"`
	EC2ErrorCode string `json:"ec2_error_code,omitempty"`
}

func (t transition) record() ScalingRecord {
	r := ScalingRecord{
		Envelope: envelope(t.ClusterID, t.at.UnixMilli()), GroupID: t.GroupID, Node: t.Node,
		Status: string(t.status), Reason: t.reason, Description: descriptions[t.status] + ".",
	}
	if t.detail != "" {
		r.Description = descriptions[t.status] + ": " + t.detail
	}
	switch {
	case t.status == launched:
		r.Details = ScalingDetails{InstanceID: t.InstanceID, InstanceType: t.Type, SubnetID: t.subnet}
	case t.status != launchFailed:
		r.Details.InstanceID = t.InstanceID
	case t.reason == cluster.InsufficientCapacity:
		r.Details.EC2ErrorCode = "InsufficientInstanceCapacity"
	}
	return r
}
