package policy

import (
	"slices"
	"strings"
)

// truth is an answer that may depend on something that Muster does not understand.
// In this order, min is "and" and max is "or".
type truth int

const (
	no truth = iota
	unknown
	yes
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

func (t truth) negatedIf(not bool) truth {
	if not {
		return yes - t
	}
	return t
}

// pattern is characters and wildcards. These are not characters themselves, so that a variable's value is never taken for one.
type pattern []rune

const anyText, anyCharacter rune = -1, -2

func patternOf(text string) pattern {
	p := pattern(text)
	for i, r := range p {
		switch r {
		case '*':
			p[i] = anyText
		case '?':
			p[i] = anyCharacter
		}
	}
	return p
}

// String is the pattern for a comparison that has no wildcards.
func (p pattern) String() string {
	text := slices.Clone(p)
	for i, r := range text {
		switch r {
		case anyText:
			text[i] = '*'
		case anyCharacter:
			text[i] = '?'
		}
	}
	return string(text)
}

// matches goes back only to the latest *, so no pattern takes longer than the product of the lengths.
func (p pattern) matches(text string) bool {
	runes := []rune(text)
	at, star, resume := 0, -1, 0
	for i := 0; i < len(runes); {
		switch {
		case at < len(p) && p[at] == anyText:
			star, resume = at, i
			at++
		case at < len(p) && (p[at] == anyCharacter || p[at] == runes[i]):
			at++
			i++
		case star >= 0:
			resume++
			at, i = star+1, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(p[at:], func(r rune) bool { return r != anyText })
}

// arnParts counts the parts of an ARN between colons. The last may have colons of its own.
const arnParts = 6

// matchesARN compares part by part, so that a * for the region cannot reach into
// an object's key. The last part of a short pattern stands for all the rest.
func (p pattern) matchesARN(arn string) bool {
	for range arnParts - 1 {
		colon := slices.Index(p, ':')
		if colon < 0 {
			break
		}
		part, rest, found := strings.Cut(arn, ":")
		if !found || !p[:colon].matches(part) {
			return false
		}
		p, arn = p[colon+1:], rest
	}
	return p.matches(arn)
}

// expand returns a pattern with values in place of its variables, such as
// ${aws:userid}. It can match only if each variable has one value or a default.
func expand(text string, keys lookup) (p pattern, usable truth) {
	usable = yes
	for {
		before, rest, opened := strings.Cut(text, "${")
		variable, after, closed := strings.Cut(rest, "}")
		if !opened || !closed {
			return append(p, patternOf(text)...), usable
		}
		value, found := valueOf(variable, keys)
		p, usable, text = slices.Concat(p, patternOf(before), pattern(value)), min(usable, found), after
	}
}

// valueOf reads what is between a variable's braces: KEY, or KEY, 'DEFAULT', or a character to be taken as it is.
func valueOf(variable string, keys lookup) (value string, found truth) {
	if variable == "*" || variable == "?" || variable == "$" {
		return variable, yes
	}
	key, fallback, hasFallback := strings.Cut(variable, ",")
	values, understood := keys(strings.TrimSpace(key))
	switch {
	case !understood:
		return "", unknown
	case len(values) == 1:
		return values[0], yes
	}
	return strings.Trim(strings.TrimSpace(fallback), "'"), truthOf(hasFallback)
}
