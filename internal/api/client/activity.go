package client

import (
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cost"
	"github.com/muster-hpc/muster/internal/pcs/diagnosis"
)

// NodeState is what Slurm and the store together say of a node, in one word.
type NodeState string

// The states.
const (
	NodeBusy    NodeState = "busy"
	NodeIdle    NodeState = "idle"
	NodeBooting NodeState = "booting"
	// NodeDraining still runs jobs, and NodeDrained does not. Neither is given more.
	NodeDraining NodeState = "draining"
	NodeDrained  NodeState = "drained"
	NodeDown     NodeState = "down"
	NodeStopping NodeState = "stopping"
	// NodeUnknown has an instance, of which Slurm says nothing.
	NodeUnknown NodeState = "unknown"
	NodeOff     NodeState = "off"
)

// NodeStates lists the states in the order in which they are shown.
var NodeStates = []NodeState{NodeBusy, NodeIdle, NodeBooting, NodeDraining, NodeDrained, NodeDown, NodeStopping, NodeUnknown, NodeOff}

// ActivityRequest is the request of GetActivity.
type ActivityRequest struct {
	// Cluster is empty for all.
	Cluster string `json:"cluster"`
}

// Activity is the reply of GetActivity.
type Activity struct {
	Clusters []ClusterActivity `json:"clusters"`
}

// ClusterActivity is what a cluster is doing. Its Jobs are left to ListJobs.
type ClusterActivity struct {
	ClusterStatus
	// Nodes has every node of every group, whether or not it has an instance.
	Nodes     []SlurmNode `json:"nodes"`
	JobCounts JobCounts   `json:"jobCounts"`
	// QueueJobs is by the queue's name. A job that may run in several counts in each.
	QueueJobs map[string]JobCounts `json:"queueJobs"`
	// Waits has the chief reasons: those to do with nodes, and then the commonest.
	Waits []Wait `json:"waits"`
	// CostPerHour is that of the instances that are up now.
	CostPerHour cost.Money `json:"costPerHour"`
}

// SlurmNode is a node of a group.
type SlurmNode struct {
	Name  string    `json:"name"`
	Group string    `json:"group"`
	State NodeState `json:"state"`
	// Reason is why it is out of service.
	Reason string `json:"reason,omitempty"`
	// Undrainable is true if UndrainNode would put it back in service.
	Undrainable bool   `json:"undrainable,omitempty"`
	InstanceID  string `json:"instanceId,omitempty"`
}

// JobCounts counts the lines of the queue: the waiting tasks of an array are one.
type JobCounts struct {
	Waiting int `json:"waiting"`
	Running int `json:"running"`
}

// Wait is the jobs of one queue that wait for one reason.
type Wait struct {
	Queue string `json:"queue"`
	Jobs  int    `json:"jobs"`
	// FirstJob is the one that Why was worked out for.
	FirstJob int             `json:"firstJob"`
	Why      diagnosis.Cause `json:"why"`
}

// MaxPageSize is the most items that one reply of a paged listing has.
const MaxPageSize = 1000

// Paging chooses a part of a listing.
type Paging struct {
	// Search keeps the items in which each of its words occurs, in any case.
	Search string `json:"search"`
	Offset int    `json:"offset"`
	// Limit is MaxPageSize if it is 0.
	Limit int `json:"limit"`
}

// The values of JobsRequest.State.
const (
	JobsWaiting = "waiting"
	JobsRunning = "running"
)

// JobsRequest is the request of ListJobs. Its empty members leave no job out.
type JobsRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	Job     int    `json:"job"`
	State   string `json:"state"`
	Queue   string `json:"queue"`
	Node    string `json:"node"`
	Paging
}

// JobList is the reply of ListJobs: those that wait, by priority, and then those that run.
type JobList struct {
	Jobs []JobDetail `json:"jobs"`
	// Total counts the matches on all pages.
	Total int `json:"total"`
}

// JobDetail is a job that has not finished.
type JobDetail struct {
	Job
	NodeCount   int       `json:"nodeCount"`
	CPUs        int       `json:"cpus"`
	TimeLimit   string    `json:"timeLimit"`
	SubmittedAt time.Time `json:"submittedAt"`
	StartedAt   time.Time `json:"startedAt,omitzero"`
	// Why is the chief reason for which the job waits. It is empty if it runs.
	Why string `json:"why,omitempty"`
	// Causes has every reason, as Explain gives them, if the request named the job.
	Causes []diagnosis.Cause `json:"causes,omitempty"`
}

// InstancesRequest is the request of ListInstances.
type InstancesRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	Paging
}

// RecentLaunches is how far back ListInstances looks.
const RecentLaunches = 4096

// InstanceList is the reply of ListInstances, newest first.
type InstanceList struct {
	Instances []Node `json:"instances"`
	// Total counts the matches on all pages.
	Total int `json:"total"`
	// More says that there may be older launches, which ListNodes has.
	More bool `json:"more"`
}
