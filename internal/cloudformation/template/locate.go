package template

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
)

// locate returns the node that wrote a path of n's value, or the nearest one above it.
func (b *Bound) locate(n *node, path schema.Path) *node {
	found, _ := b.follow(n, path)
	return found
}

// follow also says how many steps of the path it could take.
func (b *Bound) follow(n *node, path schema.Path) (found *node, steps int) {
	if len(path) == 0 {
		return n, 0
	}
	holder := b.branchTaken(n)
	if next := b.child(holder, path[0]); next != nil {
		found, steps = b.follow(next, path[1:])
		return found, steps + 1
	}
	found = n
	if undecided := holder.get("Fn::If"); undecided != nil {
		for _, branch := range undecided.children {
			if deeper, taken := b.follow(branch, path); taken > steps {
				found, steps = deeper, taken
			}
		}
	}
	return found, steps
}

// child returns a member, or an item by its index among those that are not AWS::NoValue, or nil.
func (b *Bound) child(n *node, step string) *node {
	index, err := strconv.Atoi(step)
	if n.kind != list || err != nil {
		return n.get(step)
	}
	for _, item := range n.children {
		if ref := b.branchTaken(item).get("Ref"); item.kind == null || ref != nil && ref.text == noValue {
			continue
		}
		if index--; index < 0 {
			return item
		}
	}
	return nil
}

// branchTaken looks through each Fn::If whose condition is settled.
func (b *Bound) branchTaken(n *node) *node {
	call := n.call()
	if call == nil || call.key != "Fn::If" || len(call.children) != 3 || b.conditions[call.children[0].text] == nil {
		return n
	}
	switch b.conditions[call.children[0].text].value {
	case true:
		return b.branchTaken(call.children[1])
	case false:
		return b.branchTaken(call.children[2])
	}
	return n
}

// place returns a node that has the line of a resource's property, and its whole path.
func (b *Bound) place(r *Resource, path schema.Path) *node {
	properties := r.at.get("Properties")
	if properties == nil || len(path) == 0 {
		return r.at
	}
	return &node{parent: r.at, key: slices.Concat(schema.Path{"Properties"}, path).String(), line: b.locate(properties, path).line}
}

// Locate returns a problem, redacted, at the line of a property such as "Networking.SubnetIds[0]", or of the resource for "".
func (b *Bound) Locate(r *Resource, property, message string) Problem {
	at := b.place(r, strings.FieldsFunc(property, func(c rune) bool { return c == '.' || c == '[' || c == ']' }))
	return Problem{File: b.Template.File, Line: at.line, Path: at.path(), Message: b.Redact(message)}
}
