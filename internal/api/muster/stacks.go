package muster

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

func stackOf(s *stack.Stack) client.Stack {
	return client.Stack{
		Name: s.Name, ID: s.ID, Region: s.Region, Description: s.Description, Status: s.Status, Reason: s.Reason,
		ChangedAt: cmp.Or(s.Operation.StartedAt, s.CreatedAt),
	}
}

// outermost returns a region's stacks that are neither nested nor deleted, by name.
func (a api) outermost(ctx context.Context, region string) ([]*stack.Stack, error) {
	all, err := a.Stacks.List(ctx, region)
	all = slices.DeleteFunc(all, func(s *stack.Stack) bool { return s.Nested() || s.Status == stack.DeleteComplete })
	slices.SortFunc(all, func(a, b *stack.Stack) int { return cmp.Compare(a.Name, b.Name) })
	return all, err
}

func (a api) listStacks(ctx context.Context, r *wire.Request, _ client.Empty) (client.StackList, error) {
	all, err := a.outermost(ctx, r.Region)
	list := client.StackList{Stacks: []client.Stack{}}
	for _, s := range all {
		list.Stacks = append(list.Stacks, stackOf(s))
	}
	return list, err
}

// findStack looks only in the request's region, so that no command changes a stack in another.
func (a api) findStack(ctx context.Context, region, name string) (*stack.Stack, error) {
	s, err := a.Stacks.Get(ctx, region, name)
	if !fault.Is(err, fault.KindNotFound) {
		return s, err
	}
	all, err := a.outermost(ctx, region)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, s := range all {
		names = append(names, s.Name)
	}
	return nil, fault.NotFound(fault.Resource{Type: stack.FaultStack, ID: name},
		"there is no stack %q in %s%s; `muster stacks` lists those of the region in AWS_REGION", name, region, fault.Suggest(name, names))
}

// eachResource visits a stack's resources and, where visit returns true, those of a nested stack.
func (a api) eachResource(ctx context.Context, s *stack.Stack, visit func(name string, r *stack.Resource) bool) error {
	resources, err := a.Stacks.Resources(ctx, s)
	if err != nil {
		return err
	}
	for _, r := range resources {
		if !visit(nameOf(s.Path, r.LogicalID), r) || r.Type != stack.Type || r.PhysicalID == "" {
			continue
		}
		nested, err := a.Stacks.Get(ctx, s.Region, r.PhysicalID)
		if err == nil {
			err = a.eachResource(ctx, nested, visit)
		}
		if err != nil && !fault.Is(err, fault.KindNotFound) {
			return err
		}
	}
	return nil
}

// stacksByResource returns the name of the outermost stack that holds each of a region's resources, by its id.
func (a api) stacksByResource(ctx context.Context, region string) (map[string]string, error) {
	names := map[string]string{}
	all, err := a.outermost(ctx, region)
	for _, s := range all {
		if err == nil {
			err = a.eachResource(ctx, s, func(_ string, r *stack.Resource) bool { names[r.PhysicalID] = s.Name; return true })
		}
	}
	return names, err
}

func nameOf(stacks []string, logicalID string) string {
	return path.Join(path.Join(stacks...), logicalID)
}

func (a api) getStack(ctx context.Context, r *wire.Request, in client.StackRequest) (client.StackDetail, error) {
	s, err := a.findStack(ctx, r.Region, in.Stack)
	if err != nil {
		return client.StackDetail{}, err
	}
	detail := client.StackDetail{
		Stack: stackOf(s), Parameters: map[string]string{}, Outputs: map[string]string{}, Resources: []client.StackResource{},
	}
	for _, p := range s.Parameters {
		detail.Parameters[p.Name] = p.Shown()
	}
	for _, o := range s.Outputs {
		detail.Outputs[o.Name] = o.Shown()
	}
	notices, err := a.Stacks.Notices(ctx, s)
	if err != nil {
		return detail, err
	}
	detail.Notices = groupNotices(notices)
	err = a.eachResource(ctx, s, func(name string, r *stack.Resource) bool {
		detail.Resources = append(detail.Resources, client.StackResource{
			Name: name, Type: r.Type, ID: r.ShownID(), Status: r.Status, Reason: r.Reason,
		})
		return true
	})
	return detail, err
}

// placedNotice is the form of a template.Problem: a file, a line, perhaps a path, and a message.
var placedNotice = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)^(.+?:\d+): (?:(\S+): )?(.+)$`) })

// groupNotices lists each message once, with all the resources or places that have it.
func groupNotices(notices []stack.Notice) []client.Notice {
	gathered, at := []client.Notice{}, map[string]int{}
	for _, n := range notices {
		subject, message := n.Resource, n.Message
		if parts := placedNotice().FindStringSubmatch(message); subject == "" && parts != nil {
			inTemplate := strings.Replace(strings.TrimPrefix(parts[2], "Resources."), ".Properties.", ".", 1)
			subject, message = cmp.Or(inTemplate, parts[1]), parts[3]
		}
		i, seen := at[message]
		if !seen {
			i, at[message] = len(gathered), len(gathered)
			gathered = append(gathered, client.Notice{Subjects: []string{}, Message: message})
		}
		if subject != "" && !slices.Contains(gathered[i].Subjects, subject) {
			gathered[i].Subjects = append(gathered[i].Subjects, subject)
		}
	}
	return gathered
}

// followPatience is how often a follower hears from a stack that has no new event.
const followPatience = time.Second

func (a api) followStack(ctx context.Context, r *wire.Request, in client.FollowRequest) (client.Progress, error) {
	after, err := strconv.ParseInt(in.Cursor, 10, 64)
	if in.Cursor == "" {
		s, err := a.findStack(ctx, r.Region, in.Stack)
		if err != nil {
			return client.Progress{}, err
		}
		after = s.Operation.FirstEvent - 1
	} else if err != nil {
		return client.Progress{}, fault.Invalid("cursor", "must be the last reply's, or empty")
	}
	batch, err := a.Stacks.Follow(ctx, r.Region, in.Stack, after, followPatience)
	if err != nil {
		return client.Progress{}, err
	}
	progress := client.Progress{Events: []client.Event{}, Done: !batch.More && !batch.Stack.Status.Busy()}
	for _, e := range batch.Events {
		after = e.Number
		if isShown(e) {
			progress.Events = append(progress.Events, eventOf(e))
		}
	}
	progress.Cursor = strconv.FormatInt(after, 10)
	return progress, nil
}

func (a api) planDelete(ctx context.Context, r *wire.Request, in client.StackRequest) (client.Plan, error) {
	s, err := a.findStack(ctx, r.Region, in.Stack)
	if err != nil {
		return client.Plan{}, err
	}
	plan := client.Plan{
		Stack: s.Name, Action: client.ActionDelete, Changes: []client.Change{}, Kept: []string{}, Notices: []client.Notice{},
	}
	err = a.eachResource(ctx, s, func(name string, r *stack.Resource) bool {
		retained := !r.Incomplete && (r.DeletionPolicy == template.Retain || r.DeletionPolicy == template.RetainExceptOnCreate)
		plan.Changes = append(plan.Changes, client.Change{
			Name: name, Type: r.Type, ID: r.ShownID(), Action: client.ActionDelete, Retained: retained,
		})
		return !retained
	})
	if err != nil {
		return plan, err
	}
	return plan, a.addImpact(ctx, &plan)
}

func (a api) deleteStack(ctx context.Context, r *wire.Request, in client.StackRequest) (client.Started, error) {
	s, err := a.Stacks.Delete(ctx, stack.DeleteRequest{Region: r.Region, Name: in.Stack})
	if err != nil {
		return client.Started{}, err
	}
	return client.Started{StackID: s.ID, Action: client.ActionDelete}, nil
}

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
	events, err := a.Stacks.Events(ctx, s, 0, client.MaxPageSize, isShown)
	for _, e := range events {
		list.Events = append(list.Events, eventOf(e))
	}
	return list, err
}

// isShown is false of a nested stack's own events, as its parent has the same ones for the resource that it is.
func isShown(e *stack.Event) bool { return !e.OfStack() || e.StackID == e.RootID }

func eventOf(e *stack.Event) client.Event {
	resource := client.StackResource{Type: e.Type, ID: e.PhysicalID, Status: e.Status, Reason: e.Reason}
	if !e.OfStack() {
		resource.Name = nameOf(e.Path, e.LogicalID)
	}
	return client.Event{Time: e.Time, StackResource: resource}
}
