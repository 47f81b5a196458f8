package cloudformation

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

type settings struct {
	Parameters            []parameter
	Tags                  []tag
	Capabilities          []string
	NotificationARNs      []string `reply:"NotificationARNs"`
	RollbackConfiguration none
}

func settingsOf(s stack.Settings) settings {
	out := settings{Capabilities: s.Capabilities, NotificationARNs: append([]string{}, s.NotificationARNs...)}
	for _, p := range s.Parameters {
		if p.Sensitive && p.Resolved != "" {
			p.Resolved = template.Mask
		}
		out.Parameters = append(out.Parameters, parameter{ParameterKey: p.Name, ParameterValue: p.Shown(), ResolvedValue: p.Resolved})
	}
	out.Tags = query.List(slices.Sorted(maps.Keys(s.Tags)), func(key string) tag { return tag{key, s.Tags[key]} })
	return out
}

type stackState struct {
	StackID, StackName                          string
	ParentID, RootID                            string
	CreationTime, LastUpdatedTime, DeletionTime time.Time
	StackStatus                                 stack.Status
	StackStatusReason                           string
	DriftInformation                            struct{ StackDriftStatus string }
	LastOperations                              []operationEntry
}

type operationEntry struct {
	OperationType stack.Action
	OperationID   string
}

func stateOf(s *stack.Stack) stackState {
	out := stackState{
		StackID: s.ID, StackName: s.Name, CreationTime: s.CreatedAt, LastUpdatedTime: s.UpdatedAt, DeletionTime: s.DeletedAt,
		StackStatus: s.Status, StackStatusReason: s.Reason,
	}
	if out.DriftInformation.StackDriftStatus = "NOT_CHECKED"; s.Nested() {
		out.ParentID, out.RootID = s.ParentID, s.RootID
	}
	if s.Operation.ID != "" {
		out.LastOperations = []operationEntry{{s.Operation.Action, s.Operation.ID}}
	}
	return out
}

type stackDescription struct {
	stackState
	settings
	Description, ChangeSetID    string
	RoleARN                     string `reply:"RoleARN"`
	Outputs                     []output
	TimeoutInMinutes            *int
	DisableRollback             bool
	RetainExceptOnCreate        bool
	EnableTerminationProtection bool
}

type output struct {
	OutputKey               string
	OutputValue             string `reply:",always"`
	Description, ExportName string
}

func descriptionOf(s *stack.Stack) stackDescription {
	out := stackDescription{
		stackState: stateOf(s), settings: settingsOf(s.Settings), Description: s.Description, ChangeSetID: s.Operation.ChangeSetID, RoleARN: s.RoleARN,
		DisableRollback: s.Operation.OnFailure == stack.DoNothing, RetainExceptOnCreate: s.Operation.RetainExceptOnCreate, EnableTerminationProtection: s.Protected,
	}
	for _, o := range s.Outputs {
		out.Outputs = append(out.Outputs, output{o.Name, o.Shown(), o.Description, o.ExportName})
	}
	if s.Operation.Timeout > 0 {
		out.TimeoutInMinutes = new(int(s.Operation.Timeout.Minutes()))
	}
	return out
}

func newestFirst(s *stack.Stack) string {
	return fmt.Sprintf("%019d %s", math.MaxInt64-s.CreatedAt.UnixNano(), s.ID)
}

// waiterPatience is how long a waiter's DescribeStacks is held while the stack
// is busy. Waiters ask every 30 seconds, which is far longer than most operations take here.
const waiterPatience = 25 * time.Second

// isWaiter reports whether a User-Agent is that of an SDK's waiter, or of a command of the AWS CLI that waits.
func isWaiter(userAgent string) bool {
	for part := range strings.FieldsSeq(userAgent) {
		features, isFeatures := strings.CutPrefix(part, "m/")
		if isFeatures && slices.Contains(strings.Split(features, ","), "B") || strings.HasPrefix(part, "md/command#cloudformation.wait.") {
			return true
		}
	}
	return false
}

type describeStacksInput struct{ StackName, NextToken string }

type describeStacksOutput struct {
	Stacks    []stackDescription
	NextToken string
}

func (s service) describeStacks(ctx context.Context, r *wire.Request, in describeStacksInput) (out describeStacksOutput, err error) {
	if in.StackName == "" {
		all, err := s.engine.List(ctx, r.Region)
		if err != nil {
			return out, err
		}
		all = slices.DeleteFunc(all, func(s *stack.Stack) bool { return s.Status == stack.DeleteComplete })
		out.Stacks, out.NextToken, err = page(all, newestFirst, in.NextToken, descriptionOf)
		return out, err
	}
	var patience time.Duration
	if isWaiter(r.HTTP.UserAgent()) {
		patience = waiterPatience
	}
	found, err := s.engine.Await(ctx, r.Region, in.StackName, patience)
	if err != nil {
		return out, err
	}
	return describeStacksOutput{Stacks: []stackDescription{descriptionOf(found)}}, nil
}

type listStacksInput struct {
	StackStatusFilter []string
	NextToken         string
}

type stackSummary struct {
	stackState
	TemplateDescription string
}

type listStacksOutput struct {
	StackSummaries []stackSummary
	NextToken      string
}

func (s service) listStacks(ctx context.Context, r *wire.Request, in listStacksInput) (out listStacksOutput, err error) {
	all, err := s.engine.List(ctx, r.Region)
	if err != nil {
		return out, err
	}
	if len(in.StackStatusFilter) > 0 {
		all = slices.DeleteFunc(all, func(s *stack.Stack) bool { return !slices.Contains(in.StackStatusFilter, string(s.Status)) })
	}
	out.StackSummaries, out.NextToken, err = page(all, newestFirst, in.NextToken, func(s *stack.Stack) stackSummary {
		return stackSummary{stateOf(s), s.Description}
	})
	return out, err
}

type stackName struct {
	StackName string `query:",required"`
}

// getStackPolicy gives no policy, as no stack can have one.
func (s service) getStackPolicy(ctx context.Context, r *wire.Request, in stackName) (none, error) {
	_, err := s.engine.Get(ctx, r.Region, in.StackName)
	return none{}, err
}

type export struct{ ExportingStackID, Name, Value string }

type listExportsOutput struct {
	Exports   []export
	NextToken string
}

func (s service) listExports(ctx context.Context, r *wire.Request, in struct{ NextToken string }) (out listExportsOutput, err error) {
	all, err := s.engine.Exports(ctx, r.Region)
	if err != nil {
		return out, err
	}
	out.Exports, out.NextToken, err = page(all, func(e *stack.Export) string { return e.Name }, in.NextToken, func(e *stack.Export) export {
		return export{e.StackID, e.Name, e.Shown()}
	})
	return out, err
}

type listImportsInput struct {
	ExportName string `query:",required"`
	NextToken  string
}

type listImportsOutput struct {
	Imports   []string
	NextToken string
}

func (s service) listImports(ctx context.Context, r *wire.Request, in listImportsInput) (out listImportsOutput, err error) {
	names, err := s.engine.Importers(ctx, r.Region, in.ExportName)
	if err != nil {
		return out, err
	} else if len(names) == 0 {
		return out, invalid("Export '%.255s' is not imported by any stack.", in.ExportName)
	}
	same := func(name string) string { return name }
	out.Imports, out.NextToken, err = page(names, same, in.NextToken, same)
	return out, err
}
