package spool

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// drain reads to the end, as the server does.
func drain(t *testing.T, d Dir, from *link.SpoolPosition) (records []string, dropped bool) {
	t.Helper()
	for more := true; more; {
		page, err := d.Read(*from)
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, strings.Fields(string(page.Lines))...)
		*from, more, dropped = page.Next, page.More, dropped || page.Dropped
	}
	return records, dropped
}

func appendNumbers(t *testing.T, w *Writer, from, to int) (records []string) {
	for n := from; n < to; n++ {
		records = append(records, strconv.Itoa(n))
		if err := w.Append([]byte(strconv.Itoa(n))); err != nil {
			t.Error(err)
		}
	}
	return records
}

func TestAReaderBesideRotationAndRestartsGetsEachRecordOnce(t *testing.T) {
	d, done := Dir(t.TempDir()), make(chan struct{})
	var want, got []string
	go func() {
		defer close(done)
		for n := 0; n < 3000; n += 300 {
			want = append(want, appendNumbers(t, &Writer{Dir: d, SegmentBytes: 500}, n, n+300)...)
		}
	}()
	var position link.SpoolPosition
	for writing := true; writing; {
		select {
		case <-done:
			writing = false
		default:
		}
		records, _ := drain(t, d, &position)
		got = append(got, records...)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("read %d of %d records", len(got), len(want))
	}
	if again, _ := drain(t, d, &link.SpoolPosition{}); !slices.Equal(again, want) {
		t.Fatalf("a restored server read %d of %d records", len(again), len(want))
	}
}

func TestATornRecordSpoilsNoOther(t *testing.T) {
	w := &Writer{Dir: Dir(t.TempDir()), SegmentBytes: 1000}
	appendNumbers(t, w, 0, 1)
	_, _ = w.file.WriteString("\ntorn")
	var position link.SpoolPosition
	before, _ := drain(t, w.Dir, &position)
	appendNumbers(t, w, 1, 2)
	if after, _ := drain(t, w.Dir, &position); !slices.Equal(before, []string{"0"}) || !slices.Equal(after, []string{"torn", "1"}) {
		t.Fatalf("read %q and then %q", before, after)
	}
}

func TestTrimDropsTheOldestAndTheReaderIsTold(t *testing.T) {
	w := &Writer{Dir: Dir(t.TempDir()), SegmentBytes: 1}
	var position link.SpoolPosition
	appendNumbers(t, w, 0, 1)
	drain(t, w.Dir, &position)
	appendNumbers(t, w, 1, 10)
	if err := w.Dir.Trim(2 * 4096); err != nil {
		t.Fatal(err)
	}
	files, _ := os.ReadDir(string(w.Dir))
	if records, dropped := drain(t, w.Dir, &position); len(files) != 2 || !dropped || !slices.Equal(records, []string{"8", "9"}) {
		t.Fatalf("%d files have %q; dropped: %t", len(files), records, dropped)
	}
}
