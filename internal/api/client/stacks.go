package client

import (
	"encoding/json"
	"time"

	"github.com/muster-hpc/muster/internal/cloudformation/stack"
)

// No type in this file holds a NoEcho value or a secret.

// Stack is a stack in a listing.
type Stack struct {
	Name        string       `json:"name"`
	ID          string       `json:"id"`
	Region      string       `json:"region"`
	Description string       `json:"description"`
	Status      stack.Status `json:"status"`
	// Reason starts with the root cause of the last operation's failure.
	Reason    string    `json:"reason"`
	ChangedAt time.Time `json:"changedAt"`
}

// StackList is the reply of ListStacks. It has no nested stack and no deleted one.
type StackList struct {
	Stacks []Stack `json:"stacks"`
}

// StackRequest names a stack, by its name or its id.
type StackRequest struct {
	Stack string `json:"stack" wire:"required"`
}

// StackDetail is the reply of GetStack.
type StackDetail struct {
	Stack
	Parameters map[string]string `json:"parameters"`
	Outputs    map[string]string `json:"outputs"`
	// Resources and Notices include those of nested stacks.
	Resources []StackResource `json:"resources"`
	Notices   []Notice        `json:"notices"`
}

// StackResource is a resource of a stack.
type StackResource struct {
	// Name is its logical id, after those of the nested stacks that hold it: Network/Subnet.
	Name   string       `json:"name"`
	Type   string       `json:"type"`
	ID     string       `json:"id"`
	Status stack.Status `json:"status"`
	Reason string       `json:"reason"`
}

// Notice is a notice, once for all the resources or places in templates that have it.
type Notice struct {
	Subjects []string `json:"subjects"`
	Message  string   `json:"message"`
}

// DeployRequest is the request of Deploy and of PlanDeploy, which are
// conversations. Each question is a TemplateWanted.
type DeployRequest struct {
	Stack string `json:"stack" wire:"required"`
	// File is the template's URL, or the name by which problems refer to it.
	File       string            `json:"file" wire:"required"`
	Parameters map[string]string `json:"parameters,omitempty"`
}

// TemplateWanted asks for a template. The answer is a TemplateGiven, as JSON.
type TemplateWanted struct {
	// Location is a URL, a path from the outermost template's folder, or "" for that template.
	Location string `json:"location"`
}

// TemplateGiven is a template from the caller's machine.
type TemplateGiven struct {
	// Found is false for a URL that the server is to read.
	Found bool   `json:"found"`
	Body  []byte `json:"body,omitempty"`
	Error string `json:"error,omitempty"`
}

// Action is what is done to a stack or a resource.
type Action string

// The actions. A stack's is ActionCreate, ActionUpdate, ActionDelete or ActionNone.
const (
	ActionCreate  Action = "create"
	ActionUpdate  Action = "update"
	ActionReplace Action = "replace"
	// ActionMayReplace is an update that depends on a value that is not yet known.
	ActionMayReplace Action = "may-replace"
	ActionDelete     Action = "delete"
	ActionNone       Action = "none"
)

// Started is the reply of Deploy and of DeleteStack.
type Started struct {
	StackID string `json:"stackId"`
	Action  Action `json:"action"`
	// Kept names the parameters that were not given, and that keep a value other than their default.
	Kept []string `json:"kept,omitempty"`
}

// FollowRequest is the request of FollowStack, which waits a short while for new events.
type FollowRequest struct {
	Stack string `json:"stack" wire:"required"`
	// Cursor is the last reply's. Without it, the events start with the latest operation.
	Cursor string `json:"cursor"`
}

// Progress is the reply of FollowStack.
type Progress struct {
	Events []Event `json:"events"`
	Cursor string  `json:"cursor"`
	// Done says that the stack is at rest, and that no event is left.
	Done bool `json:"done"`
}

// Event is a change in the status of a resource or, if it has no Name, of the stack.
type Event struct {
	Time time.Time `json:"time"`
	StackResource
}

// Plan is the reply of PlanDeploy and of PlanDelete.
type Plan struct {
	Stack   string   `json:"stack"`
	Action  Action   `json:"action"`
	Changes []Change `json:"changes"`
	// Kept is as in Started.
	Kept []string `json:"kept"`
	// Nodes are those that are up, and that the changes would replace or end.
	Nodes []NodeImpact `json:"nodes"`
	// Jobs are those that the changes would cancel.
	Jobs    []JobImpact  `json:"jobs"`
	Data    []DataImpact `json:"data"`
	Notices []Notice     `json:"notices"`
}

// Change is what would become of one resource.
type Change struct {
	// Name is as in a StackResource.
	Name string `json:"name"`
	Type string `json:"type"`
	// ID is that of the resource that there is now.
	ID     string `json:"id,omitempty"`
	Action Action `json:"action"`
	// Retained says that what is deleted or replaced would only leave the stack.
	Retained   bool             `json:"retained,omitempty"`
	Properties []PropertyChange `json:"properties,omitempty"`
}

// UnknownText stands in a PropertyChange for a value that is not yet known.
const UnknownText = "(not yet known)"

// PropertyChange is a change to one of a resource's top-level properties, or
// else to an attribute such as DeletionPolicy, which has only a Name.
type PropertyChange struct {
	Name string `json:"name"`
	// Before is absent if the property is added, and After if it is removed.
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	// Unknown says that After depends on a resource that is yet to be made or changed.
	Unknown  bool `json:"unknown,omitempty"`
	Replaces bool `json:"replaces,omitempty"`
}

// Fate is what becomes of a node.
type Fate string

// The fates.
const (
	// FateReplaced and FateDrained wait until the node's jobs have ended.
	FateReplaced Fate = "replaced"
	FateDrained  Fate = "drained"
	// FateEnded does not.
	FateEnded Fate = "ended"
)

// NodeImpact is what would become of some nodes of one group.
type NodeImpact struct {
	Cluster string   `json:"cluster"`
	Group   string   `json:"group"`
	Nodes   []string `json:"nodes"`
	Fate    Fate     `json:"fate"`
	// Certain is false if the fate depends on a value that is not yet known.
	Certain bool   `json:"certain"`
	Reason  string `json:"reason"`
}

// JobImpact is the jobs that would be cancelled in one cluster.
type JobImpact struct {
	Cluster string `json:"cluster"`
	IDs     []int  `json:"ids"`
	// Error says why the jobs are not known.
	Error string `json:"error,omitempty"`
}

// DataImpact is what would become of the data that a resource holds.
type DataImpact struct {
	// Name is as in a StackResource.
	Name string `json:"name"`
	// Lost is true of data that would be erased: at once, or after KeptDays.
	Lost     bool   `json:"lost"`
	KeptDays int    `json:"keptDays,omitempty"`
	Message  string `json:"message"`
}

// EventList is the reply of ListStackEvents: the latest, newest first.
type EventList struct {
	Events []Event `json:"events"`
}
