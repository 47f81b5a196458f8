package idmap

import (
	"fmt"
	"os"
	"strings"
	"sync"
)

// subordinate is how many ids package rootless has put at HostBase, or 0.
var subordinate = sync.OnceValue(func() int {
	text, _ := os.ReadFile("/proc/self/uid_map") // a kernel without it has no user namespaces
	for line := range strings.Lines(string(text)) {
		var r Range
		if _, err := fmt.Sscan(line, &r.Inside, &r.Outside, &r.Size); err == nil && r.Inside == HostBase {
			return int(r.Size)
		}
	}
	return 0
})

// Rootless reports whether this process is root only in a namespace of an
// ordinary user's, where that user's subordinate ids appear at HostBase.
func Rootless() bool { return subordinate() > 0 }

// Available is how many of its Size ids a node can really have.
func Available() int {
	if Rootless() {
		return subordinate()
	}
	return Size
}
