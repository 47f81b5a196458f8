package template

import (
	"fmt"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
)

// pattern is an AllowedPattern. AWS reads them as Java does, with the look-around that package regexp lacks.
type pattern struct {
	typed, translated string
}

// posixClasses are the insides of the character classes that Java names \p{NAME}.
var posixClasses = [][2]string{
	{"Alpha", "a-zA-Z"}, {"Alnum", "a-zA-Z0-9"}, {"Digit", "0-9"}, {"Lower", "a-z"}, {"Upper", "A-Z"}, {"XDigit", "0-9a-fA-F"},
	{"ASCII", `\x00-\x7f`}, {"Graph", "!-~"}, {"Print", " -~"}, {"Punct", "!-/:-@\\[-`{-~"}, {"Blank", ` \t`}, {"Space", ` \t-\r`}, {"Cntrl", `\x00-\x1f\x7f`},
}

// readPattern returns nil, which allows anything, if there is no pattern that it can use.
func readPattern(r *report, at *node) *pattern {
	if !r.is(at, scalar) {
		return nil
	}
	if len(at.text) > maxPatternBytes {
		r.problem(at, "is longer than the limit of %d bytes; shorten it", maxPatternBytes)
		return nil
	}
	translated := fromJava(at.text)
	if _, err := regexp2.Compile(translated, regexp2.RE2); err != nil {
		r.problem(at, "Muster cannot read this regular expression (%.200v); correct it, or write it without possessive quantifiers", err)
		return nil
	}
	return &pattern{at.text, translated}
}

// fromJava rewrites \Q…\E, the POSIX classes, and classes' unions and intersections, which regexp2 does not know.
func fromJava(java string) string {
	var out strings.Builder
	inClass := false
	for java != "" {
		if inside, opens := strings.CutPrefix(java, "["); opens && !inClass {
			if class, rest, closed := classFromJava(inside); closed {
				out.WriteString(class)
				java = rest
				continue
			}
		}
		var piece string
		piece, java = pieceFromJava(java, inClass)
		if piece == "[" || piece == "]" { // of a class that Java would refuse, such as [[]
			inClass = piece == "["
		}
		out.WriteString(piece)
	}
	return out.String()
}

// pieceFromJava translates the first character or escape.
func pieceFromJava(java string, inClass bool) (piece, rest string) {
	width := 1
	if java[0] == '\\' {
		width = min(2, len(java))
	}
	piece, rest = java[:width], java[width:]
	switch piece {
	case `\Q`:
		piece, rest, _ = strings.Cut(rest, `\E`)
		return regexp2.Escape(piece), rest
	case `\p`:
		for _, class := range posixClasses {
			after, found := strings.CutPrefix(rest, "{"+class[0]+"}")
			if found && inClass {
				return class[1], after
			} else if found {
				return "[" + class[1] + "]", after
			}
		}
	}
	return piece, rest
}

// classFromJava translates a class from just after its opening bracket. In Java
// a class may hold others, as in [a-c[x-z]], and intersect them, as in [a-z&&[^aeiou]].
func classFromJava(java string) (class, rest string, closed bool) {
	rest, negated := strings.CutPrefix(java, "^")
	var conditions string
	for first := true; ; first = false {
		var operand string
		operand, rest, closed = unionFromJava(rest, first)
		if !closed {
			return "", "", false
		}
		if operand != "" {
			conditions += "(?=" + operand + ")"
		}
		if rest[0] == ']' {
			break
		}
		rest = rest[len("&&"):]
	}
	if negated {
		conditions = "(?!" + conditions + ")"
	}
	return "(?:" + conditions + `[\s\S])`, rest[len("]"):], true
}

// unionFromJava translates a class's members up to the next && or its closing
// bracket, with which rest then starts. A bracket that comes first in a class is a member.
func unionFromJava(java string, first bool) (union, rest string, closed bool) {
	var plain string
	var members []string
	for rest = java; !strings.HasPrefix(rest, "&&") && (!strings.HasPrefix(rest, "]") || first && rest == java); {
		var member string
		switch {
		case rest == "":
			return "", "", false
		case rest[0] == '[':
			member, rest, closed = classFromJava(rest[1:])
			if !closed {
				return "", "", false
			}
			members = append(members, member)
		case rest[0] == '^':
			plain, rest = plain+`\^`, rest[1:]
		default:
			member, rest = pieceFromJava(rest, true)
			plain += member
		}
	}
	if plain != "" {
		members = append(members, "["+plain+"]")
	}
	return strings.Join(members, "|"), rest, true
}

// patternClock is the time that a template's patterns may still take.
type patternClock struct{ left time.Duration }

func (p *pattern) violation(text string, clock *patternClock) string {
	if p == nil || clock.left < 0 {
		return "" // the pattern that used up the time has been reported
	}
	start := time.Now()
	whole, err := regexp2.Compile(`\A(?:`+p.translated+`)\z`, regexp2.RE2)
	if err != nil {
		return "cannot be checked, since its AllowedPattern ends inside a comment; remove the comment"
	}
	whole.MatchTimeout = clock.left
	matches, err := whole.MatchString(text)
	if clock.left -= time.Since(start); err != nil || clock.left < 0 {
		clock.left = -1
		return fmt.Sprintf("cannot be checked against its AllowedPattern within the limit of %s; simplify the pattern, and avoid a repeat inside a repeat", maxPatternTime)
	}
	if !matches {
		return fmt.Sprintf("must match %.300s", p.typed)
	}
	return ""
}
