package stack

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// convergence brings one stack's resources to a deployment. It deletes only what failed to be created.
type convergence struct {
	*pass
	stack      *Stack
	deployment *deployment
	bound      *template.Bound
	// secrets are the NoEcho values of the stack and of those around it.
	secrets secrets
	// places has one for each of the template's resources. Only the visit to a
	// place changes it, and those that read it start after that visit has ended.
	places map[string]*place
}

// place is the resources of one logical id, with the live one first.
type place struct{ group []*Resource }

// converge returns the stack's outputs, which it leaves to the caller to publish.
func (p *pass) converge(ctx context.Context, s *Stack, d *deployment, bound *template.Bound, outer secrets) ([]Output, error) {
	all, err := store.Read(ctx, p.DB, func(tx *store.Tx) ([]*Resource, error) { return resources.List(tx, s.ID) })
	if err != nil {
		return nil, err
	}
	c := &convergence{pass: p, stack: s, deployment: d, bound: bound, secrets: outer.with(d.secrets()...), places: map[string]*place{}}
	groups, waitsFor := byLogicalID(all), map[string][]string{}
	var order []string
	for _, r := range bound.Resources {
		order, waitsFor[r.LogicalID], c.places[r.LogicalID] = append(order, r.LogicalID), r.DependsOn, &place{groups[r.LogicalID]}
	}
	if err := walk(order, waitsFor, func(id string) error { return c.visit(ctx, bound.Resource(id)) }); err != nil {
		return nil, err
	}
	if p.halted() {
		return nil, errHalted
	}
	if err := c.retireUnwanted(ctx, all); err != nil {
		return nil, err
	}
	return c.outputs(ctx)
}

func (c *convergence) retireUnwanted(ctx context.Context, all []*Resource) error {
	unwanted := slices.DeleteFunc(all, func(r *Resource) bool { return c.places[r.LogicalID] != nil || !r.Live })
	if len(unwanted) == 0 {
		return nil
	}
	return c.write(ctx, func(tx *store.Tx) error {
		for _, r := range unwanted {
			r.Live = false
			if err := resources.Put(tx, r); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *convergence) outputs(ctx context.Context) (outputs []Output, err error) {
	evaluated, err := c.bound.Outputs(ctx, c.environment(nil))
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, &failure{c.redact(err)}
	}
	for _, o := range evaluated {
		outputs = append(outputs, Output{Name: o.Name, Description: o.Description, ExportName: o.ExportName, Text: textOf(o.Value)})
	}
	return outputs, nil
}

func (c *convergence) redact(err error) string {
	return bounded(c.secrets.redact(c.bound.Redact(err.Error())))
}

// environment answers references with the resources that have converged.
type environment struct {
	*lookups
	places map[string]*place
}

func (c *convergence) environment(pinned map[string]string) environment {
	l := c.lookupsFor(c.stack, alreadyChecked)
	l.pinned = pinned
	return environment{l, c.places}
}

func (e environment) live(logicalID string) (*Resource, error) {
	if at := e.places[logicalID]; at != nil && liveIn(at.group) != nil {
		return liveIn(at.group), nil
	}
	return nil, fmt.Errorf("%s is not in the stack", logicalID)
}

func (e environment) Ref(_ context.Context, logicalID string) (template.Value, error) {
	r, err := e.live(logicalID)
	if err != nil {
		return template.Value{}, err
	}
	return r.ref(), nil
}

func (e environment) Attribute(_ context.Context, logicalID, name string) (template.Value, error) {
	r, err := e.live(logicalID)
	if err != nil {
		return template.Value{}, err
	}
	return r.attribute(name)
}

// visit leaves a logical id with a live resource that is as the template asks.
func (c *convergence) visit(ctx context.Context, declared *template.Resource) error {
	if c.halted() {
		return errHalted
	}
	at := c.places[declared.LogicalID]
	var pinned map[string]string
	if live := liveIn(at.group); live != nil && !c.forward() {
		if slices.Contains(c.root.Operation.Skip, live.ID) {
			return c.write(ctx, func(tx *store.Tx) error {
				return live.setStatus(tx, c.stack, UpdateComplete, "Skipped in the rollback, as asked")
			})
		}
		pinned = live.StableLookups
	}
	env := c.environment(pinned)
	desired, err := c.evaluate(ctx, c.deployment, c.bound, declared, env)
	if err != nil {
		return c.refuse(ctx, declared, c.redact(err))
	}
	if err := c.rememberSensitive(ctx, c.bound); err != nil {
		return err
	}
	desired.declaration.Lookups = env.found
	known := c.secrets.with(env.secrets...)
	for _, id := range declared.DependsOn {
		need := liveIn(c.places[id].group)
		desired.declaration.Needs = append(desired.declaration.Needs, need.ID)
		if isCustom(desired.schema) {
			known = known.with(need.Applied.Secrets...) // its function may print those in its code
		}
	}
	if declared.Type == Type {
		return c.nest(ctx, at, desired, desired.inputs(known))
	}
	return c.provide(ctx, at, desired, desired.inputs(known))
}

func isCustom(s *schema.Schema) bool { return s.OpenAttributes && s.Name != Type }

func (c *convergence) provide(ctx context.Context, at *place, desired *desiredResource, in inputs) error {
	best, err := desired.smallestDiff(at.group)
	r := best.Resource
	switch {
	case err != nil:
	case r == nil || best.replacement != schema.InPlace:
		if clash := desired.nameClash(best); clash != "" {
			return c.refuse(ctx, desired.Resource, clash)
		}
		r, err = c.create(ctx, at, desired, in, r != nil)
	case !best.isEmpty():
		r.declare(desired.declaration)
		r, err = c.take(ctx, c.stack, r, &step{Action: stepUpdate, Inputs: in}, "", c.bound)
	}
	if err != nil {
		return err
	}
	return c.adopt(ctx, at, r, desired, in)
}

func (c *convergence) newResource(declared *template.Resource) *Resource {
	return &Resource{ID: ids.Hex(24), StackID: c.stack.ID, LogicalID: declared.LogicalID, Type: declared.Type, Incomplete: true}
}

func (c *convergence) create(ctx context.Context, at *place, desired *desiredResource, in inputs, replaces bool) (*Resource, error) {
	// What an earlier attempt left may have the name that this one needs.
	for _, left := range slices.Clone(at.group) {
		if left.Incomplete {
			if err := c.discard(ctx, c.stack, left, nil); err != nil {
				return nil, err
			}
			at.group = slices.DeleteFunc(at.group, func(r *Resource) bool { return r == left })
		}
	}
	r, reason := c.newResource(desired.Resource), ""
	r.Live, r.Declaration, r.Applied = liveIn(at.group) == nil, desired.declaration, in
	if replaces {
		reason = "Requested update requires the creation of a new physical resource; hence creating one."
	}
	return c.take(ctx, c.stack, r, &step{Action: stepCreate, Replaces: replaces, Inputs: in}, reason, c.bound)
}

// adopt makes a resource that is as desired the live one of its place.
func (c *convergence) adopt(ctx context.Context, at *place, r *Resource, desired *desiredResource, in inputs) error {
	former := liveIn(at.group)
	at.group = slices.Insert(slices.DeleteFunc(at.group, func(other *Resource) bool { return other == r }), 0, r)
	announce := r.Status.Failed() || len(r.differences(desired.declaration)) > 0
	sameMasking := bytes.Equal(r.Applied.Masked, in.Masked) && slices.Equal(r.Applied.Secrets, in.Secrets)
	if !announce && r.Live && r.equal(desired.declaration) && sameMasking {
		return nil
	}
	return c.write(ctx, func(tx *store.Tx) error {
		if former != nil && former != r {
			former.Live = false
			if err := resources.Put(tx, former); err != nil {
				return err
			}
		}
		r.Live, r.Applied = true, in
		r.declare(desired.declaration)
		if announce {
			return r.setStatus(tx, c.stack, UpdateComplete, "")
		}
		return resources.Put(tx, r)
	})
}

// refuse fails a resource whose handler was not called.
func (c *convergence) refuse(ctx context.Context, declared *template.Resource, reason string) error {
	r := liveIn(c.places[declared.LogicalID].group)
	if r == nil {
		r = c.newResource(declared)
	}
	status := UpdateFailed
	if r.Incomplete {
		status = CreateFailed
	}
	var failed error
	err := c.write(ctx, func(tx *store.Tx) (err error) {
		failed, err = c.fail(tx, c.stack, r, status, reason, "")
		return err
	})
	return graver(err, failed)
}

// fail stores a resource's failure, and returns it as the stack will report it.
func (p *pass) fail(tx *store.Tx, s *Stack, r *Resource, status Status, reason, line string) (failed, err error) {
	verb := map[Status]string{CreateFailed: "created", UpdateFailed: "updated", DeleteFailed: "deleted"}[status]
	failed = &failure{fmt.Sprintf("%s%s (%s) could not be %s: %s", line, s.pathTo(r.LogicalID), r.Type, verb, reason)}
	if err := r.setStatus(tx, s, status, reason); err != nil {
		return nil, err
	}
	return failed, p.blame(tx, failed.Error())
}
