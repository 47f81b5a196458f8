package stack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// planner checks a tree of templates, and works out what they would change. It changes nothing.
type planner struct {
	size treeSize
	*Engine
	root    *Stack
	library library
	// used has the nested templates that the tree names.
	used map[string]string
	// exports has what the stacks planned so far would export, and imports what they would import.
	exports map[string]template.Value
	imports []string
	// withdrawn has the exports of the nested stacks that would be deleted.
	withdrawn []string
	// unsure says that some export's name, or some parameter or secret, may come from a change planned so far.
	unsureOfExports, unsureOfLookups bool

	problems template.Problems
	notices  []string
}

// planTree returns template.Problems for what is wrong in the templates.
func (e *Engine) planTree(ctx context.Context, s *Stack, d *deployment, in template.Input, from library) (*Plan, error) {
	p := &planner{Engine: e, root: s, library: from, used: map[string]string{}, exports: map[string]template.Value{}}
	plan, _, err := p.plan(ctx, s, d, in)
	if err = p.note(err); err != nil {
		return nil, err
	}
	if len(p.problems) > 0 {
		return nil, p.problems
	}
	for _, name := range p.withdrawn {
		if slices.Contains(p.imports, name) {
			return nil, fault.Conflict(fault.Resource{Type: FaultExport, ID: name}, "Export %s cannot be deleted as it is in use by another part of %s", name, s.Name)
		}
	}
	d.Nested, d.Notices, plan.Notices = p.used, slices.Concat(d.Notices, plan.Notices), slices.Concat(d.Notices, p.notices)
	return plan, nil
}

// note keeps problems for later, so that one reply has them all, and returns any other error.
func (p *planner) note(err error) error {
	const most = 100
	problems, ok := errors.AsType[template.Problems](err)
	if !ok {
		return err
	}
	for _, problem := range problems {
		if len(p.problems) < most && !slices.Contains(p.problems, problem) {
			p.problems = append(p.problems, problem)
		}
	}
	return nil
}

// stackPlanner is the state of the planning of one stack.
type stackPlanner struct {
	*planner
	stack      *Stack
	deployment *deployment
	bound      *template.Bound
	groups     map[string][]*Resource
	planned    map[string]plannedResource
}

// plannedResource is what can be known of a resource before the change. The zero value knows nothing.
type plannedResource struct {
	// kept is the resource, if it is sure to stay.
	kept    *Resource
	schema  *schema.Schema
	updated bool
	// outputs is a nested stack's, or nil if they are not known.
	outputs map[string]template.Value
}

// plan also returns the stack's outputs. A stack that is still to be made may have no id.
func (p *planner) plan(ctx context.Context, s *Stack, d *deployment, in template.Input) (*Plan, map[string]template.Value, error) {
	sp := &stackPlanner{planner: p, stack: s, deployment: d, planned: map[string]plannedResource{}}
	held, target, err := sp.load(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := sp.admit(ctx, in); err != nil {
		return nil, nil, err
	}
	plan := &Plan{StackID: s.ID, StackName: s.Name, Notices: noticesOf(sp.bound)}
	for _, r := range sp.bound.Resources {
		change, err := sp.planResource(ctx, r)
		if change != nil {
			plan.Changes = append(plan.Changes, *change)
		}
		if _, isProblem := errors.AsType[template.Problems](err); isProblem && r.Uncertain {
			continue // it may never be made
		}
		if err = p.note(err); err != nil {
			return nil, nil, err
		}
	}
	for _, r := range slices.Backward(held) {
		if sp.bound.Resource(r.LogicalID) == nil && sp.groups[r.LogicalID][0] == r {
			change, err := p.removal(ctx, r)
			if err != nil {
				return nil, nil, err
			}
			plan.Changes = append(plan.Changes, change)
		}
	}
	hasLeftovers := slices.ContainsFunc(held, func(r *Resource) bool { return !r.Live })
	plan.Differs = len(plan.Changes) > 0 || hasLeftovers || s.Status.Failed() || target == nil || !d.sameAs(target)
	outputs, err := sp.outputs(ctx)
	return plan, outputs, err
}

func (sp *stackPlanner) load(ctx context.Context) (held []*Resource, target *deployment, err error) {
	err = sp.DB.View(ctx, func(tx *store.Tx) error {
		if held, err = resources.List(tx, sp.stack.ID); err == nil {
			target, err = deployments.Get(tx, sp.stack.Target)
		}
		return err
	})
	sp.groups = byLogicalID(held)
	return held, target, err
}

// admit binds the template, if the tree has room for it.
func (sp *stackPlanner) admit(ctx context.Context, in template.Input) (err error) {
	if err := sp.size.add(sp.root, len(sp.deployment.Text), 0); err != nil {
		return err
	}
	if sp.bound, err = sp.bind(ctx, sp.stack, sp.deployment, in, sp.environment()); err != nil {
		return err
	}
	if err := sp.size.add(sp.root, 0, len(sp.bound.Resources)); err != nil {
		return err
	}
	sp.imports = append(sp.imports, sp.bound.Imports...)
	for _, notice := range noticesOf(sp.bound) {
		if !slices.Contains(sp.notices, notice) {
			sp.notices = append(sp.notices, notice)
		}
	}
	return checkCapabilities(sp.neededBy(ctx, sp.bound), sp.deployment.Capabilities)
}

func (sp *stackPlanner) problem(r *template.Resource, property, format string, args ...any) error {
	return template.Problems{sp.bound.Locate(r, property, fmt.Sprintf(format, args...))}
}

// planResource returns nil for a resource that stays as it is.
func (sp *stackPlanner) planResource(ctx context.Context, r *template.Resource) (*Change, error) {
	if live := liveIn(sp.groups[r.LogicalID]); live != nil && live.Type != r.Type && !live.Incomplete {
		return nil, sp.problem(r, "", "its type cannot change from %s; give the new resource another logical id", live.Type)
	}
	desired, err := sp.evaluate(ctx, sp.deployment, sp.bound, r, sp.environment())
	if err != nil {
		return nil, err
	}
	var problems template.Problems
	for _, problem := range desired.schema.Check(desired.plain).Problems {
		problems = append(problems, sp.bound.Locate(r, problem.Path.String(), problem.Message))
	}
	if problems != nil {
		return nil, problems
	}
	best, err := desired.smallestDiff(sp.groups[r.LogicalID])
	if err != nil {
		return nil, err
	}
	if clash := desired.nameClash(best); clash != "" {
		return nil, sp.problem(r, desired.schema.NameProperty(), "%s", clash)
	}
	change, planned := desired.change(best), plannedResource{schema: desired.schema, updated: best.Resource == nil || !best.isEmpty()}
	if mayChangeID := planned.updated && isCustom(desired.schema); best.replacement == schema.InPlace && !mayChangeID {
		planned.kept = best.Resource
	}
	if r.Type == Type {
		change.Nested, planned.outputs, err = sp.planNested(ctx, desired, best.Resource)
		planned.updated = planned.updated || change.Nested == nil || change.Nested.Differs
	}
	sp.planned[r.LogicalID] = planned
	if !planned.updated && best.Live && len(change.Attributes) == 0 {
		return nil, err
	}
	sp.unsureOfLookups = sp.unsureOfLookups || mayWriteLookups(desired)
	return &change, err
}

// mayWriteLookups reports whether a change to a resource may set what a dynamic reference reads.
func mayWriteLookups(desired *desiredResource) bool {
	writers := []string{"AWS::SSM::Parameter", "AWS::SecretsManager::Secret", "AWS::EC2::KeyPair"}
	return isCustom(desired.schema) || slices.Contains(writers, desired.Type)
}

// planNested returns no plan if the nested stack's template or parameters are not yet known.
func (sp *stackPlanner) planNested(
	ctx context.Context, desired *desiredResource, r *Resource,
) (plan *Plan, outputs map[string]template.Value, err error) {
	parametersUnknown := !desired.properties.Member("Parameters").Known() && parametersOf(desired.properties) == nil
	if !desired.properties.Member("TemplateURL").Known() || parametersUnknown {
		sp.unsureOfExports, sp.unsureOfLookups = true, true
		return nil, nil, nil
	}
	child := sp.stack.newChild(desired.LogicalID)
	child.ID, child.Name = "", ""
	if r != nil && r.PhysicalID != "" {
		if child, err = store.Read(ctx, sp.DB, func(tx *store.Tx) (*Stack, error) { return mustGet(tx, stacks, r.PhysicalID) }); err != nil {
			return nil, nil, err
		}
	}
	if len(child.Path) > template.MaxNesting {
		return nil, nil, sp.problem(desired.Resource, "TemplateURL", "%v", errTooDeep)
	}
	d, err := sp.nestedIn(ctx, sp.stack, sp.deployment, child, desired.properties, sp.library)
	if _, isProblem := errors.AsType[template.Problems](err); err != nil && !isProblem {
		err = sp.problem(desired.Resource, "TemplateURL", "%v", err)
	}
	if err != nil {
		return nil, nil, err
	}
	sp.library.texts[d.File], sp.used[d.File] = d.Text, d.Text
	return sp.plan(ctx, child, d, template.Input{Parameters: parametersOf(desired.properties)})
}

func (p *planner) removal(ctx context.Context, r *Resource) (Change, error) {
	change := removalOf(r)
	if r.Type != Type || r.PhysicalID == "" || change.Retains {
		return change, nil
	}
	var held []*Resource
	err := p.DB.View(ctx, func(tx *store.Tx) error {
		child, err := mustGet(tx, stacks, r.PhysicalID)
		if err != nil {
			return err
		}
		change.Nested = &Plan{StackID: child.ID, StackName: child.Name, Differs: true}
		p.withdrawn = slices.AppendSeq(p.withdrawn, maps.Keys(offersOf(child.Outputs)))
		if _, err := checkExports(tx, child, nil, p.root.ID); err != nil {
			return err
		}
		held, err = resources.List(tx, child.ID)
		return err
	})
	for _, inner := range slices.Backward(held) {
		if err == nil {
			var removed Change
			removed, err = p.removal(ctx, inner)
			change.Nested.Changes = append(change.Nested.Changes, removed)
		}
	}
	return change, err
}

func (sp *stackPlanner) outputs(ctx context.Context) (map[string]template.Value, error) {
	outputs, err := sp.bound.Outputs(ctx, sp.environment())
	if err != nil {
		return nil, err
	}
	values, offers := map[string]template.Value{}, map[string]exportOffer{}
	for _, o := range outputs {
		values[o.Name] = o.Value
		if o.ExportName != "" {
			sp.exports[o.ExportName], offers[o.ExportName] = o.Value, exportOffer{textOf(o.Value), !o.Value.Known()}
		}
	}
	// An export's name may be made of a parameter, or of a stack's name, that is not yet known.
	isUnknown := func(p template.BoundParameter) bool { return !p.Value.Known() }
	isVague := sp.stack.Name == "" || slices.ContainsFunc(sp.bound.Parameters, isUnknown)
	sp.unsureOfExports = sp.unsureOfExports || isVague
	if isVague && sp.stack.Name != "" {
		return values, nil
	}
	return values, sp.DB.View(ctx, func(tx *store.Tx) error {
		_, err := checkExports(tx, sp.stack, offers, "")
		return err
	})
}
