package muster

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
)

func (l live) listAllStacks(ctx context.Context, _ *wire.Request, _ empty) (StackList, error) {
	all, err := l.Stacks.ListEverywhere(ctx)
	list := StackList{[]Stack{}}
	for _, s := range all {
		if !s.Nested() && s.Status != stack.DeleteComplete {
			list.Stacks = append(list.Stacks, stackOf(s))
		}
	}
	slices.SortStableFunc(list.Stacks, func(a, b Stack) int { return cmp.Compare(a.Name, b.Name) })
	return list, err
}

func (l live) listStackEvents(ctx context.Context, r *wire.Request, in StackRequest) (EventList, error) {
	list := EventList{[]Event{}}
	s, err := l.findStack(ctx, r.Region, in.Stack)
	if err != nil {
		return list, err
	}
	// A nested stack is heard of as its parent's resource.
	events, err := l.Stacks.Events(ctx, s, 0, MaxPageSize, func(e *stack.Event) bool { return !e.OfStack() || e.StackID == e.RootID })
	for _, e := range events {
		event := Event{e.Time, StackResource{nameOf(e.Path, e.LogicalID), e.Type, e.PhysicalID, e.Status, e.Reason}}
		if e.OfStack() {
			event.Name = ""
		}
		list.Events = append(list.Events, event)
	}
	return list, err
}
