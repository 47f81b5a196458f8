package template

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

type kind int

const (
	null kind = iota
	scalar
	list
	object
	// opaque stands for what has been reported as wrong or cannot be known, so that it causes no further problem.
	opaque
)

// node is YAML or JSON that knows its place. Aliases are written out, and short forms are long ones.
type node struct {
	kind kind
	// line is that of its key, if it has one.
	line   int
	parent *node
	// key is its name in an object, or its index in a list.
	key      string
	children []*node

	// text is a scalar as it was typed. data is that as a string, or as a bool or json.Number that prints the same.
	text string
	data any
	// textLine is the first line of a scalar whose lines are those of the file, or 0.
	textLine int
}

func textNode(line int, text string) *node {
	return &node{kind: scalar, line: line, text: text, data: text}
}

func (n *node) add(key string, child *node) {
	if n.kind == list {
		key = strconv.Itoa(len(n.children))
	}
	child.parent, child.key = n, key
	n.children = append(n.children, child)
}

// get returns an object's member, or nil. n may be nil.
func (n *node) get(key string) *node {
	for _, member := range n.members() {
		if member.key == key {
			return member
		}
	}
	return nil
}

// members is empty for nil, and for all but an object.
func (n *node) members() []*node {
	if n == nil || n.kind != object {
		return nil
	}
	return n.children
}

// call returns the argument of a function, whose key is the function's name, or nil if n is not one.
func (n *node) call() *node {
	if members := n.members(); len(members) == 1 && isFunctionName(members[0].key) {
		return members[0]
	}
	return nil
}

func isFunctionName(key string) bool { return key == "Ref" || strings.HasPrefix(key, "Fn::") }

// path stops at the outermost function, since the line says the rest.
func (n *node) path() string {
	var steps []string
	for ; n.parent != nil; n = n.parent {
		switch {
		case n.parent.call() != nil:
			steps = nil
		case n.parent.kind == list:
			steps = append(steps, "["+n.key+"]")
		default:
			steps = append(steps, fmt.Sprintf(".%.255s", n.key))
		}
	}
	slices.Reverse(steps)
	return strings.TrimPrefix(strings.Join(steps, ""), ".")
}

// literal returns n as it is written, with no function evaluated.
func (n *node) literal() any {
	switch n.kind {
	case list:
		items := make([]any, len(n.children))
		for i, item := range n.children {
			items[i] = item.literal()
		}
		return items
	case object:
		members := make(map[string]any, len(n.children))
		for _, member := range n.children {
			members[member.key] = member.literal()
		}
		return members
	case opaque:
		return unknown{}
	}
	return n.data
}

func (n *node) describe() string {
	switch {
	case n.call() != nil:
		return "a function"
	case n.kind == null:
		return "empty"
	}
	return describe(n.literal())
}

// describe names a value for a message.
func describe(data any) string {
	switch data.(type) {
	case nil:
		return "AWS::NoValue"
	case []any:
		return "a list"
	case map[string]any:
		return "a map"
	case secret:
		return Mask
	}
	return fmt.Sprintf("%.100q", Value{data})
}

// growth counts what a template comes to while its aliases or loops are written out.
type growth struct{ nodes, bytes int }

// admit counts one node, and says which limit that passes, if any.
func (g *growth) admit(text string, depth int) (passed string) {
	g.nodes++
	g.bytes += len(text)
	switch {
	case depth > maxDepth:
		return fmt.Sprintf("the template nests deeper than the limit of %d; flatten it, and see that no alias is inside its own anchor", maxDepth)
	case g.nodes > maxNodes || g.bytes > maxTextBytes:
		return fmt.Sprintf("with its aliases and loops written out, the template passes the limit of %d keys and values or %d MiB; split it into nested stacks", maxNodes, maxTextBytes>>20)
	}
	return ""
}
