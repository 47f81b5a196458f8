package stack

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// step is one call to a handler. It is stored before it is made, and repeated
// with the same token until its outcome is stored.
type step struct {
	Action stepAction `json:"action"`
	// Replaces marks a creation that the stack's events call an update.
	Replaces bool   `json:"replaces,omitempty"`
	Token    string `json:"token"`
	Inputs   inputs `json:"inputs,omitzero"`
}

type stepAction string

const (
	stepCreate stepAction = "CREATE"
	stepUpdate stepAction = "UPDATE"
	stepDelete stepAction = "DELETE"
)

func (s *step) status(stage string) Status {
	if s.Replaces {
		return Status(string(stepUpdate) + "_" + stage)
	}
	return Status(string(s.Action) + "_" + stage)
}

// take stores a step and carries it out, or with no step carries out the pending one.
// It returns the resource that results, which is r unless an update gave a new identifier.
// The template, if it is at hand, gives a failure its line.
func (p *pass) take(ctx context.Context, s *Stack, r *Resource, next *step, reason string, bound *template.Bound) (*Resource, error) {
	p.slots <- struct{}{}
	defer func() { <-p.slots }()
	if next != nil {
		if p.halted() {
			return nil, errHalted
		}
		next.Token, r.Pending = ids.Hex(32), next
		if err := p.write(ctx, func(tx *store.Tx) error { return r.setStatus(tx, s, next.status("IN_PROGRESS"), reason) }); err != nil {
			return nil, err
		}
	}
	result, outcome := p.call(ctx, s, r)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if errors.Is(outcome, errInterrupted) && result.Identifier == "" {
		return nil, errHalted // it may have made something yet, which the next pass will learn
	}
	taken := r.Pending
	known := taken.Inputs.Secrets.with(r.last().Secrets...).with(r.Applied.Secrets...)
	mask := func(text string) string {
		if bound != nil {
			text = bound.Redact(text)
		}
		return bounded(known.redact(text))
	}
	r.Pending = nil
	var failed error
	err := p.write(ctx, func(tx *store.Tx) (err error) {
		if outcome != nil {
			r.noteFailed(taken, result)
			failed, err = p.fail(tx, s, r, taken.status("FAILED"), mask(outcome.Error()), lineOf(bound, r, outcome))
			return err
		}
		if taken.Action == stepUpdate && result.Identifier != r.Identifier {
			if r, err = r.splitOff(tx); err != nil {
				return err
			}
		}
		if taken.Action != stepDelete {
			r.noteResult(taken.Inputs, result, mask)
		}
		return r.setStatus(tx, s, taken.status("COMPLETE"), "")
	})
	return r, graver(err, failed)
}

// lineOf returns "FILE:LINE: " for the property that an error names, or else for the resource.
func lineOf(bound *template.Bound, r *Resource, err error) string {
	if bound == nil {
		return ""
	}
	property := ""
	if f, ok := errors.AsType[*fault.Error](err); ok && len(f.Fields) > 0 {
		property = f.Fields[0].Name
	}
	at := bound.Locate(bound.Resource(r.LogicalID), property, "")
	return fmt.Sprintf("%s:%d: ", at.File, at.Line)
}

var errInterrupted = errors.New("Resource creation cancelled") // clients match these words

// call makes the pending call to a resource's handler.
func (p *pass) call(ctx context.Context, s *Stack, r *Resource) (result resource.Result, err error) {
	// Otherwise a handler's bug would stop the server again at every start.
	defer func() {
		if cause := recover(); cause != nil {
			p.Log.Error("a resource's handler panicked", "type", r.Type, "cause", r.Pending.Inputs.Secrets.redact(fmt.Sprint(cause)), "trace", string(debug.Stack()))
			err = errors.New("this type of resource has a bug in Muster; the server's log has the cause")
		}
	}()
	in := r.Pending.Inputs
	call := resource.Call{
		Region: s.Region, Token: r.Pending.Token, StackID: s.ID, StackName: s.Name, LogicalID: r.LogicalID,
		StackTags: in.Tags, Secrets: in.Secrets.with(r.last().Secrets...), RollingBack: !p.forward(),
	}
	switch r.Pending.Action {
	case stepUpdate:
		return p.Registry.Update(ctx, call, r.Type, r.Identifier, r.last().Properties, in.Properties)
	case stepDelete:
		return result, p.Registry.Delete(ctx, call, r.Type, r.Identifier, r.Applied.Properties)
	}
	creating, stop := context.WithCancel(ctx)
	defer stop()
	if p.forward() {
		go func() {
			select {
			case <-p.interrupted:
				stop()
			case <-creating.Done():
			}
		}()
	}
	if result, err = p.Registry.Create(creating, call, r.Type, in.Properties); err != nil && creating.Err() != nil {
		err = errInterrupted
	}
	return result, err
}

func (r *Resource) noteFailed(taken *step, result resource.Result) {
	switch taken.Action {
	case stepCreate:
		r.Identifier, r.PhysicalID = result.Identifier, result.Identifier
	case stepUpdate:
		r.Attempted = &taken.Inputs
	}
}

func (r *Resource) noteResult(in inputs, result resource.Result, mask func(string) string) {
	r.Identifier, r.PhysicalID, r.Attributes = result.Identifier, result.Ref, result.Attributes
	r.Applied, r.Attempted, r.Incomplete, r.Hidden, r.Notices = in, nil, false, nil, nil
	for name, value := range result.Attributes {
		if result.Hidden || in.Secrets.redact(string(value)) != string(value) {
			r.Hidden = append(r.Hidden, name)
		}
	}
	for _, notice := range result.Notices {
		r.Notices = append(r.Notices, mask(notice))
	}
}

// splitOff stores r as it was before an update, and returns a record for the new resource that the update made.
func (r *Resource) splitOff(tx *store.Tx) (*Resource, error) {
	r.Status = UpdateComplete
	return &Resource{ID: ids.Hex(24), StackID: r.StackID, LogicalID: r.LogicalID, Type: r.Type, Declaration: r.Declaration}, resources.Put(tx, r)
}

// settle finishes the creations and updates that were cut short, so that the pass knows what exists.
func (p *pass) settle(ctx context.Context) error {
	var order []string
	pending, owners := map[string]*Resource{}, map[string]*Stack{}
	err := p.DB.View(ctx, func(tx *store.Tx) error {
		all, err := tree(tx, p.root, wholeTree)
		for _, s := range all {
			owners[s.ID] = s
			err = errors.Join(err, eachResource(tx, s, func(r *Resource) error {
				if r.Pending != nil && r.Pending.Action != stepDelete {
					order, pending[r.ID] = append(order, r.ID), r
				}
				return nil
			}))
		}
		return err
	})
	if err == nil {
		err = walk(order, nil, func(id string) error {
			_, err := p.take(ctx, owners[pending[id].StackID], pending[id], nil, "", nil)
			return err
		})
	}
	if isInternal(err) {
		return err
	}
	return nil
}
