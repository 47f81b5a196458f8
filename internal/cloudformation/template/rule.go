package template

import (
	"cmp"
	"slices"
	"strings"
)

func (b *binder) checkRules() {
	c := compiler{binder: b, early: "a rule", inRules: true}
	for _, rule := range b.entries(b.Template.root.get("Rules"), maxConditions) {
		if !b.fields(rule, "Assertions", "RuleCondition") || !b.is(rule.get("Assertions"), list) {
			continue
		}
		e := b.evaluation(rule)
		var applies any = true
		if when := rule.get("RuleCondition"); when != nil {
			applies = e.truth(when, c.compile(when)(e))
		}
		for _, assertion := range rule.get("Assertions").children {
			if !b.fields(assertion, "Assert", "AssertDescription") || assertion.get("Assert") == nil {
				continue
			}
			test, why := c.compile(assertion.get("Assert")), b.text(assertion.get("AssertDescription"))
			if applies == true && e.truth(assertion, test(e)) == false {
				b.problem(assertion, "the parameters break this rule: %.600s", cmp.Or(strings.TrimSpace(why), "give values for which its Assert is true"))
			}
		}
	}
}

// members returns an argument that is a list, or the one value that Fn::ValueOf gives for a parameter that is not.
func (in invocation) members(i int) []any {
	if items, ok := in.arguments[i].([]any); ok {
		return items
	}
	return in.arguments[i : i+1]
}

func eachIn(items, allowed []any) any {
	if holds[unknown](items) || holds[unknown](allowed) {
		return unknown{}
	}
	set := map[string]bool{}
	for _, item := range allowed {
		set[comparableText(item)] = true
	}
	return !slices.ContainsFunc(items, func(item any) bool { return !set[comparableText(item)] })
}

func applyContains(in invocation) any {
	items, listed := in.listAt(0)
	if _, ok := in.textAt(1); !ok || !listed {
		return unknown{}
	}
	return eachIn(in.arguments[1:], items)
}

func applyEachMemberEquals(in invocation) any {
	if _, ok := in.textAt(1); !ok {
		return unknown{}
	}
	return eachIn(in.members(0), in.arguments[1:])
}

func applyEachMemberIn(in invocation) any { return eachIn(in.members(0), in.members(1)) }

// describable has the attributes, besides tags, of the types that rules can look at.
func describable() map[string][]string {
	return map[string][]string{vpcType: {"DefaultNetworkAcl", "DefaultSecurityGroup"}, subnetType: {"AvailabilityZone", "VpcId"}, groupType: {"VpcId"}}
}

func (c compiler) isDescribable(at *node, awsType string) bool {
	if describable()[awsType] == nil {
		c.problem(at, "a rule cannot look at the type %.100q%s", awsType, c.choices(awsType, keys(describable()), ""))
	}
	return describable()[awsType] != nil
}

func compileRefAll(c compiler, call *node) expression {
	if !c.is(call, scalar) || !c.isDescribable(call, call.text) {
		return unknowable
	}
	return func(e *evaluation) any {
		ids, err := e.env.All(e.ctx, call.text)
		return e.answer(call, ids, err)
	}
}

func compileValueOfAll(c compiler, call *node) expression {
	awsType := call.children[0]
	ids := compileRefAll(c, awsType)
	if describable()[awsType.text] == nil {
		return unknowable
	}
	return c.compileAttributeOf(ids, awsType.text, call.children[1])
}

func compileValueOf(c compiler, call *node) expression {
	name := call.children[0]
	if !c.is(name, scalar) {
		return unknowable
	}
	i := slices.IndexFunc(c.Parameters, func(p BoundParameter) bool { return p.Name == name.text })
	if i < 0 {
		c.problem(name, "there is no parameter %.255q%s", name.text, c.choices(name.text, keys(c.parameters), "declare it"))
		return unknowable
	}
	if !c.isDescribable(name, c.Parameters[i].item) {
		return unknowable
	}
	return c.compileAttributeOf(constant(c.parameters[name.text]), c.Parameters[i].item, call.children[1])
}

// compileAttributeOf gives one value for one id, and a list for a list.
func (c compiler) compileAttributeOf(ids expression, awsType string, attribute *node) expression {
	if !c.is(attribute, scalar) {
		return unknowable
	}
	if known := describable()[awsType]; !slices.Contains(known, attribute.text) && !strings.HasPrefix(attribute.text, "Tags.") {
		c.problem(attribute, "%s has no attribute %.100q%s", awsType, attribute.text, c.choices(attribute.text, slices.Values(append(known, "Tags.KEY")), ""))
		return unknowable
	}
	return func(e *evaluation) any {
		return mapLeaves(ids(e), func(leaf any) any {
			id, known := scalarText(leaf)
			if !known {
				return unknown{}
			}
			value, err := e.env.Describe(e.ctx, awsType, id, attribute.text)
			return e.answer(attribute, value, err)
		})
	}
}
