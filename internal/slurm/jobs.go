package slurm

import (
	"slices"
	"strings"
	"time"
)

// Job is one line of the queue: a job, a task of an array, the tasks of an array
// that have yet to be considered, or a component of a heterogeneous job.
type Job struct {
	// ID is Slurm's number for the line. Commands must use Ref instead.
	ID  int
	Ref JobRef
	// Label is the id as squeue shows it: 12, 12_3 or 12_[4-9] in an array, 12+1 in a heterogeneous job.
	Label      string
	Name, User string
	UserID     int
	// Queue lists all that a pending job may use. Of a job that has nodes, Slurm shows only the one that it runs in.
	Queue string
	State string
	// Reason is why the job waits, or why it failed.
	Reason string
	// Note is the job's AdminComment.
	Note string

	// Nodes is the hostlist that the job has, and NamedNodes the one that it gave to --nodelist.
	Nodes, NamedNodes string
	// ScriptHost is the node that runs its script.
	ScriptHost      string
	NodeCount, CPUs int
	// TimeLimit is in Slurm's form, such as 1-00:00:00 or UNLIMITED.
	TimeLimit string

	// Interactive is true of a job of srun or salloc, which Slurm cannot requeue.
	Interactive bool
	// Requeues is true of a batch job that may be run again, and Restarts counts how often it has been.
	Requeues bool
	Restarts int
	// Held is true of a pending job that does not start, whatever nodes there are, until someone releases it.
	Held bool
	// HasHold is like Held, but true in any state: a job that runs or completes keeps its hold for when it is requeued.
	HasHold bool
	// Failed is true of a job that is completing after its script failed.
	Failed bool

	// Submitted is set anew by a requeue. Eligible is the earliest that the job
	// may start. Started is when it was given its nodes, and zero until then.
	Submitted, Eligible, Started time.Time
}

// The states of a job that has not finished.
const (
	JobPending     = "PENDING"
	JobConfiguring = "CONFIGURING" // its nodes are booting
	JobRunning     = "RUNNING"
	JobSuspended   = "SUSPENDED"
	JobStopped     = "STOPPED" // by SIGSTOP; it keeps its cores
	JobCompleting  = "COMPLETING"
)

// Two of the states of a job that has.
const (
	JobCompleted   = "COMPLETED"
	JobOutOfMemory = "OUT_OF_MEMORY"
)

// reasonProlog is that of a job that counts as running while the cluster's Prolog runs on its nodes.
const reasonProlog = "Prolog"

// NodeNames returns the nodes that a job has. A list that cannot be read has none of Muster's.
func (j Job) NodeNames() []string {
	names, _ := ExpandHostlist(j.Nodes)
	return names
}

// Queues returns the names in Queue.
func (j Job) Queues() []string { return strings.Split(j.Queue, ",") }

// Runs reports whether the job has begun its work, and not ended it.
func (j Job) Runs() bool {
	return j.State == JobRunning || j.State == JobSuspended || j.State == JobStopped
}

// HasEnded is false of a job that is still completing.
func (j Job) HasEnded() bool { return !j.Runs() && !j.Waits() && j.State != JobCompleting }

// Waits reports whether the job has yet to run.
func (j Job) Waits() bool { return j.State == JobPending || j.State == JobConfiguring }

// WaitsForNodes reports whether more nodes in service would let the job run,
// and not, say, the end of a hold or of another job.
func (j Job) WaitsForNodes() bool {
	for _, reason := range []string{"Resources", "ReqNodeNotAvail", "NodeDown", "Nodes required", "PartitionNodeLimit"} {
		if strings.HasPrefix(j.Reason, reason) {
			return true
		}
	}
	return j.State == JobConfiguring
}

// ConfinedTo reports whether the job runs in one of the queues, or waits with no other to go to.
// A job that is completing is not counted: it has ended, or is on its way back to the queue.
func (j Job) ConfinedTo(queues ...string) bool {
	elsewhere := func(queue string) bool { return !slices.Contains(queues, queue) }
	return j.State != JobCompleting && !slices.ContainsFunc(j.Queues(), elsewhere)
}

// isFollower reports whether the line is of a heterogeneous job, and not its first component.
func (j Job) isFollower() bool {
	_, component, found := strings.Cut(j.Label, "+")
	return found && component != "0"
}
