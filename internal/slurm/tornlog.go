package slurm

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// slurmstepd logs through a ring buffer, and writes a line in two halves where that wraps around (cbuf_reader, in 24.11).
// A node's steps share one log, so those that end together tear each other's lines, as an array's tasks often do:
//
//	[time] [34.batch] job [time] [35.batch] job 34 completed with slurm_rc = 0, job_rc = 0
//	35 completed with slurm_rc = 0, job_rc = 256
//
// Nothing marks where a first half ends, so every cut is tried.

// tearSpan is how many lines may come between the halves of one.
const tearSpan = 16

// stampOf returns the time with which a line begins. A line without one begins with a second half, or with a first that is shorter than a time.
func stampOf(line string) (at time.Time, stamped bool) {
	const layout = "[2006-01-02T15:04:05.000-07:00] "
	at, err := time.Parse(layout, line[:min(len(line), len(layout))])
	return at, err == nil && len(line) >= len(layout)
}

// readings returns the submatches of a message that is logged once, and that ends its line.
// If that is torn, there may be more than one way to read it, and all are returned.
func readings(lines []string, message *regexp.Regexp) [][]string {
	for n, line := range lines {
		if match := message.FindStringSubmatch(line); match != nil && isWhole(lines, n, match[0]) {
			return [][]string{match}
		}
	}
	matches := map[string][]string{} // by the whole message
	for n := range lines {
		for _, line := range possibleLines(lines, n) {
			if match := message.FindStringSubmatch(line); match != nil {
				matches[match[0]] = match
			}
		}
	}
	return slices.Collect(maps.Values(matches))
}

// isWhole reports whether a line is a time and a text, and nothing else. One that a second half follows may only look so.
func isWhole(lines []string, n int, text string) bool {
	_, afterStamp, _ := strings.Cut(lines[n], "] ")
	_, stamped := stampOf(lines[n])
	_, nextIsStamped := stampOf(lines[min(n+1, len(lines)-1)])
	return stamped && nextIsStamped && afterStamp == text
}

// possibleLines returns a line, and if it is a second half, all that may have been torn there. Most of that is nonsense.
func possibleLines(lines []string, n int) []string {
	possible := []string{lines[n]}
	if _, stamped := stampOf(lines[n]); !stamped {
		for _, earlier := range lines[max(0, n-tearSpan):n] {
			possible = append(possible, rejoined(earlier, lines[n])...)
		}
	}
	return possible
}

// rejoined returns what may have been torn into an earlier line and a second half that stands alone.
func rejoined(earlier, secondHalf string) (lines []string) {
	for cut := 1; cut < len(earlier); cut++ {
		firstHalf := earlier[:cut]
		lines = append(lines, firstHalf+secondHalf)
		if earlier[cut] != '[' {
			continue
		}
		// The line that the second half ends may begin here, and be cut in turn by the rest of the first.
		for resumed := cut + 1; resumed < len(earlier); resumed++ {
			if _, stamped := stampOf(earlier[cut:resumed] + secondHalf); stamped {
				lines = append(lines, firstHalf+earlier[resumed:])
			}
		}
	}
	return lines
}
