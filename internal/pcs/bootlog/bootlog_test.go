package bootlog

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

func open(t *testing.T, s Store, id string, heed func(link.Entry) error) *Copy {
	t.Helper()
	c, err := s.Open("pcs_c", id, heed)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func ignore(link.Entry) error { return nil }

// However the stream is cut, a copy that carries on from its offset has each entry once.
func TestCopyCarriesOnFromAnyCut(t *testing.T) {
	const journal = `{"text":"one"}` + "\nnot an entry\n" + `{"text":"two"}` + "\n"
	for cut := range len(journal) {
		s, heeded := New(t.TempDir(), nil), ""
		heed := func(e link.Entry) error { heeded += e.Text; return nil }
		_, firstErr := open(t, s, "i", heed).Write([]byte(journal[:cut]))
		second := open(t, s, "i", heed)
		_, secondErr := second.Write([]byte(journal[second.Offset():]))
		entries, err := s.All("pcs_c", "i")
		if err = errors.Join(firstErr, secondErr, err); err != nil || heeded != "onetwo" || len(entries) != 2 {
			t.Fatalf("cut at %d: heeded %q, stored %v, error %v", cut, heeded, entries, err)
		}
	}
}

func TestEntryThatWasNotHeededIsNotStored(t *testing.T) {
	c := open(t, New(t.TempDir(), nil), "i", func(link.Entry) error { return os.ErrClosed })
	if _, err := c.Write([]byte("{}\n")); !errors.Is(err, os.ErrClosed) || c.Offset() != 0 {
		t.Fatalf("got %v at offset %d", err, c.Offset())
	}
}

func TestNodeCannotFillTheDisk(t *testing.T) {
	for _, piece := range []string{strings.Repeat("x", 1<<16), strings.Repeat("x", 1<<16) + "\n"} {
		c := open(t, New(t.TempDir(), nil), "i", ignore)
		var err error
		for range 2 * link.MaxBootLogBytes / len(piece) {
			if _, err = c.Write([]byte(piece)); err != nil {
				break
			}
		}
		if !errors.Is(err, ErrFull) || c.Offset() > link.MaxBootLogBytes {
			t.Errorf("got %v with %d bytes stored", err, c.Offset())
		}
	}
}

func TestPrune(t *testing.T) {
	now := time.Now()
	for keep, want := range map[Retention]string{
		{100 * time.Hour, 100}: "live old middle new",
		{36 * time.Hour, 100}:  "live middle new",
		{100 * time.Hour, 6}:   "live new",
	} {
		s, ids := New(t.TempDir(), nil), []string{"live", "old", "middle", "new"}
		for i, id := range append(ids, "foreign") {
			id = strings.Replace("i-"+id, "i-foreign", "notes", 1)
			_, err := open(t, s, id, ignore).Write([]byte("{}\n"))
			if err = errors.Join(err, os.Chtimes(s.path("pcs_c", id), now, now.AddDate(0, 0, i%len(ids)-3))); err != nil {
				t.Fatal(err)
			}
		}
		if err := s.Prune(keep, now, func(id string) bool { return id == "i-live" }); err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(s.path("pcs_c", "notes")); err != nil {
			t.Errorf("a file that is no instance's journal is gone: %v", err)
		}
		left := ""
		for _, id := range ids {
			if entries, _ := s.All("pcs_c", "i-"+id); len(entries) > 0 {
				left += fmt.Sprint(" ", id)
			}
		}
		if left != " "+want {
			t.Errorf("%v keeps%s, want %s", keep, left, want)
		}
	}
}
