package stack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// planner checks a tree of templates, and foresees what they would change. It changes nothing.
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

// forecast is the planning of one stack.
type forecast struct {
	*planner
	stack      *Stack
	deployment *deployment
	bound      *template.Bound
	groups     map[string][]*Resource
	prospects  map[string]prospect
}

// prospect is what can be known of a resource before the change. The zero value knows nothing.
type prospect struct {
	// kept is the resource, if it is sure to stay.
	kept    *Resource
	schema  *resource.Schema
	updated bool
	// outputs is a nested stack's, or nil if they are not known.
	outputs map[string]template.Value
}

// plan also returns the stack's outputs. A stack that is still to be made may have no id.
func (p *planner) plan(ctx context.Context, s *Stack, d *deployment, in template.Input) (*Plan, map[string]template.Value, error) {
	f := &forecast{planner: p, stack: s, deployment: d, prospects: map[string]prospect{}}
	held, target, err := f.load(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := f.admit(ctx, in); err != nil {
		return nil, nil, err
	}
	plan := &Plan{StackID: s.ID, StackName: s.Name, Notices: noticesOf(f.bound)}
	for _, r := range f.bound.Resources {
		change, err := f.foresee(ctx, r)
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
		if f.bound.Resource(r.LogicalID) == nil && f.groups[r.LogicalID][0] == r {
			change, err := p.removal(ctx, r)
			if plan.Changes = append(plan.Changes, change); err != nil {
				return nil, nil, err
			}
		}
	}
	hasLeftovers := slices.ContainsFunc(held, func(r *Resource) bool { return !r.Live })
	plan.Differs = len(plan.Changes) > 0 || hasLeftovers || s.Status.Failed() || target == nil || !d.sameAs(target)
	outputs, err := f.outputs(ctx)
	return plan, outputs, err
}

func (f *forecast) load(ctx context.Context) (held []*Resource, target *deployment, err error) {
	err = f.DB.View(ctx, func(tx *store.Tx) error {
		if held, err = resources.List(tx, f.stack.ID); err == nil {
			target, err = deployments.Get(tx, f.stack.Target)
		}
		return err
	})
	f.groups = byLogicalID(held)
	return held, target, err
}

// admit binds the template, if the tree has room for it.
func (f *forecast) admit(ctx context.Context, in template.Input) (err error) {
	if err := f.size.add(f.root, len(f.deployment.Text), 0); err != nil {
		return err
	}
	if f.bound, err = f.bind(ctx, f.stack, f.deployment, in, f.environment()); err != nil {
		return err
	}
	if err := f.size.add(f.root, 0, len(f.bound.Resources)); err != nil {
		return err
	}
	f.imports = append(f.imports, f.bound.Imports...)
	for _, notice := range noticesOf(f.bound) {
		if !slices.Contains(f.notices, notice) {
			f.notices = append(f.notices, notice)
		}
	}
	return checkCapabilities(f.neededBy(ctx, f.bound), f.deployment.Capabilities)
}

func (f *forecast) problem(r *template.Resource, property, format string, args ...any) error {
	return template.Problems{f.bound.Locate(r, property, fmt.Sprintf(format, args...))}
}

// foresee returns nil for a resource that stays as it is.
func (f *forecast) foresee(ctx context.Context, r *template.Resource) (*Change, error) {
	if live := liveIn(f.groups[r.LogicalID]); live != nil && live.Type != r.Type && !live.Incomplete {
		return nil, f.problem(r, "", "its type cannot change from %s; give the new resource another logical id", live.Type)
	}
	w, err := f.evaluate(ctx, f.deployment, f.bound, r, f.environment())
	if err != nil {
		return nil, err
	}
	var problems template.Problems
	for _, problem := range w.schema.Check(w.plain).Problems {
		problems = append(problems, f.bound.Locate(r, problem.Path.String(), problem.Message))
	}
	if problems != nil {
		return nil, problems
	}
	best, err := w.bestFit(f.groups[r.LogicalID])
	if err != nil {
		return nil, err
	}
	if clash := w.nameClash(best); clash != "" {
		return nil, f.problem(r, w.schema.NameProperty(), "%s", clash)
	}
	change, outlook := w.change(best), prospect{schema: w.schema, updated: best.Resource == nil || !best.exact()}
	if mayChangeID := outlook.updated && isCustom(w.schema); best.replacement == resource.InPlace && !mayChangeID {
		outlook.kept = best.Resource
	}
	if r.Type == Type {
		change.Nested, outlook.outputs, err = f.foreseeNested(ctx, w, best.Resource)
		outlook.updated = outlook.updated || change.Nested == nil || change.Nested.Differs
	}
	f.prospects[r.LogicalID] = outlook
	if !outlook.updated && best.Live && len(change.Attributes) == 0 {
		return nil, err
	}
	f.unsureOfLookups = f.unsureOfLookups || mayWriteLookups(w)
	return &change, err
}

// mayWriteLookups reports whether a change to a resource may set what a dynamic reference reads.
func mayWriteLookups(w *wish) bool {
	return isCustom(w.schema) || slices.Contains([]string{"AWS::SSM::Parameter", "AWS::SecretsManager::Secret", "AWS::EC2::KeyPair"}, w.Type)
}

func (f *forecast) foreseeNested(ctx context.Context, w *wish, r *Resource) (plan *Plan, outputs map[string]template.Value, err error) {
	if !w.properties.Member("TemplateURL").Known() || !w.properties.Member("Parameters").Known() && parametersOf(w.properties) == nil {
		f.unsureOfExports, f.unsureOfLookups = true, true
		return nil, nil, nil
	}
	child := f.stack.newChild(w.LogicalID)
	if child.ID, child.Name = "", ""; r != nil && r.PhysicalID != "" {
		if child, err = store.Read(ctx, f.DB, func(tx *store.Tx) (*Stack, error) { return mustGet(tx, stacks, r.PhysicalID) }); err != nil {
			return nil, nil, err
		}
	}
	if len(child.Path) > template.MaxNesting {
		return nil, nil, f.problem(w.Resource, "TemplateURL", "%v", errTooDeep)
	}
	d, err := f.nestedIn(ctx, f.stack, f.deployment, child, w.properties, f.library)
	if _, isProblem := errors.AsType[template.Problems](err); err != nil && !isProblem {
		err = f.problem(w.Resource, "TemplateURL", "%v", err)
	}
	if err != nil {
		return nil, nil, err
	}
	f.library.texts[d.File], f.used[d.File] = d.Text, d.Text
	return f.plan(ctx, child, d, template.Input{Parameters: parametersOf(w.properties)})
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

func (f *forecast) outputs(ctx context.Context) (map[string]template.Value, error) {
	outputs, err := f.bound.Outputs(ctx, f.environment())
	if err != nil {
		return nil, err
	}
	values, offers := map[string]template.Value{}, map[string]exportOffer{}
	for _, o := range outputs {
		if values[o.Name] = o.Value; o.ExportName != "" {
			f.exports[o.ExportName], offers[o.ExportName] = o.Value, exportOffer{textOf(o.Value), !o.Value.Known()}
		}
	}
	// An export's name may be made of a parameter, or of a stack's name, that is not yet known.
	isVague := f.stack.Name == "" || slices.ContainsFunc(f.bound.Parameters, func(p template.BoundParameter) bool { return !p.Value.Known() })
	if f.unsureOfExports = f.unsureOfExports || isVague; isVague && f.stack.Name != "" {
		return values, nil
	}
	return values, f.DB.View(ctx, func(tx *store.Tx) error {
		_, err := checkExports(tx, f.stack, offers, "")
		return err
	})
}
