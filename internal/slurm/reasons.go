package slurm

import (
	"fmt"
	"strings"
)

// ExplainReason puts the reason of a pending job in plain words, with what its
// owner can do. Either may be empty.
func ExplainReason(job Job) (meaning, fix string) {
	switch reason, _, _ := strings.Cut(job.Reason, ","); reason {
	case "":
		return "it has not yet been looked at", ""
	case "Resources":
		return "it is next, when enough nodes are free", ""
	case "Priority":
		return "other jobs are ahead of it", ""
	case "BeginTime":
		return "its start time has not come, which for a requeued job is half a minute away at most, or ten minutes if its nodes keep dying", ""
	case "ReqNodeNotAvail", "NodeDown", "Nodes required for job are DOWN":
		return "nodes that it needs are out of service", ""
	case "Dependency":
		return "a job that it depends on has not finished", ""
	case "DependencyNeverSatisfied":
		return "a job that it depends on did not end as required", fmt.Sprintf("Cancel it, or run `scontrol update job=%s dependency=`.", job.Ref)
	case "PartitionNodeLimit":
		return "it asks for more nodes than the queue has", ""
	case "PartitionTimeLimit":
		return "it asks for more time than the queue's MaxTime",
			fmt.Sprintf("Run `scontrol update job=%s timelimit=MINUTES` with less, or raise the queue's MaxTime.", job.Ref)
	case "PartitionConfig", "BadConstraints":
		return "no node of the queue has what it asks for", "Compare its request with `sinfo -N -o '%N %c %m %G %f'`."
	case "PartitionDown", "PartitionInactive":
		return "its queue has been closed", fmt.Sprintf("Run `sudo scontrol update partition=%s state=up`.", job.Queue)
	case "Licenses":
		return "the licences that it asks for are in use", ""
	}
	if job.Held { // Slurm has many words for that
		return "it is held", fmt.Sprintf("Run `scontrol release %s`.", job.Ref)
	}
	return "", ""
}
