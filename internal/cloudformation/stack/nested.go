package stack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

var errTooDeep = fmt.Errorf("stacks are nested more than %d deep; check that no template includes itself", template.MaxNesting)

func newStack(region, name string) *Stack {
	id := account.ARN("cloudformation", region, "stack/"+name+"/"+uuid.NewString())
	return &Stack{ID: id, RootID: id, Name: name, Region: region, CreatedAt: time.Now()}
}

func (s *Stack) newChild(logicalID string) *Stack {
	const random = 13
	name := s.Name + "-" + logicalID
	child := newStack(s.Region, name[:min(len(name), maxNameLength-random-1)]+"-"+ids.Upper(random))
	child.ParentID, child.RootID, child.Path = s.ID, s.RootID, append(slices.Clone(s.Path), logicalID)
	return child
}

// nesting is a nested stack and the resource that stands for it in its parent.
type nesting struct {
	*convergence
	resource *Resource
	child    *Stack
	// former is the child's deployment that has the answers to give again, or nil.
	former *deployment
}

// nest converges a nested stack as part of its parent's pass. Its sweep waits
// for its parent's, since other stacks of the tree may still use what it replaced.
func (c *convergence) nest(ctx context.Context, at *place, desired *desiredResource, in inputs) error {
	n, err := c.nestingAt(ctx, at, desired)
	if err != nil {
		return err
	}
	if !n.isDone(desired, in) {
		d, bound, err := n.prepare(ctx, desired)
		if err == nil {
			err = c.write(ctx, func(tx *store.Tx) error { return n.begin(tx, desired, in, d) })
			if err != nil && !isUsers(err) {
				return err
			}
		}
		if err != nil {
			return c.refuse(ctx, desired.Resource, c.redact(err))
		}
		outputs, outcome := c.converge(ctx, n.child, d, bound, in.Secrets)
		if outcome != nil && !isFailure(outcome) {
			return outcome
		}
		if err := c.write(ctx, func(tx *store.Tx) (err error) { outcome, err = n.end(tx, outputs, outcome); return err }); err != nil || outcome != nil {
			return graver(err, outcome)
		}
	}
	return c.adopt(ctx, at, n.resource, desired, in)
}

func (c *convergence) nestingAt(ctx context.Context, at *place, desired *desiredResource) (*nesting, error) {
	n := &nesting{convergence: c}
	if i := slices.IndexFunc(at.group, func(r *Resource) bool { return r.Type == Type && r.usable() }); i >= 0 {
		n.resource = at.group[i]
	} else {
		n.resource = c.newResource(desired.Resource)
	}
	if n.resource.PhysicalID == "" {
		n.child = c.stack.newChild(desired.LogicalID)
		return n, nil
	}
	return n, c.DB.View(ctx, func(tx *store.Tx) (err error) {
		if n.child, err = mustGet(tx, stacks, n.resource.PhysicalID); err != nil {
			return err
		}
		if !c.forward() {
			n.former, err = deployments.Get(tx, n.child.Stable)
		} else if n.child.Operation.ID == c.root.Operation.ID {
			n.former, err = deployments.Get(tx, n.child.Target)
		}
		return err
	})
}

// isDone reports whether the child converged before a restart or, in a rollback, was never changed.
func (n *nesting) isDone(desired *desiredResource, in inputs) bool {
	if n.forward() {
		return n.child.Operation.ID == n.root.Operation.ID && (n.child.Status == CreateComplete || n.child.Status == UpdateCleanup)
	}
	untouched := n.child.Stable != "" && n.child.Target == n.child.Stable
	return n.child.Status == UpdateRollbackCleanup ||
		untouched && string(n.resource.Applied.Properties) == string(in.Properties) && maps.Equal(n.resource.Applied.Tags, desired.tags)
}

func (n *nesting) prepare(ctx context.Context, desired *desiredResource) (*deployment, *template.Bound, error) {
	if len(n.child.Path) > template.MaxNesting {
		return nil, nil, errTooDeep
	}
	in, texts := template.Input{Parameters: parametersOf(desired.properties)}, n.nested
	if n.former != nil {
		in.Resolved, texts = n.former.resolvedFor(in.Parameters), map[string]string{n.former.File: n.former.Text}
	}
	d, err := n.nestedIn(ctx, n.stack, n.deployment, n.child, desired.properties, library{texts: texts})
	if err != nil {
		return nil, nil, err
	}
	bound, err := n.bind(ctx, n.child, d, in, n.lookupsFor(n.child, n.former != nil))
	if err != nil {
		return nil, nil, err
	}
	if err := n.nestedSize.add(n.root, len(d.Text), len(bound.Resources)); err != nil {
		return nil, nil, err
	}
	d.Notices = noticesOf(bound)
	return d, bound, checkCapabilities(n.neededBy(ctx, bound), d.Capabilities)
}

func (n *nesting) begin(tx *store.Tx, desired *desiredResource, in inputs, d *deployment) error {
	own, inParent := UpdateInProgress, UpdateInProgress
	switch {
	case n.resource.Incomplete:
		own, inParent = CreateInProgress, CreateInProgress
	case !n.forward():
		own = UpdateRollbackInProgress
	}
	if err := n.child.aim(tx, d); err != nil {
		return err
	}
	if n.child.Operation = n.root.Operation; own != CreateInProgress {
		n.child.UpdatedAt = time.Now()
	}
	r := n.resource
	r.Live = r.Live || liveIn(n.places[r.LogicalID].group) == nil
	r.PhysicalID, r.Identifier, r.Applied = n.child.ID, n.child.ID, in
	if r.Notices = nil; desired.plain["TimeoutInMinutes"] != nil {
		r.Notices = []string{"TimeoutInMinutes: has no effect here: only the outermost stack can have a timeout"}
	}
	r.declare(desired.declaration)
	if n.child.Status == own && r.Status == inParent { // it is carrying on after a restart
		return errors.Join(stacks.Put(tx, n.child), resources.Put(tx, r))
	}
	return errors.Join(r.setStatus(tx, n.stack, inParent, ""), n.child.setStatus(tx, own, ""))
}

// end stores how the child's convergence came out, and returns its failure if it had one.
func (n *nesting) end(tx *store.Tx, outputs []Output, outcome error) (failed, err error) {
	r, child := n.resource, n.child
	if outcome == nil {
		exceptRoot := ""
		if !n.forward() {
			exceptRoot = n.root.ID // what was imported on the way forward is still held
		}
		if outcome = child.publish(tx, outputs, exceptRoot); outcome != nil && !isUsers(outcome) {
			return nil, outcome
		}
	}
	if outcome != nil {
		reason := outcome.Error()
		return &failure{reason}, errors.Join(child.setStatus(tx, failedForm(child.Status), reason), n.blame(tx, reason),
			r.setStatus(tx, n.stack, failedForm(r.Status), fmt.Sprintf("Embedded stack %s failed: %s", child.Name, reason)))
	}
	r.Attributes, r.Hidden = map[string]json.RawMessage{"StackId": asJSON(child.ID)}, nil
	for _, o := range outputs {
		if r.Attributes[outputPrefix+o.Name] = asJSON(o.Value); o.Sensitive {
			r.Hidden = append(r.Hidden, outputPrefix+o.Name)
		}
	}
	own := map[Status]Status{CreateInProgress: CreateComplete, UpdateInProgress: UpdateCleanup, UpdateRollbackInProgress: UpdateRollbackCleanup}[child.Status]
	inParent := UpdateComplete
	if r.Incomplete {
		inParent, r.Incomplete = CreateComplete, false
	}
	return nil, errors.Join(child.setStatus(tx, own, ""), r.setStatus(tx, n.stack, inParent, ""))
}

const outputPrefix = "Outputs."

// dismantle deletes a nested stack.
func (p *pass) dismantle(ctx context.Context, s *Stack, r *Resource) error {
	var child *Stack
	outcome := p.write(ctx, func(tx *store.Tx) (err error) {
		if child, err = mustGet(tx, stacks, r.PhysicalID); err != nil || child.Status == DeleteInProgress {
			return err
		}
		child.Operation = p.root.Operation
		if err := child.publish(tx, nil, p.root.ID); err != nil {
			return err
		}
		return errors.Join(r.setStatus(tx, s, DeleteInProgress, ""), child.setStatus(tx, DeleteInProgress, ""))
	})
	if outcome == nil {
		outcome = p.sweep(ctx, child, everything)
	}
	if isInternal(outcome) && !isUsers(outcome) {
		return outcome
	}
	err := p.write(ctx, func(tx *store.Tx) (err error) {
		switch {
		case outcome == nil:
			child.DeletedAt = time.Now()
			return errors.Join(child.release(tx), child.setStatus(tx, DeleteComplete, ""), r.setStatus(tx, s, DeleteComplete, ""))
		case isUsers(outcome):
			outcome, err = p.fail(tx, s, r, DeleteFailed, outcome.Error(), "")
			return err
		}
		return errors.Join(child.setStatus(tx, DeleteFailed, outcome.Error()),
			r.setStatus(tx, s, DeleteFailed, fmt.Sprintf("Embedded stack %s failed: %v", child.Name, outcome)))
	})
	if err != nil {
		return err
	}
	return outcome
}

// detach makes a retained nested stack an outermost one.
func detach(tx *store.Tx, id string) error {
	top, err := mustGet(tx, stacks, id)
	if err != nil {
		return err
	}
	all, err := tree(tx, top, wholeTree)
	if err != nil {
		return err
	}
	depth := len(top.Path)
	top.ParentID = ""
	for _, s := range all {
		s.RootID, s.Path, s.Operation = top.ID, s.Path[depth:], Operation{}
		held, err := uses.List(tx, s.ID)
		for _, u := range held {
			u.RootID = top.ID
			err = errors.Join(err, uses.Put(tx, u))
		}
		if err = errors.Join(err, stacks.Put(tx, s)); err != nil {
			return err
		}
	}
	// One that was made by an operation which then failed is stable as it stands.
	if top.Status == CreateComplete || top.Status == UpdateCleanup {
		return commit(tx, top, CreateComplete)
	}
	return nil
}
