package bootlog

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/mask"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// A follower reads each entry before the next is written, and a later reader takes them a page each.
func TestAValueThatIsSplitOverEntriesAndPagesIsMasked(t *testing.T) {
	const secret = "hunter2-is-the-secret"
	sensitive := new(mask.Set)
	sensitive.Add(secret)
	s := New(t.TempDir(), sensitive)
	readOn := func(offset *int64) string {
		page, err := s.Read("pcs_c", "i-1", *offset, 1)
		if err != nil || len(page.Entries) != 1 {
			t.Fatalf("got %v, %v", page, err)
		}
		*offset = page.Next
		return page.Entries[0].Text
	}
	journal, pieces := open(t, s, "i-1", ignore), strings.Split("a "+secret+" b", "")
	var followed, paged string
	var follower, pager int64
	for _, piece := range pieces {
		entry := link.Entry{Kind: link.EntryOutput, Stage: link.StageUserData, Name: "part", Text: piece}
		if err := json.NewEncoder(journal).Encode(entry); err != nil {
			t.Fatal(err)
		}
		followed += readOn(&follower)
	}
	for range pieces {
		paged += readOn(&pager)
	}
	if paged != "a **** b" {
		t.Errorf("page by page: %q", paged)
	}
	if followed != "a hu b" { // two characters could be the start of anything
		t.Errorf("as it was written: %q", followed)
	}
}
