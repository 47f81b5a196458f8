// Package yamltext parses the YAML that users write, and explains a syntax error by line, cause and fix.
package yamltext

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v4"
)

// SyntaxError is why a text is not YAML.
type SyntaxError struct {
	// Line counts from 1, and Text is what stands on it.
	Line int
	Text string
	// Cause is in the library's words. It and Fix are clauses, with no capital and no full stop.
	Cause, Fix string
}

// Error leaves it to the caller to name the file and the line.
func (e *SyntaxError) Error() string { return e.Cause + "; " + e.Fix }

// Documents returns the top nodes of the first two documents that are not empty, which is enough to refuse a second.
// Scalars stay as they were typed, and neither aliases nor repeated keys are resolved. The text must have LF or CRLF line ends.
func Documents(text string) ([]*yaml.Node, *SyntaxError) {
	// The library refuses this directive. As scalars stay text, the version decides nothing.
	text = version12.ReplaceAllLiteralString(text, "%YAML 1.1")
	documents, err := parse(text)
	if err != nil {
		return nil, explain(text, err)
	}
	return documents, nil
}

var version12 = regexp.MustCompile(`(?m)^%YAML +1\.2\b`)

func parse(text string) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for len(documents) < 2 {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && document.Content[0].Tag != "!!null" {
			documents = append(documents, document.Content[0])
		}
	}
	return documents, nil
}

// explain looks for the first line with which the error appears. The library names the place where
// it gave up, which for an open quote is the end of the file, and for a bad byte no line at all.
func explain(text string, err error) *SyntaxError {
	lines := strings.SplitAfter(strings.TrimSuffix(text, "\n"), "\n")
	whole := symptomOf(err)
	index := sort.Search(len(lines)-1, func(last int) bool {
		_, err := parse(strings.Join(lines[:last+1], ""))
		return symptomOf(err) == whole
	})
	line, previous := strings.TrimRight(lines[index], "\r\n"), ""
	if index > 0 {
		previous = lines[index-1]
	}
	return &SyntaxError{Line: index + 1, Text: line, Cause: fmt.Sprintf("%.200s", whole.cause), Fix: advise(whole.cause, previous, line)}
}

// symptom is the part of an error that stays the same however much text follows the mistake.
type symptom struct {
	cause string
	// within is where the construct that has the mistake begins.
	within yaml.Mark
}

func symptomOf(err error) symptom {
	if bad, ok := errors.AsType[*yaml.LoadError](err); ok {
		return symptom{bad.Message, bad.ContextMark}
	}
	return symptom{cause: fmt.Sprint(err)}
}

// gluedValue matches a line such as "key:value", which YAML takes for plain text.
var gluedValue = regexp.MustCompile(`^ *\w+:[^\s:]+\s*$`)

// advise goes first by what the line shows, as the library's words for those mistakes vary with what surrounds them.
func advise(cause, previous, line string) string {
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	switch {
	case strings.Contains(indent, "\t"), strings.HasPrefix(line[len(indent):], "-\t"):
		return "indent with spaces, not tabs"
	case strings.Contains(previous+line, "\u00a0"):
		return "this line or the one before has a no-break space, so replace it with a plain one"
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence around the text"
	case strings.Contains(line, "\x00"): // UTF-16 without its byte-order mark
		return "save the file as UTF-8"
	case strings.Contains(cause, "mapping values") && gluedValue.MatchString(previous),
		strings.Contains(cause, "expected ':'") && gluedValue.MatchString(line):
		return "this line or the one before lacks a space after its colon, so add one"
	}
	switch {
	case strings.Contains(cause, "UTF-8"):
		return "save the file as UTF-8"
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
