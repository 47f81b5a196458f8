package bootlog

import (
	"bufio"
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

func TestTheServerReadsOnFromItsOffsetAfterAReboot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	var plain strings.Builder
	first, err := Open(path, &plain)
	if err != nil {
		t.Fatal(err)
	}
	first.Info("one")
	offset := first.size
	first.Add(link.Entry{Kind: link.EntryOutput, Text: "two"})

	second, err := Open(path, &plain)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	from, to := io.Pipe()
	go func() { to.CloseWithError(second.Follow(ctx, offset, to)) }()
	lines := bufio.NewScanner(from)
	expect := func(text string) {
		t.Helper()
		if !lines.Scan() || !strings.Contains(lines.Text(), `"text":"`+text+`"`) {
			t.Fatalf("got %q (%v), want the entry %q", lines.Text(), lines.Err(), text)
		}
	}
	expect("two")
	second.Info("three")
	expect("three")
	cancel()
	if lines.Scan() || lines.Err() != nil {
		t.Errorf("after the end: %q, %v", lines.Text(), lines.Err())
	}
	if got := plain.String(); strings.Count(got, "\n") != 2 || strings.Contains(got, "two") {
		t.Errorf("the plain log has %q, want every entry but output", got)
	}
}
