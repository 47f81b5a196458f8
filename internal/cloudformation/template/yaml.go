package template

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sort"
	"strings"

	// Not goccy/go-yaml, which changes the white space of embedded scripts.
	"go.yaml.in/yaml/v3"
)

func (r *reader) readYAML(text string) (*node, error) {
	documents, err := yamlDocuments(text)
	switch {
	case err != nil:
		return nil, r.yamlSyntaxError(text, err)
	case len(documents) == 0:
		return nil, r.fatal(0, "the file is empty; a template needs a Resources section")
	case len(documents) > 1:
		return nil, r.fatal(documents[1].Line, "a second YAML document starts here; remove the --- before it, or give it a file of its own")
	}
	return r.yamlValue(documents[0], 0)
}

// yamlDocuments returns the first two that are not empty.
func yamlDocuments(text string) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for len(documents) < 2 {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && document.Content[0].Tag != "!!null" {
			documents = append(documents, document.Content[0])
		}
	}
	return documents, nil
}

// yamlSyntaxError finds the first line with which the error appears. The
// library names the start of the enclosing block, which may be far above.
func (r *reader) yamlSyntaxError(text string, err error) error {
	var ends []int
	end := 0
	for line := range strings.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	index := sort.Search(len(ends)-1, func(i int) bool {
		_, early := yamlDocuments(text[:ends[i]])
		return early != nil && early.Error() == err.Error()
	})
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(cause, "line ") {
		_, cause, _ = strings.Cut(cause, ": ")
	}
	lines := append([]string{""}, strings.Split(text, "\n")...)
	return r.fatal(index+1, "this is not YAML: %.200s; %s", cause, yamlAdvice(cause, lines[index], lines[index+1]))
}

func yamlAdvice(cause, previous, line string) string {
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	words := strings.Fields(line)
	for i := 1; i < len(words); i++ {
		if strings.HasPrefix(words[i-1], "!") && strings.HasPrefix(words[i], "!") {
			return "one short form cannot follow another, so write the first in full, as in Fn::Base64: !Sub"
		}
	}
	switch {
	case strings.Contains(indent, "\t"):
		return "indent with spaces, not tabs"
	case strings.Contains(previous+line, "\u00a0"):
		return "this line or the one before has a no-break space, so replace it with a plain one"
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence around the template"
	case strings.Contains(cause, "max depth"):
		return "flatten it"
	case strings.Contains(cause, "anchor"), strings.Contains(cause, "alphabetic"):
		return "put an anchor before its alias, and quote text that starts with * or &"
	case strings.Contains(cause, "control characters"):
		return "remove them"
	case strings.Contains(cause, "escape"):
		return "double the backslash, or use single quotes"
	case strings.Contains(cause, "end of stream"), strings.Contains(cause, "','"):
		return "close the quote or bracket, and quote text that has brackets or commas of its own"
	}
	return `check the indentation and quotes of this line and the one before, and quote text that has ": " in it`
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
