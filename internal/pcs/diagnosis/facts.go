// Package diagnosis answers an operator's two questions: why a job waits or a group launches
// nothing (`muster why`), and what happened to an instance (`muster logs`). It changes nothing.
//
// Its types are printed under --json, so members may be added, never changed.
package diagnosis

import (
	"context"
	"errors"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Explanation is why something waits.
type Explanation struct {
	Summary string  `json:"summary"`
	Causes  []Cause `json:"causes"`
}

// Cause is one thing that stands in the way.
type Cause struct {
	Text string `json:"text"`
	// InstanceID and Output are the instance whose boot shows the cause, and the last lines that its step wrote.
	InstanceID string `json:"instanceId,omitempty"`
	Output     string `json:"output,omitempty"`
	// Fix is what to do, if anything need be done.
	Fix string `json:"fix,omitempty"`
	// Problem is set if the cause is one of the cluster's problems.
	Problem problem.Code `json:"problem,omitempty"`
}

// Facts is what is known of a cluster.
type Facts struct {
	*cluster.Snapshot
	Nodes map[string]slurm.Node
	Jobs  []slurm.Job
	// SlurmErr is why Nodes and Jobs are not known.
	SlurmErr error
	BootLogs bootlog.Store
	// Problems are the cluster's and the installation's.
	Problems []problem.Problem
}

// Gather reads Slurm's jobs and nodes. The controller is nil if it is not up.
func Gather(ctx context.Context, snapshot *cluster.Snapshot, controller *slurm.Controller, bootLogs bootlog.Store) Facts {
	f := Facts{Snapshot: snapshot, BootLogs: bootLogs}
	if controller == nil {
		f.SlurmErr = errors.New("the controller is not up")
		return f
	}
	f.Jobs, f.SlurmErr = controller.Jobs(ctx)
	if f.SlurmErr == nil {
		f.Nodes, f.SlurmErr = controller.Nodes(ctx)
	}
	return f
}

// instancesWhere returns the live instances that match.
func (f Facts) instancesWhere(matches func(*cluster.Instance) bool) (found []*cluster.Instance) {
	for _, instance := range f.Instances {
		if matches(instance) {
			found = append(found, instance)
		}
	}
	return found
}
