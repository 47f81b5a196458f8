// Package notice lets any of Muster's programs on a node say that it did less
// than it was asked, or something that AWS would not.
package notice

import (
	"fmt"
	"os"
	"strings"
)

// Path collects the notices, one on each line, for the agent to send to the server.
const Path = "/run/muster-notices"

// Tell shows a notice, which is a whole sentence, in the output of the running
// script. Told by root during a boot, it is also shown on the node's group.
func Tell(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "muster: notice:", oneLine(format, args))
	Keep(format, args...)
}

func oneLine(format string, args []any) string {
	return strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
}

// Keep is Tell for what the script's output shows already.
func Keep(format string, args ...any) {
	if file, err := os.OpenFile(Path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err == nil {
		_, _ = fmt.Fprintln(file, oneLine(format, args)) // the user has been told either way
		_ = file.Close()
	}
}

// Since returns the notices past an offset in the file at path, which on a node is Path, and moves the offset on.
func Since(path string, offset *int) (notices []string) {
	text, _ := os.ReadFile(path) // until the first notice there is no file
	for line := range strings.Lines(string(text[min(*offset, len(text)):])) {
		notices = append(notices, strings.TrimSpace(line))
	}
	*offset = len(text)
	return notices
}
