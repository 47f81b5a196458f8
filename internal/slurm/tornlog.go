package slurm

import (
	"maps"
	"regexp"
	"slices"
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

// parseTimestamp reads the time with which a line begins. A line that has none is taken for a second half.
func parseTimestamp(line string) (at time.Time, found bool) {
	const layout = "[2006-01-02T15:04:05.000-07:00] "
	at, err := time.Parse(layout, line[:min(len(line), len(layout))])
	return at, err == nil && len(line) >= len(layout) // Parse also takes an hour of one digit.
}

func hasTimestamp(line string) bool {
	_, found := parseTimestamp(line)
	return found
}

// candidateMatches returns the submatches of each different way in which a message can be read
// in a log. It looks for the first half of a torn line in so many lines before the second.
func candidateMatches(lines []string, message *regexp.Regexp, span int) [][]string {
	matches := map[string][]string{} // by the whole message
	for n, line := range lines {
		candidates := []string{line}
		if !hasTimestamp(line) {
			for _, earlier := range lines[max(0, n-span):n] {
				candidates = append(candidates, rejoin(earlier, line)...)
			}
		}
		for _, candidate := range candidates {
			if match := message.FindStringSubmatch(candidate); match != nil {
				matches[match[0]] = match
			}
		}
	}
	return slices.Collect(maps.Values(matches))
}

// rejoin returns every line that a second half and an earlier line could have been before they were torn. Most are nonsense.
func rejoin(earlier, secondHalf string) (lines []string) {
	for cut := 1; cut < len(earlier); cut++ {
		firstHalf := earlier[:cut]
		lines = append(lines, firstHalf+secondHalf)
		if earlier[cut] != '[' {
			continue
		}
		// Two torn lines can be written as A1 B1 A2, and then B2. If B1 begins here, this makes A of A1 and A2.
		for a2 := cut + 1; a2 < len(earlier); a2++ {
			if hasTimestamp(earlier[cut:a2] + secondHalf) {
				lines = append(lines, firstHalf+earlier[a2:])
			}
		}
	}
	return lines
}
