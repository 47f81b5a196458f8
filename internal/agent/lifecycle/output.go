package lifecycle

import (
	"fmt"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/agent/bootlog"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// The bounds on one step's output.
const (
	// The boot log gets the head as it is written, and the tail when the step ends.
	headBytes = 512 << 10
	tailBytes = 16 << 10
	// floodBytes is the most that the log on the node takes. A step that passes it is ended.
	floodBytes = 64 << 20
)

// output takes what a step writes. It is safe for concurrent use.
type output struct {
	bootLog *bootlog.Log
	step    link.Entry
	log     io.Writer
	// flooded is closed when floodBytes is passed.
	flooded chan struct{}

	mu sync.Mutex
	// total counts all bytes, and sent those that the boot log has had.
	total, sent int
	// held is the end of the unsent bytes.
	held []byte
	// clipping is true once only the tail is kept.
	clipping bool
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.total > floodBytes {
		return len(p), nil
	}
	o.total += len(p)
	if o.total > floodBytes {
		close(o.flooded)
	}
	_, _ = o.log.Write(p) // a full disk must not stop the boot log's copy

	o.held = append(o.held, p...)
	o.clipping = o.clipping || o.total > headBytes || o.bootLog.Crowded()
	if !o.clipping {
		o.send(wholeRunes(o.held))
	} else if extra := len(o.held) - tailBytes; extra > 0 {
		o.held = o.held[:copy(o.held, o.held[extra:])]
	}
	return len(p), nil
}

// wholeRunes is the length of p without a character that the next write will complete.
func wholeRunes(p []byte) int {
	for i := len(p) - 1; i >= max(0, len(p)-utf8.UTFMax); i-- {
		if utf8.RuneStart(p[i]) && !utf8.FullRune(p[i:]) {
			return i
		}
	}
	return len(p)
}

func (o *output) send(n int) {
	if n > 0 {
		o.add(link.EntryOutput, string(o.held[:n]))
	}
	o.sent, o.held = o.sent+n, o.held[:copy(o.held, o.held[n:])]
}

func (o *output) add(kind link.EntryKind, text string) {
	entry := o.step
	entry.Kind, entry.Text = kind, text
	o.bootLog.Add(entry)
}

// flush gives the boot log the tail. What the step left running in the
// background goes on writing to the node's log alone.
func (o *output) flush(logPath string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if missed := o.total - o.sent - len(o.held); missed > 0 {
		o.add(link.EntryInfo, fmt.Sprintf("%d bytes of output are left out here; the node has them in %s", missed, logPath))
	}
	o.send(len(o.held))
	o.clipping = true
}
