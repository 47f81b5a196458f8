package template

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
)

// Policy says what becomes of a resource that its stack no longer wants.
type Policy string

// The policies. Snapshot is taken as Retain, with a notice.
const (
	Delete               Policy = "Delete"
	Retain               Policy = "Retain"
	RetainExceptOnCreate Policy = "RetainExceptOnCreate"

	snapshot Policy = "Snapshot"
)

// Resource is one resource of a bound template.
type Resource struct {
	LogicalID, Type string
	Line            int
	// DependsOn has the resources that it names in DependsOn, or refers to in a
	// branch that is taken. All are in Bound.Resources.
	DependsOn                           []string
	DeletionPolicy, UpdateReplacePolicy Policy
	// Uncertain is set if its condition depends on a value that is not yet known.
	Uncertain bool

	at *node
	// omitted says that its condition is false.
	omitted bool
	// schema is nil if it is omitted, or its type is wrong or refused.
	schema               *schema.Schema
	properties, metadata expression
	uses                 []dependency
}

type dependency struct {
	at     *node
	target *Resource
	// undecided says that it is in a branch that may not be taken.
	undecided bool
}

func (b *binder) bindResources(section *node) {
	if section != nil && !b.incomplete && (section.kind == null || section.kind == object && len(section.children) == 0) {
		b.problem(section, "is empty; a template needs at least one resource")
	}
	entries := b.entries(section, maxResources)
	b.incomplete = b.incomplete || len(entries) < len(section.members())
	resources := make([]*Resource, len(entries))
	for i, entry := range entries {
		resources[i] = b.declare(entry)
	}
	for _, r := range resources {
		b.bindResource(r)
	}
	b.order(resources)
}

// declare reads what others need to know of a resource.
func (b *binder) declare(at *node) *Resource {
	b.checkName(at)
	if _, taken := b.parameters[at.key]; taken {
		b.problem(at, "a parameter has the same name; rename one")
	}
	b.fields(at, "Type", "Properties", "Condition", "DependsOn", "DeletionPolicy", "UpdateReplacePolicy", "Metadata", "CreationPolicy", "UpdatePolicy", "Version")
	condition := b.conditionOf(at)
	r := &Resource{LogicalID: at.key, Type: b.text(at.get("Type")), Line: at.line, Uncertain: condition == unknown{}, at: at, omitted: condition == false}
	b.declared[r.LogicalID] = r
	if name := at.get("Type"); name != nil && name.kind == scalar && !r.omitted {
		var err error
		if r.schema, err = b.input.Types.Schema(r.Type); err != nil && r.Uncertain {
			b.notice(name, "if its condition is true, this is a problem: %v", err)
		} else if err != nil {
			b.problem(name, "%v", err)
		}
	}
	return r
}

func (b *binder) bindResource(r *Resource) {
	c := compiler{binder: b}
	r.properties, r.metadata = constant(nil), constant(nil)
	if properties := r.at.get("Properties"); properties != nil && properties.kind != null {
		r.properties = c.compile(properties)
	}
	if metadata := r.at.get("Metadata"); metadata != nil && metadata.kind != null {
		r.metadata = c.compile(metadata)
	}
	b.readDependsOn(r)
	if r.omitted {
		return
	}
	e := b.evaluation(r.at)
	e.undecided = r.Uncertain
	r.DeletionPolicy = b.policy(e, r.at.get("DeletionPolicy"), Delete, Retain, RetainExceptOnCreate, snapshot)
	r.UpdateReplacePolicy = b.policy(e, r.at.get("UpdateReplacePolicy"), Delete, Retain, snapshot)
	properties := e.properties(r)
	e.metadata(r)
	r.uses = append(r.uses, e.uses...)
	b.checkSchema(r, Value{properties})
	if e.guessed {
		for _, guesses := range [][]bool{{true, true}, {true, false}, {false, true}, {false, false}} {
			e := b.evaluation(r.at)
			e.undecided, e.guesses = true, guesses
			b.checkSchema(r, Value{e.properties(r)})
		}
	}
	b.noteUnused(r.at)
}

func (b *binder) checkSchema(r *Resource, value Value) {
	properties, known := value.Plain(schema.Unknown{}).(map[string]any)
	if !known || r.schema == nil || len(b.problems) > maxProblems {
		return
	}
	checked := r.schema.Check(properties)
	for _, p := range checked.Problems {
		// A key beside Properties that is not allowed has been reported, and explains what is missing.
		if len(p.Path) > 0 || r.at.get("Properties") != nil || !slices.ContainsFunc(r.at.children, isStray) {
			b.problem(b.place(r, p.Path), "%s", b.redactAt(value, p))
		}
	}
	if len(checked.Problems) == 0 {
		b.checkPendingTexts(r.schema, r.at.get("Properties"), nil)
	}
	for _, p := range checked.Notices {
		if len(p.Path) == 0 {
			// What is said of a type is said once.
			if slices.ContainsFunc(b.notices, func(n Problem) bool { return n.Message == p.Message }) {
				continue
			}
		}
		b.notice(b.place(r, p.Path), "%s", b.redactAt(value, p))
	}
}

// checkPendingTexts finds the functions that will give text where the schema wants a list or an object.
func (b *binder) checkPendingTexts(s *schema.Schema, at *node, path schema.Path) {
	if at == nil {
		return
	}
	call := at.call()
	if call == nil {
		for _, child := range at.children {
			b.checkPendingTexts(s, child, append(slices.Clone(path), child.key))
		}
		return
	}
	givesText := slices.Contains([]string{"Fn::Sub", "Fn::Join", "Fn::Base64", "Fn::ImportValue"}, call.key) || call.key == "Ref" && b.declared[call.text] != nil
	if problem := s.CheckText(path); givesText && problem != "" && len(path) > 0 {
		b.problem(at, "%s", problem)
	}
}

func isStray(member *node) bool {
	return member.key != "Type" && member.key != "Condition" && member.key != "DependsOn" && member.key != "Metadata" && !strings.HasSuffix(member.key, "Policy")
}

// redactAt returns a schema's message, which may quote the property that it is about.
func (b *binder) redactAt(properties Value, p schema.Problem) string {
	if len(p.Path) > 0 && properties.Member(p.Path[0]).Sensitive() {
		return b.Redact(p.Message)
	}
	return p.Message
}

func (b *binder) noteUnused(at *node) {
	for _, unused := range []struct {
		at  *node
		why string
	}{
		{at.get("CreationPolicy"), "Muster waits for no signals, so the resource is complete once it is made"},
		{at.get("UpdatePolicy"), "none of Muster's resource types has an update policy"},
		{at.get("Version"), "it is not sent to a custom resource's function"},
		{at.get("Metadata").get("AWS::CloudFormation::Init"), "nodes have no cfn-init, so use user data or lifecycle actions"},
	} {
		if unused.at != nil {
			b.notice(unused.at, "has no effect here: %s", unused.why)
		}
	}
}

// policy returns the first of those that are allowed if none is given.
func (b *binder) policy(e *evaluation, at *node, allowed ...Policy) Policy {
	value := compiler{binder: b, early: "a policy"}.compile(at)(e)
	text, _ := scalarText(value)
	switch policy := Policy(text); {
	case value == nil || value == unknown{}:
	case policy == snapshot:
		b.notice(at, "Muster takes no snapshots, so the resource is retained instead")
		return Retain
	case slices.Contains(allowed, policy):
		return policy
	default:
		names := map[string]bool{}
		for _, name := range allowed {
			names[string(name)] = true
		}
		b.problem(at, "%s is not a policy that is allowed here%s", describe(value), b.choices(Value{value}.String(), keys(names), ""))
	}
	return allowed[0]
}

func (b *binder) readDependsOn(r *Resource) {
	at := r.at.get("DependsOn")
	if at == nil {
		return
	}
	names := []*node{at}
	if at.kind == list {
		names = at.children
	}
	for _, name := range names {
		if name.get("Ref") != nil {
			b.problem(name, "must be a resource's name, with no Ref")
			continue
		}
		switch target := b.declared[name.text]; {
		case !b.is(name, scalar), target == nil && b.incomplete:
		case target == nil:
			b.problem(name, "there is no resource %.255q%s", name.text, b.choices(name.text, keys(b.declared), "name one resource, or a list of them in [ ]"))
		case !target.omitted:
			r.uses = append(r.uses, dependency{name, target, r.Uncertain})
		case !r.omitted && !r.Uncertain:
			b.notice(name, "%s is not created, since its condition is false, so nothing waits for it", name.text)
		}
	}
}

// order fills in Resources and their DependsOn, and reports each cycle.
func (b *binder) order(resources []*Resource) {
	done := map[*Resource]bool{}
	// path leads from where the walk began to the present resource, and onPath has each one's place in it.
	var path []dependency
	onPath := map[*Resource]int{}
	var visit func(dependency)
	visit = func(d dependency) {
		r := d.target
		if start, cyclic := onPath[r]; cyclic {
			b.reportCycle(r, slices.Concat(path[start+1:], []dependency{d}))
			return
		}
		if done[r] || r.omitted {
			return
		}
		onPath[r], path = len(path), append(path, d)
		for _, use := range strongest(r.uses) {
			visit(use)
			if done[use.target] {
				r.DependsOn = append(r.DependsOn, use.target.LogicalID)
			}
		}
		delete(onPath, r)
		path, done[r], b.Resources = path[:len(path)-1], true, append(b.Resources, r)
	}
	for _, r := range resources {
		visit(dependency{target: r})
	}
}

// strongest keeps one use of each resource, and one that is certain if there is any.
func strongest(uses []dependency) (kept []dependency) {
	index := map[*Resource]int{}
	for _, use := range uses {
		if i, seen := index[use.target]; !seen {
			index[use.target], kept = len(kept), append(kept, use)
		} else if kept[i].undecided {
			kept[i] = use
		}
	}
	return kept
}

func (b *binder) reportCycle(start *Resource, cycle []dependency) {
	if len(b.problems) > maxProblems || slices.ContainsFunc(cycle, func(d dependency) bool { return d.undecided }) {
		return
	}
	names := []string{start.LogicalID}
	for _, d := range cycle {
		names = append(names, d.target.LogicalID)
	}
	b.problem(cycle[len(cycle)-1].at, "resources depend on each other in a cycle: %.600s; remove one of these references", strings.Join(names, " -> "))
}
