package simulation

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

var traceLines = flag.Int("sim.trace", 80, "how many lines of its trace a failure shows; 0 shows all")

// trace is what has happened, with the server's log in its midst. Goroutines may run in
// another order the next time, so a failure must be understood from its own trace.
type trace struct {
	mu     sync.Mutex
	events []event
	// nicknames stand in for instances' random ids: one-2#3 is the third instance of the node one-2.
	nicknames map[string]string
	launches  map[string]int // by host name
}

type event struct {
	at   time.Time
	text string
	// logged is true of a line of the server's log.
	logged bool
}

func newTrace() *trace { return &trace{nicknames: map[string]string{}, launches: map[string]int{}} }

func (t *trace) note(format string, args ...any) { t.add(fmt.Sprintf(format, args...), false) }

func (t *trace) add(text string, logged bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events, event{time.Now(), text, logged})
}

func (t *trace) nickname(id, host string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.nicknames[id] == "" {
		t.launches[host]++
		t.nicknames[id] = fmt.Sprintf("%s#%d", host, t.launches[host])
	}
}

// nameOf returns "" for an instance that no provider was asked to launch.
func (t *trace) nameOf(id string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.nicknames[id]
}

var instanceID = regexp.MustCompile(`\bi-[0-9a-f]{17}\b`)

func (t *trace) withNicknames(text string) string {
	return instanceID.ReplaceAllStringFunc(text, func(id string) string { return cmp.Or(t.nameOf(id), id) })
}

// lines returns the events that match, less those that only repeat the one before.
func (t *trace) lines(match func(event) bool) (lines []string) {
	t.mu.Lock()
	events := slices.Clone(t.events)
	t.mu.Unlock()
	events = slices.DeleteFunc(events, func(e event) bool { return !match(e) })
	for _, e := range slices.CompactFunc(events, func(a, b event) bool { return a.text == b.text }) {
		lines = append(lines, e.at.UTC().Format("15:04:05.000 ")+t.withNicknames(e.text))
	}
	return lines
}

// hasLogged reports whether the server's log has some words.
func (t *trace) hasLogged(words string) bool {
	return len(t.lines(func(e event) bool { return e.logged && strings.Contains(e.text, words) })) > 0
}

// logHandler puts the server's log in the trace.
type logHandler struct{ trace *trace }

func (logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (h logHandler) WithAttrs([]slog.Attr) slog.Handler             { return h }
func (h logHandler) WithGroup(string) slog.Handler                  { return h }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	if strings.HasPrefix(record.Message, "notice:") {
		return nil
	}
	words := []string{"    log:", record.Message}
	for attribute := range record.Attrs {
		words = append(words, attribute.String())
	}
	h.trace.add(strings.Join(words, " "), true)
	return nil
}

// fail shows the first failure only, as the rest follow from it.
func (s *sim) fail(format string, args ...any) {
	s.t.Helper()
	if s.t.Failed() {
		return
	}
	lines := s.lines(func(event) bool { return true })
	if *traceLines > 0 {
		lines = lines[max(0, len(lines)-*traceLines):]
	}
	s.t.Errorf("%s\n\nWhat happened, with %+v:\n%s\n\nHow things stand at %s:\n%s", s.withNicknames(fmt.Sprintf(format, args...)),
		s.layout, strings.Join(lines, "\n"), time.Now().UTC().Format("15:04:05.000"), s.withNicknames(s.describeWorld()))
}

func (s *sim) describeWorld() string {
	var text strings.Builder
	if snapshot := s.snapshot(); snapshot != nil {
		for _, g := range snapshot.Groups {
			fmt.Fprintf(&text, "group %s: %s, %+v, %d nodes in Slurm\n", g.Name, g.Status, g.Spec.Scaling, g.Nodes)
		}
		for _, i := range snapshot.Instances {
			fmt.Fprintf(&text, "record %s of %s: %s, %s %s\n", i.ID, i.Hostname, i.State, i.Reason, i.Detail)
		}
	}
	for _, m := range s.machines() {
		fmt.Fprintf(&text, "machine %s: runs %t, dead %t, terminating %t, stuck %t\n", m.id, m.runs(), m.dead, m.terminating, m.stuck)
	}
	for _, name := range slices.Sorted(maps.Keys(s.slurm.nodes)) {
		n := s.slurm.nodes[name]
		fmt.Fprintf(&text, "node %s: power %v, busy %t, down %t, drained %t, silent %t, to power down %t, fenced %t, reason %q\n",
			name, n.Power, n.Busy(), n.Down, n.Drained, n.Silent, n.PowerDownAsked, s.slurm.fenced[name], n.Reason)
	}
	for _, job := range s.slurm.jobs {
		if !job.finished() {
			fmt.Fprintf(&text, "job %d of %d nodes: %s on %s, interactive %t\n", job.ID, job.size, job.State, job.nodes, job.Interactive)
		}
	}
	for _, p := range s.problems.All() {
		fmt.Fprintf(&text, "problem %s: %s\n", p.Code, p.Cause)
	}
	return text.String()
}
