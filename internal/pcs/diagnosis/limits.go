package diagnosis

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/slurm"
)

// mostLimits keeps the answer about a wide job short.
const mostLimits = 8

// ExplainEnded says how a job ended, for one that Slurm still remembers.
func (f Facts) ExplainEnded(job slurm.Job, recent []*cluster.Instance) Explanation {
	e := Explanation{Summary: fmt.Sprintf("Job %d (%s) has ended as %s.", job.ID, job.Name, job.State), Causes: []Cause{}}
	if job.State == slurm.JobCompleted {
		return e
	}
	e.Causes = f.limitsMet(job, recent)
	isMemory := func(cause Cause) bool { return cause.Fix == memoryFix || cause.Fix == neighboursFix }
	if job.State == slurm.JobOutOfMemory && !slices.ContainsFunc(e.Causes, isMemory) {
		e.Causes = append(e.Causes, Cause{
			Text: "The kernel killed a process of it, as it had passed its --mem or its node had no more.", Fix: memoryFix,
		})
	}
	return e
}

// limitsMet returns what a job's nodes have recorded of it in their boot logs.
func (f Facts) limitsMet(job slurm.Job, instances []*cluster.Instance) []Cause {
	causes, nodes := []Cause{}, job.NodeNames()
	for _, instance := range instances {
		endedBefore := !instance.EndedAt.IsZero() && instance.EndedAt.Before(job.Started)
		if endedBefore || !slices.Contains(nodes, instance.Hostname) {
			continue
		}
		entries, _ := f.BootLogs.All(instance.ClusterID, instance.ID) // One that cannot be read explains nothing.
		for _, entry := range entries {
			if entry.Limit == nil || entry.Limit.JobID != job.ID || entry.Time.Before(job.Started) {
				continue
			}
			causes = append(causes, Cause{Text: fmt.Sprintf("On %s, %s.", instance.Hostname, entry.Limit), Fix: fixFor(*entry.Limit)})
			if len(causes) == mostLimits {
				return causes
			}
		}
	}
	return causes
}

const (
	memoryFix     = "Ask for more with --mem, or use a larger instance type."
	neighboursFix = "Others on the node held the rest. Submit it with --exclusive, or give the cluster SelectTypeParameters=CR_CPU_Memory."
)

func fixFor(met link.LimitMet) string {
	switch {
	case met.Limit == link.LimitMemory, met.Limit == link.LimitShare:
		return memoryFix
	case met.Limit == link.LimitNodeMemory:
		return neighboursFix
	case met.Limit == link.LimitUsersFiles:
		return "Keep large files in /tmp, or make them in a job whose --mem covers them."
	case met.Limit == link.LimitProcesses:
		return "Start fewer at once, or use a type with more cores."
	case met.Folder == nodepath.Home:
		return "Delete files there. `muster storage list` shows who has most."
	case met.Folder == "/tmp":
		return "A node's jobs share it. Have them write less there, or give the launch template a larger root volume."
	}
	return "A node's jobs share it. Have them write less there, or use a larger instance type."
}
