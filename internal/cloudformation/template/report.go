package template

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// report gathers the problems and notices of one file.
type report struct {
	file              string
	problems, notices []Problem
}

func (r *report) problem(at *node, format string, args ...any) {
	r.problems = r.record(r.problems, at, format, args)
}

func (r *report) notice(at *node, format string, args ...any) {
	r.notices = r.record(r.notices, at, format, args)
}

func (r *report) record(to []Problem, at *node, format string, args []any) []Problem {
	if len(to) > maxProblems {
		return to
	}
	p := Problem{File: r.file, Line: at.line, Path: at.path(), Message: fmt.Sprintf(format, args...)}
	if len(to) == maxProblems {
		p = Problem{File: r.file, Message: fmt.Sprintf("there are more than these %d; fix them and check again", maxProblems)}
	}
	if slices.Contains(to, p) {
		return to
	}
	return append(to, p)
}

// err returns the Problems, or nil.
func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	return Problems(byLine(r.problems))
}

func byLine(problems []Problem) []Problem {
	return slices.SortedStableFunc(slices.Values(problems), func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
}

// choices ends a message about a mistyped word: with the nearest known words,
// else with them all if they are few, else with the advice.
func (r *report) choices(word string, known iter.Seq[string], advice string) string {
	const few = 12
	if len(r.problems) > maxProblems {
		return ""
	}
	words := slices.Sorted(known)
	if near := fault.Suggest(word, words); near != "" {
		return near
	}
	if advice == "" && len(words) > 0 {
		if len(words) > few {
			words = append(words[:few], "…")
		}
		return fmt.Sprintf("; use one of %.600s", strings.Join(words, ", "))
	}
	return "; " + cmp.Or(advice, "there is none")
}

// is reports whether n is there and of a kind, and makes a problem of any other kind.
func (r *report) is(n *node, want kind) bool {
	switch {
	case n == nil || n.kind == opaque:
		return false
	case n.kind == want && n.call() == nil:
		return true
	case n.call() != nil && n.call().key == transformFunction:
		r.refuseMacro(n.call())
	case want == scalar && n.kind == null:
		r.problem(n, `is empty; give it a value, or write "" for empty text`)
	case want == scalar:
		r.problem(n, "must be plain text, not %s", n.describe())
	case want == list && n.kind == scalar:
		r.problem(n, "must be a list, not %s; write [%.100s]", n.describe(), n.text)
	case want == list:
		r.problem(n, `must be a list, not %s; start each item with "- "`, n.describe())
	default:
		r.problem(n, "must be a map of names to values, not %s; check the indentation", n.describe())
	}
	return false
}

// text returns a scalar's text, or "".
func (r *report) text(n *node) string {
	if r.is(n, scalar) {
		return n.text
	}
	return ""
}

// fields reports whether n is an object, and makes a problem of each member that is missing or not allowed.
func (r *report) fields(n *node, required string, optional ...string) bool {
	if !r.is(n, object) {
		return false
	}
	allowed := append([]string{required}, optional...)
	mistyped := false
	for _, member := range n.children {
		if member.key == transformFunction {
			r.refuseMacro(member)
		} else if !slices.Contains(allowed, member.key) {
			r.problem(member, "there is no key %.100q here%s", member.key, r.choices(member.key, slices.Values(allowed), ""))
			mistyped = mistyped || fault.Suggest(member.key, allowed[:1]) != ""
		}
	}
	if n.get(required) == nil && !mistyped {
		r.problem(n, "%s is missing; add it", required)
	}
	return true
}

// entries returns what a section declares, up to a limit.
func (r *report) entries(section *node, most int) []*node {
	if section == nil || section.kind == null || !r.is(section, object) {
		return nil
	}
	entries := slices.DeleteFunc(slices.Clone(section.children), func(entry *node) bool {
		if entry.key == transformFunction {
			r.refuseMacro(entry)
		}
		return entry.key == transformFunction
	})
	if len(entries) > most {
		r.problem(section, "has %d entries, and the limit is %d; split the template into nested stacks", len(entries), most)
		return entries[:most]
	}
	return entries
}

// checkName checks the name of a parameter, a resource or an output.
func (r *report) checkName(entry *node) {
	if name := alphanumeric(entry.key); name == "" || len(name) > maxNameBytes {
		r.problem(entry, "a name must have from 1 to %d letters and digits; rename it", maxNameBytes)
	} else if name != entry.key {
		r.problem(entry, "a name may have only letters and digits; use %s", name)
	}
}

func alphanumeric(s string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, s)
}

const transformFunction = "Fn::Transform"

func (r *report) refuseMacro(call *node) {
	name := transformFunction
	if given := call.get("Name"); given != nil && given.kind == scalar {
		name = given.text
	}
	r.problem(call, "Muster runs no macros, so it cannot apply %.100s; write out what the macro would make", name)
}
