package template

import (
	"iter"
	"maps"
	"slices"
	"strings"
)

// expression is a compiled node. It returns a Value's data, and unknown once it has reported a problem.
type expression func(*evaluation) any

func constant(data any) expression {
	size := sizeOf(data)
	return func(e *evaluation) any {
		if !e.spend(size) {
			return unknown{}
		}
		return data
	}
}

func unknowable(*evaluation) any { return unknown{} }

// compiler checks all that does not depend on values, in every branch: the forms of functions, and the names that they use.
type compiler struct {
	*binder
	// early names a place that is evaluated before any resource exists, or is "".
	early string
	// inConditions and inRules allow the functions that belong to those sections.
	inConditions, inRules bool
}

// before returns the compiler for a place that cannot refer to resources.
func (c compiler) before(place string) compiler {
	if c.early == "" {
		c.early = place
	}
	return c
}

// compile takes nil as AWS::NoValue.
func (c compiler) compile(n *node) expression {
	switch {
	case n == nil:
		return constant(nil)
	case n.kind == opaque:
		return unknowable
	case n.kind == null:
		c.notice(n, `is empty, so it is left out; AWS refuses that, so remove it or write ""`)
		return constant(nil)
	case n.kind == scalar:
		return constant(n.data)
	case n.call() != nil:
		return c.compileCall(n.call())
	case c.inConditions && len(n.children) == 1 && n.get("Condition") != nil:
		name := n.children[0]
		if !c.isCondition(name) {
			return unknowable
		}
		return func(e *evaluation) any { return e.condition(name) }
	}
	for _, member := range n.members() {
		if member.key == transformFunction {
			c.refuseMacro(member)
			return unknowable
		} else if strings.HasPrefix(member.key, "Fn::") {
			c.problem(member, "a function must be the only key of its map; check the indentation")
			return unknowable
		}
	}
	children := c.compileAll(n.children)
	if n.kind == list {
		return func(e *evaluation) any { return e.all(children) }
	}
	return func(e *evaluation) any {
		members := make(map[string]any, len(children))
		for i, child := range children {
			e.spend(len(n.children[i].key))
			members[n.children[i].key] = child(e)
		}
		return members
	}
}

func (c compiler) compileAll(nodes []*node) []expression {
	compiled := make([]expression, len(nodes))
	for i, n := range nodes {
		compiled[i] = c.compile(n)
	}
	return compiled
}

func (c compiler) compileCall(call *node) expression {
	f, known := functions()[call.key]
	switch {
	case call.key == transformFunction:
		c.refuseMacro(call)
	case !known:
		c.problem(call, "%.100s is not a function%s", call.key, c.choices(call.key, slices.Values(functionNames()), ""))
	case f.rulesOnly && !c.inRules:
		c.problem(call, "%s works only in the Rules section; use Fn::Equals and Fn::Or", call.key)
	case call.kind == opaque:
	case call.kind == null, f.least > 0 && (call.kind != list || len(call.children) < f.least || len(call.children) > f.most):
		c.misuse(call)
	default:
		if f.extension {
			c.needsExtensions(call, call.key)
		}
		if f.compile != nil {
			return f.compile(c, call)
		}
		nodes := []*node{call}
		if f.least > 0 {
			nodes = call.children
		}
		arguments := c.compileAll(nodes)
		return func(e *evaluation) any { return f.apply(invocation{e, call, e.all(arguments)}) }
	}
	return unknowable
}

// misuse reports a function whose arguments have the wrong form.
func (c compiler) misuse(call *node) expression {
	c.problem(call, "%s takes %s", call.key, functions()[call.key].takes)
	return unknowable
}

func (b *binder) needsExtensions(at *node, what string) {
	if !slices.Contains(b.Template.Transforms, languageExtensions) {
		b.notice(at, "%s works here, but on AWS it needs Transform: %s", what, languageExtensions)
	}
}

// isCondition checks that a node is the name of a condition.
func (b *binder) isCondition(name *node) bool {
	if name.get("Condition") != nil {
		b.problem(name, "must be a condition's name; remove the !Condition before it")
		return false
	}
	if !b.is(name, scalar) {
		return false
	}
	if b.conditions[name.text] == nil && !b.incomplete {
		b.problem(name, "there is no condition %.255q%s", name.text, b.choices(name.text, keys(b.conditions), "declare it in Conditions"))
	}
	return b.conditions[name.text] != nil
}

func keys[V any](m map[string]V) iter.Seq[string] { return maps.Keys(m) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
