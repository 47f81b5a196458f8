package template

import "strings"

const loopPrefix = "Fn::ForEach::"

// expander copies a section with each Fn::ForEach written out.
type expander struct {
	*binder
	// variables are those of the loops around the present node, outermost first.
	variables []loopVariable
}

type loopVariable struct{ name, value string }

// expand returns a section of the template with its loops written out, or nil if there is no such section.
func (b *binder) expand(name string) *node {
	section := b.Template.root.get(name)
	if section == nil || !hasLoop(section) {
		return section
	}
	return expander{binder: b}.copy(section, b.Template.root, name, 1)
}

func hasLoop(n *node) bool {
	for _, child := range n.children {
		if strings.HasPrefix(child.key, loopPrefix) || hasLoop(child) {
			return true
		}
	}
	return false
}

// admit reports whether the template may grow by one more node.
func (x expander) admit(at *node, text string, depth int) bool {
	if x.overgrown {
		return false
	}
	if passed := x.growth.admit(text, depth); passed != "" {
		x.problem(at, "%s", passed)
		x.overgrown, x.incomplete = true, true
	}
	return !x.overgrown
}

// copy does not add the copy to its parent, which only gives it a path.
func (x expander) copy(n, parent *node, key string, depth int) *node {
	out := &node{kind: opaque, line: n.line, parent: parent, key: key}
	if !x.admit(n, key+n.text, depth) {
		return out
	}
	if ref := n.call(); ref != nil && ref.key == "Ref" {
		for i := len(x.variables) - 1; i >= 0; i-- {
			if v := x.variables[i]; v.name == ref.text && x.admit(n, v.value, depth) {
				out.kind, out.text, out.data = scalar, v.value, v.value
				return out
			}
		}
	}
	out.kind, out.text, out.data, out.textLine = n.kind, n.text, n.data, n.textLine
	switch n.kind {
	case scalar:
		inSub := key == "Fn::Sub" || key == "0" && parent.key == "Fn::Sub"
		if text := x.substitute(n, n.text, inSub); text != n.text {
			out.text, out.data = text, text
		}
	case list:
		for _, item := range n.children {
			out.add("", x.copy(item, out, item.key, depth+1))
		}
	case object:
		x.copyMembers(n, out, map[string]bool{}, depth)
	}
	return out
}

// substitute replaces ${NAME} with a variable's value, and &{NAME} with its letters and digits.
func (x expander) substitute(at *node, text string, inSub bool) string {
	if !strings.Contains(text, "{") {
		return text
	}
	var pairs []string
	for i := len(x.variables) - 1; i >= 0; i-- {
		name, value := x.variables[i].name, x.variables[i].value
		uses := strings.Count(text, "{"+name+"}")
		if uses == 0 {
			continue
		}
		if x.growth.bytes += uses * len(value); !x.admit(at, "", 0) {
			return text
		}
		pairs = append(pairs, "&{"+name+"}", alphanumeric(value))
		if inSub {
			value = strings.ReplaceAll(value, "${", "${!")
		}
		pairs = append(pairs, "${"+name+"}", value)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func (x expander) copyMembers(from, to *node, seen map[string]bool, depth int) {
	for _, member := range from.children {
		if x.overgrown {
			return
		}
		if strings.HasPrefix(member.key, loopPrefix) {
			x.unroll(member, to, seen, depth)
			continue
		}
		if key := x.substitute(member, member.key, false); !seen[key] {
			seen[key] = true
			to.add(key, x.copy(member, to, key, depth+1))
		} else if x.admit(member, key, depth) {
			x.problem(member, "a loop makes the key %.255q twice; put the loop's ${IDENTIFIER} in the key, and list each item once", key)
		}
	}
}

func (x expander) unroll(loop, to *node, seen map[string]bool, depth int) {
	x.needsExtensions(loop, "Fn::ForEach")
	values, ok := x.collection(loop, depth)
	if !ok {
		// What the loop would make is missing, so nothing may be blamed for its absence.
		if x.incomplete = true; depth > 1 {
			to.kind = opaque
		}
		return
	}
	for _, value := range values {
		inner := expander{x.binder, append(x.variables[:len(x.variables):len(x.variables)], loopVariable{loop.children[0].text, value})}
		if x.admit(loop, "", depth) {
			inner.copyMembers(loop.children[2], to, seen, depth)
		}
	}
}

func (x expander) collection(loop *node, depth int) (values []string, ok bool) {
	if loop.kind != list || len(loop.children) != 3 || loop.children[0].kind != scalar || loop.children[2].kind != object {
		x.problem(loop, "Fn::ForEach takes [IDENTIFIER, LIST, {KEY: VALUE}]")
		return nil, false
	}
	at, found := x.copy(loop.children[1], loop, "1", depth+1), len(x.problems)
	collection := compiler{binder: x.binder, early: "a loop's list"}.compile(at)(x.evaluation(loop))
	items, isList := collection.([]any)
	switch {
	case holds[unknown](collection):
		if len(x.problems) == found {
			x.notice(loop, "is not checked, since its list is not yet known")
		}
		return nil, false
	case holds[secret](collection):
		x.problem(at, "a loop's list cannot come from a NoEcho parameter, since the names that it makes are shown; use another parameter")
		return nil, false
	case !isList:
		x.problem(at, "must be a list, not %s; use [ ], or a parameter of the type CommaDelimitedList", describe(collection))
		return nil, false
	}
	for _, item := range items {
		if text, ok := scalarText(item); ok {
			values = append(values, text)
		} else if item != nil {
			x.problem(at, "a loop's items must be text, not %s", describe(item))
			return nil, false
		}
	}
	return values, true
}
