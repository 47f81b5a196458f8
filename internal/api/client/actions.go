package client

import (
	"context"

	"github.com/muster-hpc/muster/internal/protocol/apiclient"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// NodeRequest is the request of UndrainNode, and a part of others.
type NodeRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	Node    string `json:"node" wire:"required"`
}

// DrainRequest is the request of DrainNode.
type DrainRequest struct {
	NodeRequest
	Reason string `json:"reason"`
}

// ReplaceRequest is the request of ReplaceNode.
type ReplaceRequest struct {
	NodeRequest
	// Now does not wait for the node's jobs, which Slurm then requeues if it may.
	Now bool `json:"now"`
}

// CancelRequest is the request of CancelJob.
type CancelRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	Job     int    `json:"job" wire:"required"`
	// Label is the job as the user was shown it. If it is given, nothing else is cancelled.
	Label string `json:"label,omitempty"`
}

// Outcome is the reply of an action on a node or a job.
type Outcome struct {
	// Message says what happens next.
	Message string `json:"message"`
}

// ResumeRequest is the request of Resume.
type ResumeRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	// Group is empty for all of the cluster's.
	Group string `json:"group"`
}

// Resumed is the reply of Resume.
type Resumed struct {
	// Groups names those that were paused.
	Groups []string `json:"groups"`
}

// ExecRequest is the request of Exec.
type ExecRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	// Node is a host name or an instance id. Empty means the login node.
	Node    string       `json:"node"`
	Command link.Command `json:"command" wire:"required"`
}

// ResizeRequest is the part of PCS's UpdateComputeNodeGroup that sets a group's bounds.
type ResizeRequest struct {
	Cluster string `json:"clusterIdentifier"`
	Group   string `json:"computeNodeGroupIdentifier"`
	Bounds  Bounds `json:"scalingConfiguration"`
}

// Bounds is the least and the most instances that a group may have.
type Bounds struct {
	Min int `json:"minInstanceCount"`
	Max int `json:"maxInstanceCount"`
}

// Resize changes a group's bounds. Muster's own API has no such operation, as PCS's has one.
func Resize(ctx context.Context, access apiclient.Access, request ResizeRequest) error {
	pcs := apiclient.Client{Access: access, SigningName: "pcs", Target: "AWSParallelComputingService"}
	return pcs.Call(ctx, "UpdateComputeNodeGroup", request, nil)
}
