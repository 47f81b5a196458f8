// Package bootlogtest reads a boot log as the server does, for tests.
package bootlogtest

import (
	"context"
	"encoding/json"
	"io"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/bootlog"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Reader reads each entry of a boot log once.
type Reader struct {
	t       *testing.T
	entries *json.Decoder
}

// Follow starts at the first entry. It follows the log for a minute at most, so that a test fails and does not hang.
func Follow(t *testing.T, log *bootlog.Log) *Reader {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	from, to := io.Pipe()
	t.Cleanup(func() {
		cancel()
		_ = from.Close()
	})
	go func() { to.CloseWithError(log.Follow(ctx, 0, to)) }()
	return &Reader{t, json.NewDecoder(from)}
}

// Until waits for an entry that isLast accepts, and returns all up to and including it.
func (r *Reader) Until(isLast func(link.Entry) bool) (entries []link.Entry) {
	r.t.Helper()
	for {
		var entry link.Entry
		if err := r.entries.Decode(&entry); err != nil {
			r.t.Fatalf("the awaited entry did not come (%v) after %+v", err, entries)
		}
		entries = append(entries, entry)
		if isLast(entry) {
			return entries
		}
	}
}

// Output joins the output that entries have.
func Output(entries []link.Entry) (output string) {
	for _, entry := range entries {
		if entry.Kind == link.EntryOutput {
			output += entry.Text
		}
	}
	return output
}
