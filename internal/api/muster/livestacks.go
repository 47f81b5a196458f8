package muster

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
)

func (a api) listAllStacks(ctx context.Context, _ *wire.Request, _ client.Empty) (client.StackList, error) {
	all, err := a.Stacks.ListEverywhere(ctx)
	list := client.StackList{Stacks: []client.Stack{}}
	for _, s := range all {
		if !s.Nested() && s.Status != stack.DeleteComplete {
			list.Stacks = append(list.Stacks, stackOf(s))
		}
	}
	slices.SortStableFunc(list.Stacks, func(a, b client.Stack) int { return cmp.Compare(a.Name, b.Name) })
	return list, err
}

func (a api) listStackEvents(ctx context.Context, r *wire.Request, in client.StackRequest) (client.EventList, error) {
	list := client.EventList{Events: []client.Event{}}
	s, err := a.findStack(ctx, r.Region, in.Stack)
	if err != nil {
		return list, err
	}
	// A nested stack is heard of as its parent's resource.
	events, err := a.Stacks.Events(ctx, s, 0, client.MaxPageSize, func(e *stack.Event) bool { return !e.OfStack() || e.StackID == e.RootID })
	for _, e := range events {
		event := client.Event{Time: e.Time, StackResource: client.StackResource{Name: nameOf(e.Path, e.LogicalID), Type: e.Type, ID: e.PhysicalID, Status: e.Status, Reason: e.Reason}}
		if e.OfStack() {
			event.Name = ""
		}
		list.Events = append(list.Events, event)
	}
	return list, err
}
