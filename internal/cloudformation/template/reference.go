package template

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/partition"
)

const noValue = "AWS::NoValue"

func pseudoParameters(in Input) map[string]any {
	ifGiven := func(given, value string) any {
		if given == "" {
			return unknown{}
		}
		return value
	}
	suffix := "amazonaws.com"
	if partition.Of(in.Region) == "aws-cn" {
		suffix += ".cn"
	}
	topics := make([]any, len(in.NotificationARNs))
	for i, arn := range in.NotificationARNs {
		topics[i] = arn
	}
	return map[string]any{
		"AWS::AccountId": ifGiven(in.AccountID, in.AccountID), "AWS::NotificationARNs": topics, noValue: nil,
		"AWS::Region": ifGiven(in.Region, in.Region), "AWS::Partition": ifGiven(in.Region, partition.Of(in.Region)),
		"AWS::URLSuffix": ifGiven(in.Region, suffix),
		"AWS::StackName": ifGiven(in.StackName, in.StackName), "AWS::StackId": ifGiven(in.StackID, in.StackID),
	}
}

// reference is a Ref or, with an attribute, a Fn::GetAtt.
type reference struct {
	at              *node
	name, attribute string
	// inSub says that it is written ${name}, which a script's own variable may be too.
	inSub bool
}

// computedName compiles a name that a function makes, as AWS::LanguageExtensions allows.
func (c compiler) computedName(n *node) (name string, ok bool) {
	if n.call() == nil {
		return c.text(n), n.kind == scalar
	}
	c.needsExtensions(n, "a name that a function makes")
	value := c.before("a name").compile(n)(c.evaluation(n))
	if _, sensitive := value.(secret); sensitive {
		c.problem(n, "a name cannot be made from a NoEcho parameter, since names are shown; use another parameter")
		return "", false
	}
	if name, ok = scalarText(value); !ok && value != (unknown{}) {
		c.problem(n, "a name must be text, not %s", describe(value))
	}
	return name, ok
}

func compileRef(c compiler, call *node) expression {
	if name, ok := c.computedName(call); ok {
		return c.compileReference(reference{at: call, name: name})
	}
	return unknowable
}

func compileGetAtt(c compiler, call *node) expression {
	nodes := []*node{call}
	if call.kind == list {
		nodes = call.children
	}
	var parts []string
	for _, n := range nodes {
		// An attribute's name may be a Ref on AWS, with no transform.
		if ref := n.get("Ref"); ref != nil && len(parts) > 0 {
			if text, ok := c.parameters[ref.text].(string); ok {
				parts = append(parts, text)
				continue
			} else if c.parameters[ref.text] == (unknown{}) {
				return unknowable
			}
		}
		part, ok := c.computedName(n)
		if !ok {
			return unknowable
		}
		parts = append(parts, part)
	}
	name, attribute, _ := strings.Cut(strings.Join(parts, "."), ".")
	if attribute == "" {
		return c.misuse(call)
	}
	return c.compileReference(reference{at: call, name: name, attribute: attribute})
}

func (c compiler) compileReference(ref reference) expression {
	value, isParameter := c.parameters[ref.name]
	if !isParameter {
		value, isParameter = c.pseudo[ref.name]
	}
	target := c.declared[ref.name]
	switch {
	case isParameter && ref.attribute == "":
		return func(e *evaluation) any { return e.paid(value) }
	case isParameter:
		c.problem(ref.at, "%s is a parameter, which has no attributes; use Ref", ref.name)
	case c.early != "" && (target != nil || c.Template.root.get("Resources").get(ref.name) != nil):
		c.problem(ref.at, "%s cannot depend on the resource %s, which does not exist yet; use a parameter", c.early, ref.name)
	case target != nil:
		return func(e *evaluation) any { return e.refer(ref, target) }
	case !c.incomplete && len(c.problems) <= maxProblems:
		c.reportUnknownName(ref)
	}
	return unknowable
}

func (c compiler) reportUnknownName(ref reference) {
	what, known, advice := "resource", sortedKeys(c.declared), "declare it"
	if ref.attribute == "" {
		what, known = "parameter or resource", slices.Concat(known, sortedKeys(c.parameters), sortedKeys(c.pseudo))
	}
	if first, _, dotted := strings.Cut(ref.name, "."); dotted && c.declared[first] != nil {
		advice = "use Fn::GetAtt for an attribute"
	} else if c.conditions[ref.name] != nil {
		advice = "it is a condition, so use Fn::If or Condition"
	}
	hint := c.choices(ref.name, slices.Values(known), advice)
	if ref.inSub {
		hint += "; if it is the script's own variable, start it with ${!"
	}
	c.problem(ref.at, "there is no %s %.255q%s", what, ref.name, hint)
}

// refer returns a resource's Ref or attribute.
func (e *evaluation) refer(ref reference, target *Resource) any {
	switch {
	case target.omitted:
		return e.fail(ref.at, "%s is not created, since its condition %s is false; choose with Fn::If, or use the same condition here", ref.name, target.at.get("Condition").text)
	case e.binder != nil:
		e.uses = append(e.uses, dependency{ref.at, target, e.undecided})
		if ref.attribute != "" && target.schema != nil && len(e.problems) <= maxProblems {
			if _, err := target.schema.Attribute(ref.attribute); err != nil {
				e.problem(ref.at, "%v", err)
			}
		}
		return unknown{}
	case ref.attribute == "":
		value, err := e.env.Ref(e.ctx, ref.name)
		return e.answer(ref.at, value, err)
	}
	value, err := e.env.Attribute(e.ctx, ref.name, ref.attribute)
	return e.answer(ref.at, value, err)
}

func compileSub(c compiler, call *node) expression {
	source, variables := call, (*node)(nil)
	if call.kind == list && len(call.children) > 0 && len(call.children) <= 2 {
		if source = call.children[0]; len(call.children) == 2 {
			variables = call.children[1]
		}
	}
	if source.kind != scalar || variables != nil && (variables.kind != object || variables.call() != nil) {
		return c.misuse(call)
	}
	values, indices := c.compileAll(variables.members()), map[string]int{}
	for i, variable := range variables.members() {
		indices[variable.key] = i
	}
	pieces := splitSub(source)
	references := make([]expression, len(pieces))
	for i, p := range pieces {
		if _, own := indices[p.variable]; p.at != nil && !own {
			name, attribute, _ := strings.Cut(p.variable, ".")
			references[i] = c.compileReference(reference{p.at, name, attribute, true})
		}
	}
	return func(e *evaluation) any {
		own, parts := e.all(values), make([]any, len(pieces))
		for i, p := range pieces {
			switch {
			case p.at == nil:
				parts[i] = p.text
			case references[i] != nil:
				parts[i] = references[i](e)
			default:
				parts[i] = own[indices[p.variable]]
			}
			if isCollection(parts[i]) {
				parts[i] = e.fail(p.at, "${%.255s} is %s, and Fn::Sub takes only text; use Fn::Join or Fn::Select", p.variable, describe(parts[i]))
			}
		}
		return e.join(parts, "")
	}
}

// piece is text of a Fn::Sub or, if it has a place, a variable.
type piece struct {
	text, variable string
	at             *node
}

func splitSub(source *node) (pieces []piece) {
	newlines := 0
	for rest := source.text; ; {
		before, after, opened := strings.Cut(rest, "${")
		if literal, escaped := strings.CutPrefix(after, "!"); escaped {
			pieces, rest = append(pieces, piece{text: before + "${"}), literal
			newlines += strings.Count(before, "\n")
			continue
		}
		name, after, closed := strings.Cut(after, "}")
		if !opened || !closed {
			return append(pieces, piece{text: rest})
		}
		at := source
		if newlines += strings.Count(before, "\n"); source.textLine > 0 {
			at = &node{parent: source.parent, key: source.key, line: source.textLine + newlines}
		}
		newlines += strings.Count(name, "\n")
		pieces, rest = append(pieces, piece{text: before}, piece{variable: strings.TrimSpace(name), at: at}), after
	}
}

func isCollection(data any) bool {
	switch data.(type) {
	case []any, map[string]any:
		return true
	}
	return false
}
