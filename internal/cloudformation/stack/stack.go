// Package stack carries out CloudFormation stacks.
//
// A request checks its template, stores what is wanted and returns. One
// goroutine for each outermost stack then does the work of its whole tree, with
// two mechanisms: converge makes the resources match a deployment and deletes
// nothing, and sweep deletes those that are no longer wanted. An update is one
// and then the other; a rollback is the same towards the last stable deployment;
// a deletion is a sweep that wants nothing. Each step is stored with its token
// before it is taken, and both mechanisms can start again from the top, so a
// restart needs nothing else.
package stack

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Type is the resource type of a nested stack.
const Type = "AWS::CloudFormation::Stack"

// These are the Resource.Type of the package's faults.
const (
	FaultStack      = "stack"
	FaultChangeSet  = "change-set"
	FaultExport     = "export"
	FaultToken      = "token"
	FaultCapability = "capability"
)

// Status is the state of a stack or of a resource, by CloudFormation's name for it.
type Status string

// The statuses.
const (
	ReviewInProgress         Status = "REVIEW_IN_PROGRESS"
	CreateInProgress         Status = "CREATE_IN_PROGRESS"
	CreateFailed             Status = "CREATE_FAILED"
	CreateComplete           Status = "CREATE_COMPLETE"
	RollbackInProgress       Status = "ROLLBACK_IN_PROGRESS"
	RollbackFailed           Status = "ROLLBACK_FAILED"
	RollbackComplete         Status = "ROLLBACK_COMPLETE"
	UpdateInProgress         Status = "UPDATE_IN_PROGRESS"
	UpdateFailed             Status = "UPDATE_FAILED"
	UpdateCleanup            Status = "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"
	UpdateComplete           Status = "UPDATE_COMPLETE"
	UpdateRollbackInProgress Status = "UPDATE_ROLLBACK_IN_PROGRESS"
	UpdateRollbackFailed     Status = "UPDATE_ROLLBACK_FAILED"
	UpdateRollbackCleanup    Status = "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS"
	UpdateRollbackComplete   Status = "UPDATE_ROLLBACK_COMPLETE"
	DeleteInProgress         Status = "DELETE_IN_PROGRESS"
	DeleteFailed             Status = "DELETE_FAILED"
	DeleteComplete           Status = "DELETE_COMPLETE"
	DeleteSkipped            Status = "DELETE_SKIPPED"
)

// Busy reports whether work is under way.
func (s Status) Busy() bool {
	return s != ReviewInProgress && strings.HasSuffix(string(s), "_IN_PROGRESS")
}

// Failed reports whether the status is that of a failure.
func (s Status) Failed() bool { return strings.HasSuffix(string(s), "_FAILED") }

// OnFailure says what becomes of a stack whose operation fails.
type OnFailure string

// The choices. The zero value is RollBack, and only a creation can Discard.
const (
	RollBack  OnFailure = "ROLLBACK"
	DoNothing OnFailure = "DO_NOTHING"
	Discard   OnFailure = "DELETE"
)

// Stack is a stack. Its parameters and outputs are in the clear: show them with their Shown methods.
type Stack struct {
	// ID is its ARN.
	ID     string `json:"id"`
	Name   string `json:"name"`
	Region string `json:"region"`
	// ParentID is empty, and RootID is ID, unless the stack is nested.
	ParentID string `json:"parentId,omitempty"`
	RootID   string `json:"rootId"`
	// Path has the logical ids that lead from the outermost stack to this one.
	Path []string `json:"path,omitempty"`

	Status Status `json:"status"`
	// Reason starts with the root cause of a failure, and lasts through the rollback.
	Reason    string    `json:"reason,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
	DeletedAt time.Time `json:"deletedAt,omitzero"`
	Protected bool      `json:"protected,omitempty"`

	Settings
	Outputs   []Output  `json:"outputs,omitempty"`
	Operation Operation `json:"operation,omitzero"`

	// Target is the id of the deployment that the stack has or is moving to,
	// and Stable that of the last one which the whole tree reached.
	Target string `json:"target,omitempty"`
	Stable string `json:"stable,omitempty"`
	// Tokens has the latest client tokens.
	Tokens []usedToken `json:"tokens,omitempty"`
}

// Operation is the latest thing that a stack was asked to do. A nested stack has a copy of its root's.
type Operation struct {
	ID          string    `json:"id"`
	Action      Action    `json:"action"`
	StartedAt   time.Time `json:"startedAt"`
	Token       string    `json:"token,omitempty"`
	ChangeSetID string    `json:"changeSetId,omitempty"`
	// FirstEvent is the number of the operation's first event.
	FirstEvent int64 `json:"firstEvent"`

	OnFailure OnFailure `json:"onFailure,omitempty"`
	// Timeout, if set, is how long a creation may take.
	Timeout time.Duration `json:"timeout,omitempty"`
	// RetainExceptOnCreate has a rollback delete what the operation made, whatever its policy.
	RetainExceptOnCreate bool `json:"retainExceptOnCreate,omitempty"`
	// Skip has the ids of the resources that a rollback or a deletion passes over.
	Skip []string `json:"skip,omitempty"`
	// Force has a deletion give up the resources that it cannot delete.
	Force bool `json:"force,omitempty"`

	// Cause is the first failure. Once there is one, nothing more starts but the rollback.
	Cause string `json:"cause,omitempty"`
}

// Action is the kind of an Operation.
type Action string

// The actions.
const (
	ActionCreate           Action = "CREATE_STACK"
	ActionUpdate           Action = "UPDATE_STACK"
	ActionDelete           Action = "DELETE_STACK"
	ActionRollback         Action = "ROLLBACK"
	ActionContinueRollback Action = "CONTINUE_ROLLBACK"
)

// Output is one of a stack's outputs.
type Output struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	ExportName  string `json:"exportName,omitempty"`
	Text
}

// Text is a value that may be sensitive.
type Text struct {
	Value     string `json:"value"`
	Sensitive bool   `json:"sensitive,omitempty"`
}

// Shown returns the value, or a mask if it is sensitive.
func (t Text) Shown() string {
	if t.Sensitive {
		return template.Mask
	}
	return t.Value
}

func textOf(v template.Value) Text {
	text, _ := v.Text()
	return Text{text, v.Sensitive()}
}

func (t Text) value() template.Value {
	if t.Sensitive {
		return template.Secret(t.Value)
	}
	return template.Text(t.Value)
}

var stacks = store.Table[Stack]{Name: "stacks", Key: func(s *Stack) store.Key {
	if s.Status == DeleteComplete {
		return store.Key{ID: s.ID, Scope: s.Region}
	}
	return store.Key{ID: s.ID, Scope: s.Region, Name: s.Name}
}}

// Nested reports whether the stack is a resource of another.
func (s *Stack) Nested() bool { return s.ParentID != "" }

// pathTo names a resource as seen from the outermost stack, such as Network/Subnet.
func (s *Stack) pathTo(logicalID string) string {
	if len(s.Path) == 0 {
		return logicalID
	}
	return strings.Join(s.Path, "/") + "/" + logicalID
}

func (s *Stack) atFault() fault.Resource { return fault.Resource{Type: FaultStack, ID: s.Name} }

// lookUp returns the stack of a name or an ARN, or nil. Only an ARN finds a deleted one.
func lookUp(tx *store.Tx, region, nameOrID string) (*Stack, error) {
	if !strings.HasPrefix(nameOrID, "arn:") {
		return stacks.Named(tx, region, nameOrID)
	}
	s, err := stacks.Get(tx, nameOrID)
	if s == nil || s.Region != region {
		return nil, err
	}
	return s, nil
}

func find(tx *store.Tx, region, nameOrID string) (*Stack, error) {
	s, err := lookUp(tx, region, nameOrID)
	if s == nil && err == nil {
		// Clients match these words.
		err = fault.NotFound(fault.Resource{Type: FaultStack, ID: nameOrID}, "Stack with id %s does not exist", nameOrID)
	}
	return s, err
}

// mustGet is for an id that Muster itself stored.
func mustGet[T any](tx *store.Tx, table store.Table[T], id string) (*T, error) {
	found, err := table.Get(tx, id)
	if found == nil && err == nil {
		err = fmt.Errorf("%s has no row %s", table.Name, id)
	}
	return found, err
}

const maxNameLength = 128

func checkName(field, name string) error {
	if ok, _ := regexp.MatchString(`^[A-Za-z][-A-Za-z0-9]*$`, name); !ok || len(name) > maxNameLength {
		return fault.Invalid(field, "must start with a letter and have at most %d letters, digits and hyphens, not %q", maxNameLength, name)
	}
	return nil
}

// The parts of a tree.
const (
	wholeTree = false
	liveOnly  = true
)

// tree returns a stack and those that are nested in it, parents first.
func tree(tx *store.Tx, top *Stack, onlyLive bool) ([]*Stack, error) {
	all := []*Stack{top}
	for i := 0; i < len(all); i++ {
		held, err := resources.List(tx, all[i].ID)
		if err != nil {
			return nil, err
		}
		for _, r := range held {
			if r.Type != Type || onlyLive && !r.Live {
				continue
			}
			child, err := stacks.Get(tx, r.PhysicalID)
			if err != nil {
				return nil, err
			}
			if child != nil && child.Status != DeleteComplete {
				all = append(all, child)
			}
		}
	}
	return all, nil
}
