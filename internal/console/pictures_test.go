package console

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/diagnosis"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

func TestAChartLeavesAGapWhereNothingIsKnown(t *testing.T) {
	busy := func(at, n int) history.Point { return history.Point{Time: second(at), Counts: history.Counts{Busy: n}} }
	c := plot("Nodes", history.Series{Since: epoch, Until: second(10), StepSeconds: 1, Points: []history.Point{busy(0, 1), busy(1, 1), busy(2, 3), busy(8, 3)}},
		measure{of: func(c history.Counts) int { return c.Busy }})
	if want := "M0.0 3H200.0V1H300.0M800.0 1H900.0"; c.top != 4 || c.layers[0].edge != want {
		t.Errorf("got %q under %d, want %q under 4", c.layers[0].edge, c.top, want)
	}
}

func stepEvent(at int, kind link.EntryKind, name, text string) diagnosis.Event {
	return diagnosis.Event{Entry: link.Entry{Time: second(at), Kind: kind, Stage: link.StageBootstrapped, Name: name, Text: text, ExitCode: new(len(text))}}
}

func TestAFailedBootEndsAtItsScript(t *testing.T) {
	b := boot{instance: client.Node{State: cluster.Terminated, LaunchedAt: epoch, EndedAt: second(60)}}
	for _, event := range []diagnosis.Event{
		{Entry: link.Entry{Time: second(1), Kind: diagnosis.Milestone}, Status: "REGISTERED"},
		stepEvent(1, link.EntryStart, "good", ""), stepEvent(3, link.EntryEnd, "good", ""),
		stepEvent(3, link.EntryStart, "bad", ""), stepEvent(4, link.EntryEnd, "bad", "oh"), stepEvent(4, link.EntryFailed, "bad", "it failed"),
	} {
		b.add(event)
	}
	bars, length := b.waterfall()
	const stage, s = string(link.StageBootstrapped), time.Second
	want := []bar{{"Launch and register", "", 0, s, toneQuiet}, {"good", stage, s, 3 * s, toneGood}, {"bad", stage, 3 * s, 4 * s, toneBad}}
	if !slices.Equal(bars, want) || length != 4*s {
		t.Errorf("got %v in %s, want %v", bars, length, want)
	}
}

func TestALongJournalIsShownByItsEnd(t *testing.T) {
	var b boot
	for range mostRecords + 4 {
		b.add(stepEvent(0, link.EntryInfo, "", "noise"))
	}
	b.add(stepEvent(0, link.EntryStart, "loud", ""))
	b.add(stepEvent(0, link.EntryOutput, "loud", strings.Repeat("x", 2*mostOutputBytes)))
	b.add(stepEvent(0, link.EntryOutput, "loud", "last words"))
	last := b.records[len(b.records)-1]
	if len(b.records) != mostRecords || b.dropped != 5 || !last.cut || len(last.output) != mostOutputBytes || !strings.HasSuffix(last.output, "last words") {
		t.Errorf("kept %d records and %d bytes, and dropped %d", len(b.records), len(last.output), b.dropped)
	}
}

func TestOutputKeepsItsLinesAndShowsItsEscapes(t *testing.T) {
	if got, want := visibleOutput("\x1b[1;31ma\x1b[0m\tb\r\n10%\r20%\x1b[2J\u202e\xff\x1b["), "a    b\n10%\n20%␛[2J��␛[\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
