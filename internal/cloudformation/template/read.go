package template

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/lib/text"
)

// reader turns a file into nodes. An error from it means that the file cannot be read further.
type reader struct {
	*report
	growth
	// duplicates wait for the whole tree, which gives them their paths.
	duplicates []duplicate
}

type duplicate struct {
	first *node
	line  int
}

func (r *reader) fatal(line int, format string, args ...any) error {
	return Problems{{File: r.file, Line: line, Message: fmt.Sprintf(format, args...)}}
}

// decode returns a file's text in UTF-8.
func (r *reader) decode(data []byte) (string, error) {
	decoded := text.Decode(data[:min(len(data), MaxFileBytes)])
	if len(data) > MaxFileBytes || len(decoded) > MaxBytes {
		return "", r.fatal(0, "the template is larger than the limit of %d bytes; split it into nested stacks", MaxBytes)
	}
	number := 0
	for line := range bytes.Lines(decoded) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return "", r.fatal(number, "this is not text in UTF-8, or in UTF-16 with a byte-order mark; save the file as UTF-8")
		}
	}
	return string(decoded), nil
}

func (r *reader) read(text string) (root *node, err error) {
	// YAML is not quite a superset of JSON, and its errors would puzzle someone who wrote JSON.
	if meantAsJSON(text) {
		root, err = r.readJSON(text)
	} else {
		root, err = r.readYAML(text)
	}
	for _, d := range r.duplicates {
		second := *d.first
		second.line = d.line
		r.problem(&second, "is given twice, first on line %d; remove or rename one", d.first.line)
	}
	return root, err
}

// meantAsJSON takes a slash as the start of a comment, which JSON's error then names.
func meantAsJSON(text string) bool {
	rest, braced := strings.CutPrefix(strings.TrimSpace(text), "{")
	rest = strings.TrimSpace(rest)
	return braced && strings.HasPrefix(rest, `"`) || strings.HasPrefix(rest, "/")
}

// addMember adds to an object whose members are in seen.
func (r *reader) addMember(to *node, seen map[string]*node, key string, line int, value *node) {
	if first := seen[key]; first != nil {
		r.duplicates = append(r.duplicates, duplicate{first, line})
		return
	}
	value.line, seen[key] = line, value
	to.add(key, value)
}

// jsonReader goes token by token, to learn the lines and the repeated keys.
type jsonReader struct {
	*reader
	text    string
	decoder *json.Decoder
	// line is that of offset.
	line, offset int
}

func (r *reader) readJSON(text string) (*node, error) {
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); bad {
		before := text[:max(syntax.Offset-1, 0)]
		return nil, r.fatal(1+strings.Count(before, "\n"), "this is not JSON: %v; %s", syntax, jsonAdvice(before, text[len(before):]))
	}
	j := &jsonReader{reader: r, text: text, decoder: json.NewDecoder(strings.NewReader(text)), line: 1}
	j.decoder.UseNumber()
	return j.value(0)
}

func jsonAdvice(before, rest string) string {
	switch {
	case strings.HasPrefix(rest, "/") || strings.HasPrefix(rest, "#"):
		return "remove the comment"
	case strings.HasSuffix(strings.TrimSpace(before), ",") && strings.IndexAny(rest, "]}") == 0:
		return "remove the comma before it"
	}
	return "look for a missing comma, quote or bracket here or just before"
}

func (j *jsonReader) token(depth int) (json.Token, error) {
	token, err := j.decoder.Token()
	end := int(j.decoder.InputOffset())
	j.line, j.offset = j.line+strings.Count(j.text[j.offset:end], "\n"), end
	if err != nil {
		return nil, j.fatal(j.line, "this is not JSON: %v", err)
	}
	if token != json.Delim('}') && token != json.Delim(']') {
		if passed := j.admit("", depth); passed != "" {
			return nil, j.fatal(j.line, "%s", passed)
		}
	}
	return token, nil
}

func (j *jsonReader) value(depth int) (*node, error) {
	token, err := j.token(depth)
	if err != nil {
		return nil, err
	}
	n := &node{line: j.line}
	switch token {
	case nil:
		return n, nil
	case json.Delim('['):
		n.kind = list
	case json.Delim('{'):
		n.kind = object
	default:
		n.kind, n.data = scalar, token
		n.text, _ = scalarText(token)
		return n, nil
	}
	seen := map[string]*node{}
	for j.decoder.More() {
		child, err := j.value(depth + 1)
		if err != nil {
			return nil, err
		}
		if n.kind == list {
			n.add("", child)
			continue
		}
		value, err := j.value(depth + 1)
		if err != nil {
			return nil, err
		}
		j.addMember(n, seen, child.text, child.line, value)
	}
	_, err = j.token(depth)
	return n, err
}
