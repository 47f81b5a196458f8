package cli

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
)

func TestAPlanShowsTheInnermostValuesThatDiffer(t *testing.T) {
	long := strings.Repeat("x", 200)
	for _, c := range []struct {
		before, after string
		want          []string
	}{
		{`{"Max":4,"Min":0}`, `{"Max":8,"Min":0}`, []string{"P.Max: 4 -> 8"}},
		{`[{"A":1},{"A":2}]`, `[{"A":1},{"B":2}]`, []string{"P[1].A: 2 -> (none)", "P[1].B: (none) -> 2"}},
		{`["a"]`, `["a","b"]`, []string{`P: ["a"] -> ["a","b"]`}},
		{`"****"`, `"****"`, []string{"P changes"}},
		{`"` + long + `old"`, `"` + long + `new"`, []string{`P: ...` + long[:20] + `old" -> ...` + long[:20] + `new"`}},
	} {
		if got := describeProperty(client.PropertyChange{Name: "P", Before: []byte(c.before), After: []byte(c.after)}); !slices.Equal(got, c.want) {
			t.Errorf("%s to %s: got %q, want %q", c.before, c.after, got, c.want)
		}
	}
}

func TestProgressSaysWhatItWaitsFor(t *testing.T) {
	began := time.Now()
	event := func(name string, status stack.Status, reason string) client.Event {
		return client.Event{Time: began, StackResource: client.StackResource{Name: name, Type: "T", Status: status, Reason: reason}}
	}
	events := []client.Event{
		event("SlowResource", stack.CreateInProgress, ""), event("Bad", stack.CreateInProgress, ""), event("Bad", stack.CreateFailed, "no\x1b[2J\nmore"),
	}
	const failed = "   0.0 s  FAILED   Bad (T): no [2J\n"

	var log strings.Builder
	piped := newProgress(&log)
	piped.show(events, began)
	piped.show(nil, began.Add(time.Second))
	piped.show(nil, began.Add(quietSpell))
	if want := failed + "  10.0 s  waiting for SlowResource\n"; log.String() != want {
		t.Errorf("a log got %q, want %q", &log, want)
	}

	var screen strings.Builder
	terminal := progress{out: &screen, screen: func() (int, int, bool) { return 30, 24, true }}
	terminal.show(events, began)
	if want := "\r\x1b[K" + failed + "   0.0 s  waiting for Slow..."; screen.String() != want {
		t.Errorf("a terminal got %q, want %q", &screen, want)
	}
}
