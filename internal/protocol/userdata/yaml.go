package userdata

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/muster-hpc/muster/internal/lib/text"
	"github.com/muster-hpc/muster/internal/lib/yamltext"
)

const (
	maxYAMLDepth = 32
	maxKeyBytes  = 256
	// maxYAMLBytes bounds the text of all parts together.
	maxYAMLBytes = 128 << 10
	// maxYAMLValues and maxExpandedBytes bound all parts together, with every alias written out.
	maxYAMLValues = 10000
)

// yamlReader reads the cloud-config parts of one user data.
type yamlReader struct {
	*report
	// These count towards the limits, over all parts.
	sourceBytes, values, expandedBytes int

	// top is where the part that is being read starts, and lines are its text.
	top   place
	lines [][]rune
	// enclosing has the nodes above the one that is being converted, and that one.
	enclosing []*yaml.Node
}

// yamlError is a mistake at a line of a part.
type yamlError struct {
	line    int
	message string
}

func errorAt(line int, format string, args ...any) *yamlError {
	return &yamlError{line, fmt.Sprintf(format, args...)}
}

func tooDeep(line int) *yamlError {
	return errorAt(line, "it is nested more than %d deep; flatten it", maxYAMLDepth)
}

// read returns a part's mapping, or nil if it has none.
func (y *yamlReader) read(p part) *value {
	y.top = p.at
	v, bad := y.parse(text.UnixLines(text.Decode(string(p.body))))
	switch {
	case bad != nil:
		y.fault(y.placeOf(bad.line), "nothing in the cloud-config %s runs, as its YAML cannot be read: %s", p.name, bad.message)
	case v.kind == mapping:
		return v
	case v.kind != null:
		y.fault(v.at, "nothing in the cloud-config %s runs, as it has no keys such as runcmd; a script's type is %s", p.name, typeScript)
	}
	return nil
}

// placeOf turns a line of the part, counted from 1, into a place in the user data.
func (y *yamlReader) placeOf(line int) place { return y.top.down(line - 1) }

func (y *yamlReader) parse(source string) (v *value, bad *yamlError) {
	y.sourceBytes += len(source)
	if y.sourceBytes > maxYAMLBytes {
		return nil, errorAt(1, "it passes the limit of %d KiB; keep large files in S3", maxYAMLBytes>>10)
	}
	// This runs in the server and in a node's first process, which a slip in the library must not end.
	defer func() {
		if cause := recover(); cause != nil {
			v, bad = nil, errorAt(1, "the parser failed (%v)", cause)
		}
	}()
	if bad := y.readLines(source); bad != nil {
		return nil, bad
	}
	documents, syntax := yamltext.Documents(source)
	switch {
	case syntax != nil:
		return nil, y.explain(syntax)
	case len(documents) == 0:
		return &value{at: y.top}, nil
	case len(documents) > 1:
		return nil, errorAt(documents[1].Line, "there is a second document, after ---; give it a part of its own")
	}
	return y.convert(documents[0])
}

// readLines sets y.lines, and refuses what is not text.
func (y *yamlReader) readLines(source string) *yamlError {
	y.lines = nil
	for line := range strings.Lines(source) {
		y.lines = append(y.lines, []rune(line))
		if !utf8.ValidString(line) {
			return errorAt(len(y.lines), "it is not UTF-8; save it as that")
		}
		if strings.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' }) {
			return errorAt(len(y.lines), "there is a control character in the line; remove it")
		}
	}
	return nil
}

// explain adds to the common explanation what only the limits and the line numbers of user data can tell.
func (y *yamlReader) explain(syntax *yamltext.SyntaxError) *yamlError {
	count := func(bracket string) int { return strings.Count(syntax.Text, bracket) }
	if count("[")+count("{")-count("]")-count("}") > maxYAMLDepth {
		return tooDeep(syntax.Line)
	}
	for line := syntax.Line; line >= max(syntax.Line-1, 1); line-- {
		if slices.Contains(y.lines[line-1], '\u00a0') {
			return errorAt(syntax.Line, "%s; %s has a no-break space, as text from a web page may, so replace it with a plain one",
				syntax.Cause, y.placeOf(line))
		}
	}
	return errorAt(syntax.Line, "%v", syntax)
}

// convert turns a node into a value, with its aliases written out.
func (y *yamlReader) convert(node *yaml.Node) (*value, *yamlError) {
	if node.Kind == yaml.AliasNode {
		if slices.Contains(y.enclosing, node.Alias) {
			return nil, errorAt(node.Line, "no anchor is named %q but that of the value which the alias is in; remove the alias", node.Value)
		}
		node = node.Alias
	}
	y.enclosing = append(y.enclosing, node)
	defer func() { y.enclosing = y.enclosing[:len(y.enclosing)-1] }()
	if bad := y.checkLimits(node); bad != nil {
		return nil, bad
	}
	if bad := y.checkTag(node); bad != nil {
		return nil, bad
	}
	switch node.Kind {
	case yaml.MappingNode:
		return y.convertMapping(node)
	case yaml.SequenceNode:
		return y.convertList(node)
	default:
		return y.convertScalar(node)
	}
}

// checkLimits counts a node towards the limits.
func (y *yamlReader) checkLimits(node *yaml.Node) *yamlError {
	y.values++
	y.expandedBytes += len(node.Value)
	if y.values > maxYAMLValues || y.expandedBytes > maxExpandedBytes {
		return errorAt(node.Line, "with its aliases written out it passes the limit of %d values or %d MiB; keep large files in S3",
			maxYAMLValues, maxExpandedBytes>>20)
	}
	if depth := len(y.enclosing) - 1; depth > maxYAMLDepth {
		return tooDeep(node.Line)
	}
	return nil
}

var knownTags = []string{"!!binary", "!!str", "!!int", "!!bool", "!!float", "!!null", "!!seq", "!!map"}

// checkTag refuses a tag that was probably meant as part of a command.
func (y *yamlReader) checkTag(node *yaml.Node) *yamlError {
	const unknown = "the tag %q is unknown; put quotes round text that starts with !"
	if node.Style&yaml.TaggedStyle != 0 {
		if slices.Contains(knownTags, node.Tag) {
			return nil
		}
		return errorAt(node.Line, unknown, node.Tag)
	}
	// The library drops a lone "!" without a trace, which would turn `! grep ...` into its opposite.
	if node.Kind == yaml.ScalarNode && y.firstRune(node) == '!' {
		return errorAt(node.Line, unknown, "!")
	}
	return nil
}

// firstRune returns the character with which a node starts in the text, or 0 for one that is past the end.
func (y *yamlReader) firstRune(node *yaml.Node) rune {
	if node.Line > len(y.lines) || node.Column > len(y.lines[node.Line-1]) {
		return 0
	}
	return y.lines[node.Line-1][node.Column-1]
}

func (y *yamlReader) convertScalar(node *yaml.Node) (*value, *yamlError) {
	v := &value{at: y.placeOf(node.Line)}
	if node.Tag == "!!null" {
		return v, nil
	}
	unquoted := node.Style&^yaml.TaggedStyle == 0
	v.kind, v.text = scalar, node.Value
	v.plain = node.Style == 0 || unquoted && node.Tag != "!!str" && node.Tag != "!!binary"
	// The library allows such a tab, but cloud-init's PyYAML does not.
	if unquoted && strings.Contains(v.text, "\t") {
		return nil, errorAt(node.Line, "there is a tab in text that has no quotes; use a space")
	}
	if node.Tag == "!!binary" {
		decoded, err := decodeBase64([]byte(v.text))
		if err != nil {
			return nil, errorAt(node.Line, "%v", err)
		}
		v.text = string(decoded)
	}
	return v, nil
}

func (y *yamlReader) convertList(node *yaml.Node) (*value, *yamlError) {
	v := &value{at: y.placeOf(node.Line), kind: list}
	for _, child := range node.Content {
		item, bad := y.convert(child)
		if bad != nil {
			return nil, bad
		}
		v.items = append(v.items, item)
	}
	return v, nil
}

// convertMapping follows PyYAML: of a repeated key the last counts, and the mapping's own keys beat those that << brings in.
func (y *yamlReader) convertMapping(node *yaml.Node) (*value, *yamlError) {
	v := &value{at: y.placeOf(node.Line), kind: mapping}
	var inherited []field
	for pair := range slices.Chunk(node.Content, 2) {
		f, bad := y.convertField(pair[0], pair[1])
		if bad != nil {
			return nil, bad
		}
		earlier := v.index(f.key)
		switch {
		case pair[0].Tag == "!!merge": // Its value is one mapping, or a list of them.
			for _, from := range append(f.value.items, f.value) {
				inherited = append(inherited, from.fields...)
			}
		case earlier >= 0:
			y.notice(v.fields[earlier].at, "%q has no effect, as the one at %s replaces it; join the two", f.key, f.at)
			v.fields[earlier] = f
		default:
			v.fields = append(v.fields, f)
		}
	}
	for _, f := range inherited {
		if v.index(f.key) < 0 {
			v.fields = append(v.fields, f)
		}
	}
	return v, nil
}

func (y *yamlReader) convertField(keyNode, valueNode *yaml.Node) (field, *yamlError) {
	key, bad := y.convert(keyNode)
	if bad != nil {
		return field{}, bad
	}
	if key.kind == list || key.kind == mapping {
		return field{}, errorAt(keyNode.Line, "a key must be text; put quotes round text that starts with {{")
	}
	if len(key.text) > maxKeyBytes {
		return field{}, errorAt(keyNode.Line, `a key is longer than %d bytes; put quotes round text that has ": " in it`, maxKeyBytes)
	}
	content, bad := y.convert(valueNode)
	return field{key.text, key.at, content}, bad
}
