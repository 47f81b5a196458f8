package userdata

import (
	"fmt"
	"slices"
	"strings"
)

// maxSentences bounds what is said of one user data.
const maxSentences = 30

// place is where something stands in user data.
type place struct {
	// within names the encoded part that line counts in. It is empty for the user data itself.
	within string
	line   int
}

func (p place) down(lines int) place { return place{p.within, p.line + lines} }

func (p place) String() string {
	if p.within == "" {
		return fmt.Sprintf("line %d", p.line)
	}
	return fmt.Sprintf("line %d of %s", p.line, p.within)
}

// report collects what there is to say of user data.
type report struct {
	// faults are mistakes that keep something from running.
	faults  []error
	notices []string
	// mistakes counts faults, also those that there was no room to keep.
	mistakes int
	cut      bool
}

type mistake string

func (m mistake) Error() string { return string(m) }

func (r *report) fault(at place, format string, args ...any) {
	r.mistakes++
	if len(r.faults) == maxSentences {
		r.cut = true
	} else if m := error(mistake(sentence(at, format, args))); !slices.Contains(r.faults, m) {
		r.faults = append(r.faults, m)
	}
}

func (r *report) notice(at place, format string, args ...any) {
	if len(r.notices) == maxSentences {
		r.cut = true
	} else if s := sentence(at, format, args); !slices.Contains(r.notices, s) {
		r.notices = append(r.notices, s)
	}
}

// sentence is one line of bounded length, whatever of the user's it quotes.
func sentence(at place, format string, args []any) string {
	text := fmt.Sprintf("User data, %s: %.400s.", at, fmt.Sprintf(format, args...))
	return strings.Map(func(r rune) rune {
		if r < ' ' || r == 0x7f {
			return ' '
		}
		return r
	}, text)
}

func (r *report) sentences() []string {
	var all []string
	for _, err := range r.faults {
		all = append(all, err.Error())
	}
	all = append(all, r.notices...)
	if r.cut {
		all = append(all, "User data has more to mend than is listed.")
	}
	return all
}
