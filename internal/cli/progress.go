package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// follow shows a stack's latest operation until it has ended, and returns the stack as it then is.
func follow(ctx context.Context, c connection, name, id string, out io.Writer) (detail client.StackDetail, err error) {
	view := newProgress(out)
	defer view.erase()
	for request := (client.FollowRequest{Stack: id}); ; {
		update, err := client.FollowStack.Call(ctx, c, request)
		if err != nil {
			return detail, lostSight(err, name)
		}
		view.show(update.Events, time.Now())
		if update.Done {
			return client.GetStack.Call(ctx, c, client.StackRequest{Stack: id})
		}
		request.Cursor = update.Cursor
	}
}

// lostSight explains that an operation outlives both the command and the server.
func lostSight(err error, name string) error {
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("interrupted, but the server carries on; follow it with `muster stacks %s --follow`", name)
	}
	return fmt.Errorf("%w\nThe work carries on whenever the server runs (`muster up`); follow it with `muster stacks %s --follow`", err, name)
}

// progress prints a line as each step ends. The steps under way are in a last
// line that a terminal rewrites, and that is printed now and then elsewhere.
type progress struct {
	out    io.Writer
	screen func() (columns, rows int, isTerminal bool)

	began, lastLine time.Time
	underWay        []client.Event
	// updated has the resources for which a deletion is that of what they replaced.
	updated []string
}

// quietSpell is how long a log goes without a line before it says what is awaited.
const quietSpell = 10 * time.Second

func newProgress(out io.Writer) *progress {
	return &progress{out: out, lastLine: time.Now(), screen: func() (int, int, bool) { return terminalSize(out) }}
}

func (p *progress) write(text string) { _, _ = io.WriteString(p.out, text) } // the work goes on, seen or not

func (p *progress) erase() {
	if _, _, isTerminal := p.screen(); isTerminal {
		p.write("\r\x1b[K")
	}
}

func (p *progress) show(events []client.Event, now time.Time) {
	p.erase()
	for _, e := range events {
		if p.began.IsZero() {
			p.began = e.Time
		}
		p.underWay = slices.DeleteFunc(p.underWay, func(other client.Event) bool { return other.Name == e.Name })
		if e.Name != "" && e.Status.Busy() {
			p.underWay = append(p.underWay, e)
		} else if line := describeStep(e); line != "" {
			if e.Status == stack.UpdateComplete {
				p.updated = append(p.updated, e.Name)
			} else if e.Status == stack.DeleteComplete && slices.Contains(p.updated, e.Name) {
				line += ": the one that was replaced"
			}
			p.write(p.stamp(e.Time) + line + "\n")
			p.lastLine = now
		}
	}
	if len(p.underWay) == 0 {
		return
	}
	names := each(p.underWay, func(e client.Event) string { return e.Name })
	line := p.stamp(now) + printable("waiting for "+fault.SomeOf(names, maxNamesShown))
	if columns, _, isTerminal := p.screen(); isTerminal {
		p.write(shorten(line, columns-1)) // a line that wrapped could not be rewritten
	} else if now.Sub(p.lastLine) >= quietSpell {
		p.write(line + "\n")
		p.lastLine = now
	}
}

func (p *progress) stamp(at time.Time) string {
	return fmt.Sprintf("%6.1f s  ", at.Sub(p.began).Seconds())
}

// describeStep returns "" for an event that the lines around it make plain.
func describeStep(e client.Event) string {
	if e.Name == "" {
		switch e.Status {
		case stack.RollbackInProgress, stack.UpdateRollbackInProgress:
			return "rolling back"
		}
		return ""
	}
	if e.Status == stack.DeleteComplete && e.ID == "" { // it was never made
		return ""
	}
	word := cmp.Or(map[stack.Status]string{
		stack.CreateComplete: "created", stack.UpdateComplete: "updated", stack.DeleteComplete: "deleted", stack.DeleteSkipped: "kept",
	}[e.Status], string(e.Status))
	if e.Status.Failed() {
		word = "FAILED"
	}
	line := fmt.Sprintf("%-8s %s (%s)", word, e.Name, e.Type)
	if reason, _, _ := strings.Cut(e.Reason, "\n"); e.Status.Failed() {
		line += ": " + reason
	}
	return printable(line)
}
