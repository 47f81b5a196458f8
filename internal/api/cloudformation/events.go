package cloudformation

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
)

type eventState struct {
	EventID, StackID, OperationID, ClientRequestToken string
	Timestamp                                         time.Time
	resourceState
}

func eventStateOf(e *stack.Event) eventState {
	return eventState{e.ID(), e.StackID, e.OperationID, e.Token, e.Time, resourceState{e.LogicalID, e.PhysicalID, e.Type, e.Status, e.Reason}}
}

// events returns a page of those of one stack's own events that keep accepts.
func (s service) events(ctx context.Context, owner *stack.Stack, token string, keep func(*stack.Event) bool) (part []*stack.Event, next string, err error) {
	var before int64
	if token != "" {
		if before, err = strconv.ParseInt(token, 10, 64); err != nil || before < 1 {
			return nil, "", errBadToken
		}
	}
	part, err = s.engine.Events(ctx, owner, before, pageSize+1, func(e *stack.Event) bool { return e.StackID == owner.ID && keep(e) })
	if len(part) > pageSize {
		part, next = part[:pageSize], strconv.FormatInt(part[pageSize-1].Number, 10)
	}
	return part, next, err
}

type stackEvent struct {
	eventState
	StackName string
}

type describeStackEventsOutput struct {
	StackEvents []stackEvent
	NextToken   string
}

func (s service) describeStackEvents(ctx context.Context, r *wire.Request, in stackPageInput) (out describeStackEventsOutput, err error) {
	owner, err := s.engine.Get(ctx, r.Region, in.StackName)
	if err != nil {
		return out, err
	}
	part, next, err := s.events(ctx, owner, in.NextToken, func(*stack.Event) bool { return true })
	return describeStackEventsOutput{query.List(part, func(e *stack.Event) stackEvent { return stackEvent{eventStateOf(e), e.StackName} }), next}, err
}

type describeEventsInput struct {
	StackName, ChangeSetName, OperationID, NextToken string
	Filters                                          struct{ FailedEvents bool }
}

type operationEvent struct {
	eventState
	OperationType              stack.Action
	EventType, OperationStatus string
}

type describeEventsOutput struct {
	OperationEvents []operationEvent
	NextToken       string
}

func (s service) describeEvents(ctx context.Context, r *wire.Request, in describeEventsInput) (out describeEventsOutput, err error) {
	if in.ChangeSetName != "" {
		// A change set's events are its failed checks, and here those refuse the request that would make it.
		_, err := s.engine.ChangeSet(ctx, stack.ChangeSetRef{Region: r.Region, Stack: in.StackName, Name: in.ChangeSetName})
		return describeEventsOutput{OperationEvents: []operationEvent{}}, err
	}
	owner, err := s.ownerOfOperation(ctx, r.Region, in)
	if err != nil {
		return out, err
	}
	part, next, err := s.events(ctx, owner, in.NextToken, func(e *stack.Event) bool {
		return (in.OperationID == "" || e.OperationID == in.OperationID) && (!in.Filters.FailedEvents || e.Status.Failed())
	})
	return describeEventsOutput{query.List(part, operationEventOf), next}, err
}

func (s service) ownerOfOperation(ctx context.Context, region string, in describeEventsInput) (*stack.Stack, error) {
	if in.StackName != "" {
		return s.engine.Get(ctx, region, in.StackName)
	}
	all, err := s.engine.List(ctx, region)
	i := slices.IndexFunc(all, func(s *stack.Stack) bool {
		return !s.Nested() && in.OperationID != "" && s.Operation.ID == in.OperationID
	})
	if err != nil {
		return nil, err
	} else if i < 0 {
		return nil, invalid("give StackName, ChangeSetName, or the OperationId of some stack's latest operation")
	}
	return all[i], nil
}

func operationEventOf(e *stack.Event) operationEvent {
	out := operationEvent{eventState: eventStateOf(e), OperationType: e.Action, EventType: "PROGRESS_EVENT"}
	if !e.OfStack() {
		if e.Status.Failed() {
			out.EventType = "PROVISIONING_ERROR"
		}
		return out
	}
	rolledBack := e.Status == stack.RollbackComplete || e.Status == stack.UpdateRollbackComplete
	switch out.EventType = "STACK_EVENT"; {
	case e.Status.Busy() || e.Status == stack.ReviewInProgress:
		out.OperationStatus = "IN_PROGRESS"
	case e.Status.Failed() || rolledBack && (e.Action == stack.ActionCreate || e.Action == stack.ActionUpdate):
		out.OperationStatus = "FAILED"
	default:
		out.OperationStatus = "SUCCEEDED"
	}
	return out
}
