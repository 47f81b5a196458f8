package client

import (
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/diagnosis"
)

// LogsRequest is the request of GetLogs.
type LogsRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	// Node is an instance's id, or the name of a node or a group for its latest instance.
	Node string           `json:"node" wire:"required"`
	From diagnosis.Cursor `json:"from"`
}

// Logs is the reply of GetLogs: a part of an instance's timeline.
type Logs struct {
	Node Node `json:"node"`
	diagnosis.Timeline
}

// ExplainRequest is the request of Explain.
type ExplainRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	// Subject is a job's id, or a group's name or id.
	Subject string `json:"subject" wire:"required"`
}

// MaxDraftBytes leaves room for the rest of the request that carries a draft.
const MaxDraftBytes = wire.MaxBodyBytes / 2

// RehearseRequest is the request of Rehearse.
type RehearseRequest struct {
	Cluster string         `json:"cluster" wire:"required"`
	Group   string         `json:"group" wire:"required"`
	Draft   *cluster.Draft `json:"draft,omitempty"`
}

// Rehearsal is a throw-away node.
type Rehearsal struct {
	InstanceID string `json:"instanceId"`
	// Note says where the draft runs.
	Note string `json:"note"`
}
