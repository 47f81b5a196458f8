package template

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/muster-hpc/muster/internal/lib/yamltext"
)

func (r *reader) readYAML(text string) (*node, error) {
	documents, bad := yamltext.Documents(text)
	switch {
	case bad != nil:
		if hasTwoShortForms(bad.Text) {
			bad.Fix = "one short form cannot follow another, so write the first in full, as in Fn::Base64: !Sub"
		}
		return nil, r.fatal(bad.Line, "this is not YAML: %v", bad)
	case len(documents) == 0:
		return nil, r.fatal(0, "the file is empty; a template needs a Resources section")
	case len(documents) > 1:
		return nil, r.fatal(documents[1].Line, "a second YAML document starts here; remove the --- before it, or give it a file of its own")
	}
	return r.yamlValue(documents[0], 0)
}

// hasTwoShortForms reports whether a line has two tags in a row, as in !Base64 !Sub, which YAML does not allow.
func hasTwoShortForms(line string) bool {
	words := strings.Fields(line)
	for i := 1; i < len(words); i++ {
		if strings.HasPrefix(words[i-1], "!") && strings.HasPrefix(words[i], "!") {
			return true
		}
	}
	return false
}

func (r *reader) yamlValue(y *yaml.Node, depth int) (*node, error) {
	if passed := r.admit(y.Value, depth); passed != "" {
		return nil, r.fatal(y.Line, "%s", passed)
	}
	n := &node{line: y.Line}
	var err error
	switch y.Kind {
	case yaml.AliasNode:
		return r.yamlValue(y.Alias, depth)
	case yaml.MappingNode:
		err = r.yamlMembers(n, y, depth)
	case yaml.SequenceNode:
		err = r.yamlItems(n, y, depth)
	default:
		n = yamlScalar(y)
	}
	if err != nil || y.Style&yaml.TaggedStyle == 0 || strings.HasPrefix(y.Tag, "!!") {
		return n, err
	}
	return r.shortForm(y.Tag, n), nil
}

// yamlScalar keeps the text that was typed, so that 25.10 and 010 are not 25.1 and 8.
func yamlScalar(y *yaml.Node) *node {
	n := textNode(y.Line, y.Value)
	if y.Style&yaml.LiteralStyle != 0 {
		n.textLine = y.Line + 1
	}
	switch y.Tag {
	case "!!null":
		return &node{line: y.Line}
	case "!!bool":
		if text := strings.ToLower(y.Value); text == "true" || text == "false" {
			n.text, n.data = text, text == "true"
		}
	case "!!int", "!!float":
		if number, err := decodeJSON([]byte(y.Value)); err == nil && number == json.Number(y.Value) {
			n.data = number
		}
	}
	return n
}

func (r *reader) shortForm(tag string, argument *node) *node {
	name := strings.TrimPrefix(tag, "!")
	if name != "Ref" && name != "Condition" {
		name = "Fn::" + name
	}
	if _, isFunction := functions()[name]; !isFunction && name != "Condition" && name != transformFunction {
		known := functionNames()
		for i := range known {
			known[i] = "!" + strings.TrimPrefix(known[i], "Fn::")
		}
		r.problem(&node{line: argument.line}, "%.100s is not a function%s", tag,
			r.choices(strings.Replace(tag, "Fn::", "", 1), slices.Values(known), "quote text that starts with !"))
		return &node{kind: opaque, line: argument.line}
	}
	call := &node{kind: object, line: argument.line}
	call.add(name, argument)
	return call
}

func (r *reader) yamlItems(n *node, y *yaml.Node, depth int) error {
	n.kind = list
	for _, item := range y.Content {
		child, err := r.yamlValue(item, depth+1)
		if err != nil {
			return err
		}
		n.add("", child)
	}
	return nil
}

func (r *reader) yamlMembers(n *node, y *yaml.Node, depth int) error {
	n.kind = object
	seen := map[string]*node{}
	var merged []*node
	for pair := range slices.Chunk(y.Content, 2) {
		key, err := r.yamlValue(pair[0], depth+1)
		if err != nil {
			return err
		}
		value, err := r.yamlValue(pair[1], depth+1)
		if err != nil {
			return err
		}
		switch {
		case pair[0].Tag == "!!merge" && value.kind == list:
			merged = append(merged, value.children...)
		case pair[0].Tag == "!!merge":
			merged = append(merged, value)
		case key.kind == scalar:
			r.addMember(n, seen, key.text, pair[0].Line, value)
		case pair[0].Tag == "!!null": // such as the condition operator Null of IAM
			r.addMember(n, seen, pair[0].Value, pair[0].Line, value)
		default:
			r.problem(key, "a key must be plain text; quote a value that starts with {{, as in '{{resolve:ssm:NAME}}'")
			n.kind = opaque
		}
	}
	for _, source := range merged {
		if source.kind != object {
			r.problem(&node{line: y.Line}, "<< merges maps, not %s; point it at a map's anchor", source.describe())
		}
		for _, member := range source.members() {
			if seen[member.key] == nil {
				r.addMember(n, seen, member.key, member.line, member)
			}
		}
	}
	return nil
}
