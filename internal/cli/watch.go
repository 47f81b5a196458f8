package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

const watchInterval = time.Second

// watch shows what view returns until the context ends. On a terminal it redraws
// the screen; elsewhere it prints the whole again whenever that has changed.
// A failure is shown like any other view, as the server may be restarting.
func watch(ctx context.Context, out io.Writer, view func() (string, error)) error {
	last := ""
	for {
		began := time.Now()
		text, failure := view()
		if ctx.Err() != nil {
			return nil
		}
		if failure != nil {
			text = printable(failure.Error()) + "\n"
		}
		var err error
		if columns, rows, isTerminal := terminalSize(out); isTerminal {
			_, err = io.WriteString(out, redraw(text, columns, rows))
		} else if text != last {
			_, err = fmt.Fprintf(out, "%s\n%s\n", time.Now().Format(time.RFC3339), text)
		}
		if err != nil || !retry.Sleep(ctx, watchInterval-time.Since(began)) {
			return err
		}
		last = text
	}
}

// redraw writes over the last screen, as clearing it first would flicker.
func redraw(text string, columns, rows int) string {
	const home, eraseLine, eraseBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	if room := max(rows-1, 2); len(lines) > room {
		lines = append(lines[:room-1], fmt.Sprintf("... and %d more lines", len(lines)-room+1))
	}
	screen := home
	for _, line := range lines {
		screen += shorten(line, columns-1) + eraseLine + "\n"
	}
	return screen + eraseBelow
}
