package client

import (
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// The longest notice and the longest shortage.
const (
	MaxNotice   = time.Hour
	MaxShortage = 7 * 24 * time.Hour
)

// NodeFaultRequest is the request of InjectNodeFailure.
type NodeFaultRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	// Node is a host name or an instance's id.
	Node string `json:"node" wire:"required"`
}

// InterruptionRequest is the request of InjectSpotInterruption.
type InterruptionRequest struct {
	Cluster      string `json:"cluster" wire:"required"`
	Node         string `json:"node" wire:"required"`
	NoticeMillis int    `json:"noticeMillis"`
}

// NodeFault is the reply of InjectNodeFailure and InjectSpotInterruption.
type NodeFault struct {
	Node       string `json:"node"`
	InstanceID string `json:"instanceId"`
	// At is when the instance ended, or will end.
	At time.Time `json:"at"`
}

// ShortageRequest is the request of InjectNoCapacity.
type ShortageRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	Group   string `json:"group" wire:"required"`
	// InstanceType and SubnetID are empty for all of the group's.
	InstanceType string `json:"instanceType"`
	SubnetID     string `json:"subnetId"`
	Room         int    `json:"room"`
	// ForMillis is 0 to lift the shortages of that type and subnet.
	ForMillis int `json:"forMillis"`
}

// Shortages is the reply of InjectNoCapacity.
type Shortages struct {
	Group  string                     `json:"group"`
	Lifted int                        `json:"lifted"`
	Added  []cluster.InjectedShortage `json:"added"`
}
