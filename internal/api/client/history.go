package client

import (
	"github.com/muster-hpc/muster/internal/pcs/history"
)

// CostsRequest is the request of GetCosts.
type CostsRequest struct {
	// Cluster is an id, or a name for every cluster that has had it. Empty means all.
	Cluster string `json:"cluster,omitempty"`
	// By is history.ByCluster if it is empty.
	By history.Dimension `json:"by,omitempty"`
	// Since and Until are in RFC 3339's form. Empty means the start of the history, and now.
	Since string `json:"since,omitempty"`
	Until string `json:"until,omitempty"`
	// Limit keeps only so many of the dearest rows, unless it is 0.
	Limit int `json:"limit,omitempty"`
}

// SeriesRequest is the request of GetSeries.
type SeriesRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	// Seconds is how far back the series goes: up to a week, and an hour if it is 0.
	Seconds int `json:"seconds,omitempty"`
}

// ClusterLogRequest is the request of GetClusterLog.
type ClusterLogRequest struct {
	// Cluster is a name or an id, also of a deleted cluster.
	Cluster string `json:"cluster" wire:"required"`
	history.LogQuery
}
