package fault

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns " (did you mean a or b?)" for the known words nearest to a
// mistyped one, or "" if none is near.
func Suggest(word string, known []string) string {
	const most, longestWord = 3, 100
	if len(word) > longestWord {
		return ""
	}
	distance := map[string]int{}
	var near []string
	for _, k := range known {
		d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(k))
		if d <= max(2, len(word)/3) {
			distance[k] = d
			near = append(near, k)
		}
	}
	if len(near) == 0 {
		return ""
	}
	slices.SortFunc(near, func(a, b string) int {
		return cmp.Or(cmp.Compare(distance[a], distance[b]), cmp.Compare(a, b))
	})
	return " (did you mean " + strings.Join(near[:min(most, len(near))], " or ") + "?)"
}
