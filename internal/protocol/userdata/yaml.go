package userdata

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

const (
	maxYAMLDepth = 32
	maxKeyBytes  = 256
	// maxYAMLBytes is of all parts together. The library takes up to 300 bytes of memory for each.
	maxYAMLBytes = 128 << 10
	// maxYAMLValues and maxExpandedBytes bound all parts together, with every alias written out.
	maxYAMLValues = 10000
)

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
)

// value is YAML that knows its place. Scalars stay as they were typed, as
// cloud-init reads YAML 1.1 and the library 1.2: they differ on yes and 0644.
type value struct {
	at   place
	kind kind
	text string
	// plain says that a scalar has no quotes, so it may be a number or a truth.
	plain  bool
	items  []*value
	fields []field
}

type field struct {
	key   string
	at    place
	value *value
}

func (v *value) index(key string) int {
	return slices.IndexFunc(v.fields, func(f field) bool { return f.key == key })
}

// yamlReader reads the cloud-config parts of one user data.
type yamlReader struct {
	*report
	source, values, bytes int

	// Of the part being read:
	top     place
	anchors map[string]ast.Node
}

// yamlError is a mistake at a line of a part.
type yamlError struct {
	line    int
	message string
}

func (e yamlError) Error() string { return e.message }

func errorAt(t *token.Token, format string, args ...any) error {
	return yamlError{lineOf(t), fmt.Sprintf(format, args...)}
}

func lineOf(t *token.Token) int {
	if t == nil || t.Position == nil {
		return 1
	}
	return t.Position.Line
}

// read returns a part's mapping, or nil if it has none.
func (y *yamlReader) read(p part) *value {
	text, _ := withoutMark(p.body)
	y.top, y.anchors = p.at, map[string]ast.Node{}
	v, err := y.parse(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	if bad, ok := errors.AsType[yaml.Error](err); ok {
		err = errorAt(bad.GetToken(), "%s", bad.GetMessage())
		if before, _, found := bytes.Cut(text, []byte("\u00a0")); found {
			err = fmt.Errorf("%w; %s has a no-break space, as text from a web page may", err, p.at.down(countLines(before)))
		}
	}
	switch bad, _ := errors.AsType[yamlError](err); {
	case err != nil:
		y.fault(p.at.down(max(bad.line, 1)-1), "nothing in the cloud-config %s runs, as its YAML cannot be read: %v", p.name, err)
	case v.kind == mapping:
		return v
	case v.kind != null:
		y.fault(v.at, "nothing in the cloud-config %s runs, as it has no keys such as runcmd; a script's type is %s", p.name, typeScript)
	}
	return nil
}

func (y *yamlReader) parse(text string) (v *value, err error) {
	if y.source += len(text); y.source > maxYAMLBytes {
		return nil, fmt.Errorf("it passes the limit of %d KiB; keep large files in S3", maxYAMLBytes>>10)
	}
	// This runs in the server and in a node's first process, which a slip in the library must not end.
	defer func() {
		if cause := recover(); cause != nil {
			v, err = nil, fmt.Errorf("the parser failed (%v)", cause)
		}
	}()
	line := 0
	for content := range strings.Lines(text) {
		if line++; !utf8.ValidString(content) {
			return nil, yamlError{line, "it is not UTF-8"}
		}
		if strings.ContainsFunc(content, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' }) {
			return nil, yamlError{line, "there is a control character in the line; remove it"}
		}
	}
	tokens := lexer.Tokenize(text)
	if err := checkTokens(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, err
	}
	var body ast.Node
	for _, doc := range file.Docs {
		if _, directive := doc.Body.(*ast.DirectiveNode); doc.Body == nil || directive {
			continue
		} else if body != nil {
			return nil, errorAt(doc.Body.GetToken(), "there is a second document, after ---")
		}
		body = doc.Body
	}
	return y.convert(body, 0)
}

// checkTokens refuses what the library would misread, or what would cost it too
// much: each value holds a copy of all the keys above it.
func checkTokens(tokens token.Tokens) error {
	depth, dashes := 0, 0
	for i, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth = max(depth-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		case token.MappingValueType:
			if i > 0 && len(tokens[i-1].Value) > maxKeyBytes {
				return errorAt(t, `a key is longer than %d bytes; put quotes round text that has ": " in it`, maxKeyBytes)
			}
		}
		if i > 0 && lineOf(tokens[i-1]) != lineOf(t) {
			dashes = 0
		}
		if depth+dashes > maxYAMLDepth {
			return errorAt(t, "it is nested more than %d deep", maxYAMLDepth)
		}
		// It drops such a tab, joining two words. cloud-init refuses one too.
		if t.Type == token.StringType && strings.Count(strings.TrimSpace(t.Origin), "\t") > strings.Count(t.Value, "\t") {
			return errorAt(t, "there is a tab in text that has no quotes; use a space")
		}
		if i > maxYAMLValues {
			return errorAt(t, "it has more than %d values and marks", maxYAMLValues)
		}
	}
	return nil
}

func (y *yamlReader) convert(node ast.Node, depth int) (*value, error) {
	if node == nil {
		return &value{at: y.top}, nil
	}
	t := node.GetToken()
	v := &value{at: y.top.down(lineOf(t) - 1)}
	if y.values++; y.values > maxYAMLValues || y.bytes > maxExpandedBytes {
		return nil, errorAt(t, "with its aliases written out it passes the limit of %d values or %d MiB", maxYAMLValues, maxExpandedBytes>>20)
	}
	if depth > maxYAMLDepth {
		return nil, errorAt(t, "it is nested more than %d deep", maxYAMLDepth)
	}
	switch n := node.(type) {
	case *ast.NullNode:
	case *ast.AnchorNode:
		// It is named afterwards, so that it cannot hold itself.
		defer func() { y.anchors[n.Name.GetToken().Value] = n.Value }()
		return y.convert(n.Value, depth+1)
	case *ast.AliasNode:
		target, known := y.anchors[n.Value.GetToken().Value]
		if !known {
			return nil, errorAt(t, "no anchor is named %q; put quotes round text that starts with *", n.Value.GetToken().Value)
		}
		return y.convert(target, depth+1)
	case *ast.MappingKeyNode:
		return y.convert(n.Value, depth+1)
	case *ast.TagNode:
		return y.convertTagged(n, depth)
	case *ast.SequenceNode:
		v.kind = list
		for _, item := range n.Values {
			converted, err := y.convert(item, depth+1)
			if err != nil {
				return nil, err
			}
			v.items = append(v.items, converted)
		}
	case *ast.MappingNode:
		return v, y.convertFields(v, n.Values, depth)
	case *ast.MappingValueNode:
		return v, y.convertFields(v, []*ast.MappingValueNode{n}, depth)
	case *ast.LiteralNode:
		v.kind, v.text = scalar, n.Value.Value
	default:
		v.kind, v.text, v.plain = scalar, t.Value, t.Type != token.SingleQuoteType && t.Type != token.DoubleQuoteType
	}
	y.bytes += len(v.text)
	return v, nil
}

func (y *yamlReader) convertTagged(n *ast.TagNode, depth int) (*value, error) {
	v, err := y.convert(n.Value, depth+1)
	if err != nil {
		return nil, err
	}
	switch tag := n.Start.Value; tag {
	case "!!binary":
		decoded, err := decodeBase64([]byte(v.text))
		if err != nil {
			return nil, errorAt(n.Start, "%v", err)
		}
		v.text, v.plain = string(decoded), false
	case "!!str":
		v.plain = false
	case "!!int", "!!bool", "!!float", "!!null", "!!seq", "!!map":
	default:
		return nil, errorAt(n.Start, "the tag %q is unknown; put quotes round text that starts with !", tag)
	}
	return v, nil
}

func (y *yamlReader) convertFields(v *value, pairs []*ast.MappingValueNode, depth int) error {
	v.kind = mapping
	var inherited []field
	for _, pair := range pairs {
		key, err := y.convert(pair.Key, depth+1)
		if err != nil {
			return err
		}
		content, err := y.convert(pair.Value, depth+1)
		if err != nil {
			return err
		}
		if pair.Key.IsMergeKey() {
			for _, from := range append(content.items, content) {
				inherited = append(inherited, from.fields...)
			}
		} else if i := v.index(key.text); i >= 0 {
			y.notice(v.fields[i].at, "%q has no effect, as the one at %s replaces it; join the two", key.text, key.at)
			v.fields[i] = field{key.text, key.at, content}
		} else {
			v.fields = append(v.fields, field{key.text, key.at, content})
		}
	}
	for _, f := range inherited {
		if v.index(f.key) < 0 {
			v.fields = append(v.fields, f)
		}
	}
	return nil
}
