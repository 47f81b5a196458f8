package client

import (
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/history"
)

// Status is the reply of GetStatus.
type Status struct {
	Server   Server          `json:"server"`
	Host     Host            `json:"host"`
	Clusters []ClusterStatus `json:"clusters"`
	// Problems has those of the installation and of every cluster, the critical first.
	Problems []problem.Problem `json:"problems"`
}

// ProblemList is the reply of ListProblems.
type ProblemList struct {
	Problems []problem.Problem `json:"problems"`
}

// Host compares what the machine has with what its live nodes advertise.
type Host struct {
	CPUs          int `json:"cpus"`
	MemoryMiB     int `json:"memoryMiB"`
	NodeCPUs      int `json:"nodeCpus"`
	NodeMemoryMiB int `json:"nodeMemoryMiB"`
}

// Resource is what clusters, groups and queues have in common.
type Resource struct {
	Name    string         `json:"name"`
	ID      string         `json:"id"`
	Status  cluster.Status `json:"status"`
	Errors  []string       `json:"errors"`
	Notices []string       `json:"notices"`
}

// ClusterStatus is a cluster with all that is in it.
type ClusterStatus struct {
	Resource
	Region string `json:"region"`
	// Stack is the outermost stack that holds the cluster, if any.
	Stack string `json:"stack,omitempty"`
	// SlurmVersion is the one that really runs.
	SlurmVersion string        `json:"slurmVersion"`
	Groups       []GroupStatus `json:"groups"`
	Queues       []QueueStatus `json:"queues"`
	Jobs         []Job         `json:"jobs"`
	// Budgets are those of the cluster and its groups.
	Budgets []history.Budget `json:"budgets"`
	// JobsError says why Jobs is not known.
	JobsError string `json:"jobsError,omitempty"`
}

// GroupStatus is a compute node group.
type GroupStatus struct {
	Resource
	InstanceType string `json:"instanceType"`
	Min          int    `json:"min"`
	Max          int    `json:"max"`
	Instances    int    `json:"instances"`
	// Paused is true after too many failed boots. Errors then says why.
	Paused bool `json:"paused"`
}

// QueueStatus is a queue.
type QueueStatus struct {
	Resource
	Groups []string `json:"groups"`
}

// Job is a job that has not finished.
type Job struct {
	ID int `json:"id"`
	// Label is the id as squeue shows it, such as 12_3 for a task of an array.
	Label  string `json:"label"`
	Name   string `json:"name"`
	User   string `json:"user"`
	Queue  string `json:"queue"`
	State  string `json:"state"`
	Reason string `json:"reason"`
	Nodes  string `json:"nodes"`
	// Note is Slurm's AdminComment, where Muster says what holds the job back.
	Note string `json:"note"`
}

// NodesRequest is the request of ListNodes.
type NodesRequest struct {
	Cluster string `json:"cluster" wire:"required"`
	// All includes the instances that have been terminated.
	All bool `json:"all"`
	// Limit is the most nodes in the reply, up to MaxNodesPage. Without it or NextToken, the reply has them all.
	Limit int `json:"limit,omitempty"`
	// NextToken is the last reply's.
	NextToken string `json:"nextToken,omitempty"`
}

// MaxNodesPage is the highest Limit of a NodesRequest.
const MaxNodesPage = 1000

// NodeList is the reply of ListNodes.
type NodeList struct {
	Nodes []Node `json:"nodes"`
	// NextToken is empty on the last page. Any other may have fewer nodes than the limit, or none.
	NextToken string `json:"nextToken,omitempty"`
}

// Node is an instance of a compute node group.
type Node struct {
	Name         string                `json:"name"`
	Group        string                `json:"group"`
	InstanceID   string                `json:"instanceId"`
	InstanceType string                `json:"instanceType"`
	SubnetID     string                `json:"subnetId"`
	Zone         string                `json:"zone"`
	Spot         bool                  `json:"spot"`
	PricePerHour float64               `json:"pricePerHour"`
	Address      string                `json:"address"`
	State        cluster.InstanceState `json:"state"`
	Reason       cluster.Reason        `json:"reason"`
	Detail       string                `json:"detail"`
	LaunchedAt   time.Time             `json:"launchedAt"`
	InterruptAt  time.Time             `json:"interruptAt,omitzero"`
	EndedAt      time.Time             `json:"endedAt,omitzero"`
}
