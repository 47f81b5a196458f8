package fault

import (
	"fmt"
	"strings"
)

// SomeOf lists names for a message, and counts those after the first so many. A single name
// beyond them is shown too, as "and 1 more" would take as much room.
func SomeOf(names []string, shown int) string {
	if more := len(names) - shown; more > 1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), more)
	}
	return strings.Join(names, ", ")
}
