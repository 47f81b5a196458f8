package template

import (
	"slices"
	"strings"
)

// condition is an entry of Conditions.
type condition struct {
	at   *node
	test expression
	// value is true, false or unknown, and nil until it is settled.
	value any
}

func (b *binder) settleConditions(section *node) {
	entries := b.entries(section, maxConditions)
	for _, entry := range entries {
		b.conditions[entry.key] = &condition{at: entry, test: unknowable}
	}
	c := compiler{binder: b, early: "a condition", inConditions: true}
	for _, entry := range entries {
		b.conditions[entry.key].test = c.compile(entry)
	}
	// A computed name may have looked at a condition that was not yet compiled.
	for _, entry := range entries {
		b.conditions[entry.key].value = nil
	}
	for _, entry := range entries {
		b.settle(b.conditions[entry.key])
	}
}

func (b *binder) settle(c *condition) any {
	if c.value != nil {
		return c.value
	}
	if start := slices.Index(b.settling, c.at.key); start >= 0 {
		b.problem(c.at, "conditions depend on each other: %.600s; remove one of these uses", strings.Join(slices.Concat(b.settling[start:], []string{c.at.key}), " -> "))
		return unknown{}
	}
	b.settling = append(b.settling, c.at.key)
	e := b.evaluation(c.at)
	c.value = e.truth(c.at, c.test(e))
	b.settling = b.settling[:len(b.settling)-1]
	return c.value
}

// condition returns the value of a condition that exists.
func (e *evaluation) condition(name *node) any {
	if e.binder != nil {
		return e.binder.settle(e.conditions[name.text])
	}
	return e.conditions[name.text].value
}

// conditionOf returns the value of a resource's or an output's Condition, which is true if it has none.
func (b *binder) conditionOf(entry *node) any {
	switch name := entry.get("Condition"); {
	case name == nil:
		return true
	case b.isCondition(name):
		return b.conditions[name.text].value
	}
	return unknown{}
}

// truth returns true, false or unknown.
func (e *evaluation) truth(at *node, data any) any {
	if text, _ := scalarText(data); text == "true" || text == "false" {
		return text == "true"
	}
	if data == (unknown{}) {
		return data
	}
	return e.fail(at, "a condition must be true or false, not %s; compare with Fn::Equals, and name another condition with !Condition", describe(data))
}

func compileIf(c compiler, call *node) expression {
	name, test := call.children[0], unknowable
	if c.inRules && name.call() != nil {
		inner := c.compile(name)
		test = func(e *evaluation) any { return e.truth(name, inner(e)) }
	} else if c.isCondition(name) {
		test = func(e *evaluation) any { return e.condition(name) }
	}
	ifTrue, ifFalse := c.compile(call.children[1]), c.compile(call.children[2])
	return func(e *evaluation) any {
		switch test(e) {
		case true:
			return ifTrue(e)
		case false:
			return ifFalse(e)
		}
		if len(e.guesses) > 0 {
			return e.guess(ifTrue, ifFalse)
		}
		e.guessed = true
		e.explore(ifTrue)
		return e.explore(ifFalse)
	}
}

// guess takes one branch of an undecided Fn::If, so that a schema can check its shape. A
// scalar stays unknown, because two guesses together may be a case that cannot arise.
func (e *evaluation) guess(ifTrue, ifFalse expression) any {
	guesses, branch := e.guesses, ifFalse
	if guesses[0] {
		branch = ifTrue
	}
	e.guesses = guesses[1:]
	value := branch(e)
	if e.guesses = guesses; !isCollection(value) {
		return unknown{}
	}
	return value
}

// comparableText is a known value as text, so that 1 and "1" are equal.
func comparableText(data any) string {
	return encodeJSON(Value{data}.AsSensitive().Plain(nil))
}

func applyEquals(in invocation) any {
	if holds[unknown](in.arguments) {
		return unknown{}
	}
	return comparableText(in.arguments[0]) == comparableText(in.arguments[1])
}

func applyNot(in invocation) any {
	if truth, known := in.truth(in.call, in.arguments[0]).(bool); known {
		return !truth
	}
	return unknown{}
}

func applyAnd(in invocation) any { return in.decidedBy(false) }

func applyOr(in invocation) any { return in.decidedBy(true) }

// decidedBy returns decisive if any argument is, whatever the unknown ones turn out to be.
func (in invocation) decidedBy(decisive bool) any {
	var result any = !decisive
	for _, argument := range in.arguments {
		if truth := in.truth(in.call, argument); result != decisive && truth != !decisive {
			result = truth
		}
	}
	return result
}
