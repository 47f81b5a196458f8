package client

import (
	"github.com/muster-hpc/muster/internal/pcs/diagnosis"
	"github.com/muster-hpc/muster/internal/pcs/history"
)

// A read-only key may call each operation whose name starts with Get or List, so one that
// changes something or gives out a secret must be named otherwise.

// The operations on the server itself.
var (
	GetServer      = Operation[Empty, Server]{"GetServer"}
	GetStatus      = Operation[Empty, Status]{"GetStatus"}
	ListProblems   = Operation[Empty, ProblemList]{"ListProblems"}
	GetConsoleLink = Operation[Empty, ConsoleLink]{"GetConsoleLink"}
	Adopt          = Operation[AdoptRequest, AdoptReply]{"Adopt"}
	PrepareToStop  = Operation[Empty, Stopping]{"PrepareToStop"}
	// Backup sends the archive as a link.Stream's frames of output, and then a link.Result.
	Backup = Stream[Empty]{"Backup", "muster-backup/1"}
)

// The operations on access keys, and on tokens for Slurm's REST API.
var (
	AddKey    = Operation[AddKeyRequest, Key]{"AddKey"}
	ListKeys  = Operation[Empty, Keys]{"ListKeys"}
	RevokeKey = Operation[RevokeKeyRequest, Empty]{"RevokeKey"}
	MintToken = Operation[TokenRequest, Token]{"MintToken"}
)

// The views of a cluster, now and in the past.
var (
	GetActivity   = Operation[ActivityRequest, Activity]{"GetActivity"}
	ListJobs      = Operation[JobsRequest, JobList]{"ListJobs"}
	ListNodes     = Operation[NodesRequest, NodeList]{"ListNodes"}
	ListInstances = Operation[InstancesRequest, InstanceList]{"ListInstances"}
	GetLogs       = Operation[LogsRequest, Logs]{"GetLogs"}
	Explain       = Operation[ExplainRequest, diagnosis.Explanation]{"Explain"}
	GetClusterLog = Operation[ClusterLogRequest, history.LogPage]{"GetClusterLog"}
	GetCosts      = Operation[CostsRequest, history.CostReport]{"GetCosts"}
	GetSeries     = Operation[SeriesRequest, history.Series]{"GetSeries"}
)

// The actions on a cluster's groups, nodes and jobs.
var (
	Resume      = Operation[ResumeRequest, Resumed]{"Resume"}
	DrainNode   = Operation[DrainRequest, Outcome]{"DrainNode"}
	UndrainNode = Operation[NodeRequest, Outcome]{"UndrainNode"}
	ReplaceNode = Operation[ReplaceRequest, Outcome]{"ReplaceNode"}
	CancelJob   = Operation[CancelRequest, Outcome]{"CancelJob"}
	// Exec carries the frames of a link.Stream in both directions.
	Exec = Stream[ExecRequest]{"Exec", "muster-exec/1"}
	// Rehearse sends one frame of a link.Stream, with a Rehearsal. The node lasts until the connection closes.
	Rehearse = Stream[RehearseRequest]{"Rehearse", "muster-rehearsal/1"}
)

// The faults that `muster inject` causes.
var (
	InjectNodeFailure      = Operation[NodeFaultRequest, NodeFault]{"InjectNodeFailure"}
	InjectSpotInterruption = Operation[InterruptionRequest, NodeFault]{"InjectSpotInterruption"}
	InjectNoCapacity       = Operation[ShortageRequest, Shortages]{"InjectNoCapacity"}
)

// The operations on stacks. ListStacks keeps to the request's region, and ListAllStacks does not.
var (
	ListStacks      = Operation[Empty, StackList]{"ListStacks"}
	ListAllStacks   = Operation[Empty, StackList]{"ListAllStacks"}
	GetStack        = Operation[StackRequest, StackDetail]{"GetStack"}
	ListStackEvents = Operation[StackRequest, EventList]{"ListStackEvents"}
	FollowStack     = Operation[FollowRequest, Progress]{"FollowStack"}
	PlanDelete      = Operation[StackRequest, Plan]{"PlanDelete"}
	DeleteStack     = Operation[StackRequest, Started]{"DeleteStack"}
	PlanDeploy      = Conversation[DeployRequest, TemplateWanted, Plan]{"PlanDeploy"}
	Deploy          = Conversation[DeployRequest, TemplateWanted, Started]{"Deploy"}
)

// The operations on stored data.
var (
	FillBucket     = Conversation[FillRequest, ObjectETags, Empty]{"FillBucket"}
	ListStorage    = Operation[ListStorageRequest, StorageList]{"ListStorage"}
	RestoreStorage = Operation[RestoreStorageRequest, Restored]{"RestoreStorage"}
	RemoveStorage  = Operation[RemoveStorageRequest, *StorageItem]{"RemoveStorage"}
)
