package history

import (
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cost"
)

// The types in this file are printed under --json, so members may be added, never changed.

// Dimension is what the rows of a CostReport are.
type Dimension string

// The dimensions.
const (
	ByCluster  Dimension = "cluster"
	ByGroup    Dimension = "group"
	ByInstance Dimension = "instance"
	ByQueue    Dimension = "queue"
	ByUser     Dimension = "user"
	ByJob      Dimension = "job"
)

// Dimensions lists them all.
var Dimensions = []Dimension{ByCluster, ByGroup, ByInstance, ByQueue, ByUser, ByJob}

// CostReport is what instances cost in a period.
type CostReport struct {
	By Dimension `json:"by"`
	// Since is zero for all the history that is kept.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until"`
	// Rows has the most expensive first, and adds up to Total unless some are Omitted.
	Rows    []CostRow      `json:"rows"`
	Omitted int            `json:"omitted,omitempty"`
	Total   cost.Breakdown `json:"total"`
	Budgets []Budget       `json:"budgets"`
	// Notices say where the figures are less than certain.
	Notices []string `json:"notices"`
}

// CostRow is one row of a CostReport.
type CostRow struct {
	Subject
	cost.Breakdown
}

// Subject is what a row is about. Only the members of the report's dimension are set.
type Subject struct {
	Cluster   string `json:"cluster"`
	ClusterID string `json:"clusterId"`
	// Overhead marks a cluster's row of boot and idle time, which is no queue's, user's or job's.
	Overhead bool `json:"overhead,omitempty"`

	Group      string `json:"group,omitempty"`
	Node       string `json:"node,omitempty"`
	InstanceID string `json:"instanceId,omitempty"`

	Queue   string `json:"queue,omitempty"`
	User    string `json:"user,omitempty"`
	JobID   int    `json:"jobId,omitempty"`
	JobName string `json:"jobName,omitempty"`
}

// Budget is the state of a muster:budget tag.
type Budget struct {
	Cluster   string `json:"cluster"`
	ClusterID string `json:"clusterId"`
	// Group is empty for the cluster's own.
	Group string     `json:"group,omitempty"`
	Limit cost.Money `json:"limit"`
	// Period is empty if the limit is for the resource's whole life.
	Period cost.Period `json:"period,omitempty"`
	Spent  cost.Money  `json:"spent"`
	// Reached is true while the budget stops launches.
	Reached bool `json:"reached"`
}

// Counts is a cluster's nodes and jobs at one time.
type Counts struct {
	Booting int `json:"booting"`
	Idle    int `json:"idle"`
	Busy    int `json:"busy"`

	PendingJobs int `json:"pendingJobs"`
	RunningJobs int `json:"runningJobs"`
}

// Series is a cluster's counts over time.
type Series struct {
	Since       time.Time `json:"since"`
	Until       time.Time `json:"until"`
	StepSeconds int       `json:"stepSeconds"`
	// Points has the busiest moment of each step, oldest first. A step in which
	// the server or Slurm was down has none.
	Points []Point `json:"points"`
}

// Point is one step of a Series.
type Point struct {
	Time time.Time `json:"time"`
	Counts
}
