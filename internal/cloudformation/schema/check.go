package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// maxProblems bounds the work that hopeless input causes.
const maxProblems = 100

// Problem is something to say about one property. Its message does not repeat the path.
type Problem struct {
	// Path is empty for the resource as a whole. For a missing property it
	// leads to the object that lacks it.
	Path    Path
	Message string
}

func (p Problem) String() string {
	if len(p.Path) == 0 {
		return p.Message
	}
	return p.Path.String() + ": " + p.Message
}

// Checked is the outcome of Schema.Check. Its messages may quote values.
type Checked struct {
	// Properties have the schema's types, and no nulls.
	Properties map[string]any
	Problems   []Problem
	Notices    []Problem
}

// Err returns the problems as one Invalid fault, or nil.
func (c Checked) Err() error {
	var bad fault.List
	for _, p := range c.Problems {
		if len(p.Path) == 0 {
			p.Path = Path{"Properties"}
		}
		bad.Add(p.Path.String(), "%s", p.Message)
	}
	return bad.Err()
}

// Check coerces properties to the schema's types and finds what is wrong with
// them. Any value may be Unknown. It does not change its argument.
func (s *Schema) Check(properties map[string]any) Checked {
	var c Checked
	if s.Notice != "" {
		c.Notices = append(c.Notices, Problem{Message: s.Notice})
	}
	c.Properties = c.object(nil, s.root(), properties)
	if s.Rules != nil && len(c.Problems) == 0 { // a mistyped name would break a rule as well
		c.Problems = s.Rules(c.Properties)
	}
	return c
}

func (c *Checked) fail(path Path, format string, args ...any) {
	if len(c.Problems) < maxProblems {
		c.Problems = append(c.Problems, Problem{path, fmt.Sprintf(format, args...)})
	}
}

func (c *Checked) value(path Path, shape Shape, value any) any {
	if _, unknown := value.(Unknown); unknown || shape.kind == KindAny {
		return value
	}
	switch shape.kind {
	case KindObject:
		if list, ok := value.([]any); ok && shape.tags {
			return c.tagListAsMap(path, list)
		}
		if object, ok := value.(map[string]any); ok {
			return c.object(path, shape, object)
		}
		if s, ok := value.(string); ok && shape.document {
			if _, err := Decode(json.RawMessage(s)); err == nil && s != "" {
				return s
			}
		}
		c.fail(path, "must be an object%s, not %s", shape.membersHint(), describe(value))
	case KindList:
		if list, ok := value.([]any); ok {
			return c.list(path, shape, list)
		}
		if _, isMap := value.(map[string]any); isMap && shape.tags {
			c.fail(path, "must be a list, not an object; write each tag as {Key: name, Value: text}")
		} else {
			c.fail(path, "must be a list, not %s; for a list of one, put it in [ ]", describe(value))
		}
	default:
		return c.scalar(path, shape, value)
	}
	return value
}

func (s Shape) membersHint() string {
	if len(s.members) == 0 {
		return ""
	}
	return " (with " + strings.Join(slices.Sorted(maps.Keys(s.members)), ", ") + ")"
}

func (c *Checked) object(path Path, shape Shape, object map[string]any) map[string]any {
	coerced := make(map[string]any, len(object))
	names := slices.Sorted(maps.Keys(shape.members))
	// A required property that is mistyped is one problem, not two.
	var suggested string
	for _, name := range slices.Sorted(maps.Keys(object)) {
		member, known := shape.members[name]
		at, value := path.with(name), object[name]
		_, unknown := value.(Unknown) // it may turn out to be AWS::NoValue
		switch {
		case len(c.Problems) >= maxProblems:
			return coerced
		case !known && shape.element == nil:
			hint := fault.Suggest(name, names)
			if suggested += hint; hint == "" {
				hint = "; there are " + strings.Join(names, ", ")
			}
			c.fail(at, "there is no such property%s", hint)
		case !known && shape.element.kind == KindAny:
			coerced[name] = value
		case value == nil:
		case !known:
			coerced[name] = c.value(at, *shape.element, value)
		case member.readOnly && !unknown:
			c.fail(at, "is read-only; remove it")
		case member.refusal != "" && !unknown:
			c.fail(at, "%s", member.refusal)
		default:
			if member.noEffect != "" {
				c.Notices = append(c.Notices, Problem{at, "has no effect here: " + member.noEffect})
			}
			coerced[name] = c.value(at, member, value)
		}
	}
	for _, name := range names {
		if shape.members[name].required && object[name] == nil && !strings.Contains(suggested, " "+name) {
			c.fail(path, "the required property %s is missing", name)
		}
	}
	return coerced
}

func (c *Checked) list(path Path, shape Shape, list []any) []any {
	coerced := make([]any, len(list))
	certain := true
	for i, item := range list {
		coerced[i] = c.value(path.with(strconv.Itoa(i)), *shape.element, item)
		_, unknown := item.(Unknown)
		certain = certain && !unknown
	}
	if certain {
		c.within(path, shape, float64(len(list)), "have", " items")
	}
	return coerced
}

// tagListAsMap takes the form that most types' tags have, as published templates use it for all.
func (c *Checked) tagListAsMap(path Path, list []any) any {
	c.Notices = append(c.Notices, Problem{path, "is a list of Key and Value, but AWS's schema for this type has a map; write it as {name: text}"})
	tags := map[string]any{}
	for i, item := range c.list(path, TagList(), list) {
		tag, _ := item.(map[string]any)
		key, ok := tag["Key"].(string)
		if !ok {
			return Unknown{} // or a problem, which is recorded
		}
		if _, twice := tags[key]; twice {
			c.fail(path.with(strconv.Itoa(i)), "the key %q is given twice; remove one", key)
		}
		if tags[key] = tag["Value"]; tags[key] == nil {
			tags[key] = ""
		}
	}
	return tags
}

func (c *Checked) scalar(path Path, shape Shape, value any) any {
	s, isScalar := text(value)
	switch shape.kind {
	case KindString:
		if isScalar {
			c.text(path, shape, s)
			return s
		}
		c.fail(path, "must be a string, not %s", describe(value))
	case KindBoolean:
		switch strings.ToLower(s) { // CloudFormation reads YAML 1.1, which has more words for them
		case "true", "yes", "on":
			return true
		case "false", "no", "off":
			return false
		}
		c.fail(path, "must be true or false, not %s", describe(value))
	default:
		s = strings.TrimSpace(s)
		n, err := strconv.ParseFloat(s, 64)
		switch {
		case err != nil || math.IsNaN(n) || math.IsInf(n, 0) || strings.ContainsAny(s, "xX_"):
			c.fail(path, "must be a number, not %s", describe(value))
		case shape.kind == KindInteger && (n != math.Trunc(n) || math.Abs(n) >= 1<<53):
			c.fail(path, "must be a whole number of at most 15 digits, not %s", describe(value))
		default:
			c.within(path, shape, n, "be", "")
			return json.Number(strconv.FormatFloat(n, 'f', -1, 64))
		}
	}
	return value
}

func (c *Checked) text(path Path, shape Shape, s string) {
	switch {
	case shape.choices != nil && !slices.Contains(shape.choices, s):
		c.fail(path, "must be one of %s, not %.100q%s", strings.Join(shape.choices, ", "), s, fault.Suggest(s, shape.choices))
	case !c.within(path, shape, float64(utf8.RuneCountInString(s)), "have", " characters"):
	case shape.pattern != "" && !compiled(shape.pattern).MatchString(s):
		c.fail(path, "must be %s, not %.100q", shape.patternSays, s)
	}
}

func (c *Checked) within(path Path, shape Shape, n float64, verb, unit string) bool {
	b := shape.bounds
	if b == nil || n >= float64(b.least) && n <= float64(b.most) {
		return true
	}
	c.fail(path, "must %s from %d to %d%s, not %s", verb, b.least, b.most, unit, strconv.FormatFloat(n, 'g', 16, 64))
	return false
}

var patterns sync.Map

func compiled(pattern string) *regexp.Regexp {
	found, ok := patterns.Load(pattern)
	if !ok {
		found, _ = patterns.LoadOrStore(pattern, regexp.MustCompile(pattern))
	}
	return found.(*regexp.Regexp)
}

func describe(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case []any:
		return "a list"
	case map[string]any:
		return "an object"
	}
	s, _ := text(value)
	return fmt.Sprintf("%.100q", s)
}

// CheckText says what is wrong with any text at a path, or returns "". It is
// for a value that is not yet known, but is sure to be text.
func (s *Schema) CheckText(path Path) string {
	shape := s.root()
	for _, name := range path {
		if member, known := shape.members[name]; known {
			shape = member
		} else if shape.element != nil && !shape.tags {
			shape = *shape.element
		} else {
			return ""
		}
	}
	switch {
	case shape.kind == KindList:
		return "must be a list, and this gives one text; for a list of one, put it in [ ]"
	case shape.kind == KindObject && !shape.document:
		return "must be an object" + shape.membersHint() + ", and this gives text"
	}
	return ""
}
