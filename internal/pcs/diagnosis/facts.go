package diagnosis

import (
	"context"
	"errors"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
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
	// InstanceID and Output are the instance that shows it, and the last that its step wrote.
	InstanceID string `json:"instanceId,omitempty"`
	Output     string `json:"output,omitempty"`
	// Fix is what to do, if anything need be done.
	Fix string `json:"fix,omitempty"`
	// Problem is the code of the problem that this tells of, if it tells of one.
	Problem problem.Code `json:"problem,omitempty"`
}

// Facts is what is known of a cluster.
type Facts struct {
	*cluster.Snapshot
	Nodes map[string]slurm.Node
	Jobs  []slurm.Job
	// SlurmErr is why Nodes and Jobs are not known.
	SlurmErr error
	Journals bootlog.Store
	// Problems are the cluster's and the installation's.
	Problems []problem.Problem
}

// Gather asks Slurm, whose controller is nil if it is not up.
func Gather(ctx context.Context, snapshot *cluster.Snapshot, controller *slurm.Controller, journals bootlog.Store) Facts {
	f := Facts{Snapshot: snapshot, Journals: journals, SlurmErr: errors.New("the controller is not up")}
	if controller != nil {
		if f.Jobs, f.SlurmErr = controller.Jobs(ctx); f.SlurmErr == nil {
			f.Nodes, f.SlurmErr = controller.Nodes(ctx)
		}
	}
	return f
}

const lastLines = 10

// lastStep returns the entry that began an instance's last step (or that failed
// its boot), whether the step is still running, and the end of its output.
func (f Facts) lastStep(instanceID string) (step link.Entry, running bool, output string) {
	entries, _ := f.Journals.All(f.Cluster.ID, instanceID) // the rest of the explanation stands without them
	outputs := map[string]string{}
	for _, entry := range entries {
		switch entry.Kind {
		case link.EntryStart:
			step, running, outputs[entry.Step()] = entry, true, ""
		case link.EntryOutput:
			text := outputs[entry.Step()] + entry.Text
			outputs[entry.Step()] = text[max(0, len(text)-2048):]
		case link.EntryEnd:
			running = false
		case link.EntryFailed:
			step, running = entry, false
		}
	}
	lines := strings.Split(strings.TrimRight(outputs[step.Step()], "\n"), "\n")
	return step, running, strings.Join(lines[max(0, len(lines)-lastLines):], "\n")
}
