package bootlog

import (
	"errors"
	"slices"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// contextBytes is how much is read on each side of a page. That is a whole entry, or enough small ones for any piece of a value.
const contextBytes = 64 << 10

// Read returns about limit bytes of a boot log from an offset. A missing boot log is empty.
//
// Other text is masked when a reply is sent. A step's output must be masked here, because an entry
// or a page may end in the middle of a sensitive value. So the entries around the page are read too.
func (s Store) Read(clusterID, instanceID string, offset, limit int64) (Page, error) {
	page, err := s.read(clusterID, instanceID, offset, limit)
	if err != nil || len(page.Entries) == 0 || s.sensitive.Empty() {
		return page, err
	}
	start := max(0, offset-contextBytes)
	before, beforeErr := s.read(clusterID, instanceID, start, offset-start)
	after, afterErr := s.read(clusterID, instanceID, page.Next, contextBytes)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return Page{}, err
	}
	all := slices.Concat(before.Entries, page.Entries, after.Entries)
	s.maskOutput(all)
	page.Entries = all[len(before.Entries):][:len(page.Entries)]
	return page, nil
}

// maskOutput masks each step's output as one text, up to the next entry of another kind about that step.
func (s Store) maskOutput(entries []link.Entry) {
	outputs := map[string][]*link.Entry{}
	finish := func(step string, hasEnded bool) {
		var chunks []string
		for _, entry := range outputs[step] {
			chunks = append(chunks, entry.Text)
		}
		for i, masked := range s.sensitive.Chunks(chunks, hasEnded) {
			outputs[step][i].Text = masked
		}
		delete(outputs, step)
	}
	for i, entry := range entries {
		if entry.Kind == link.EntryOutput {
			outputs[entry.Step()] = append(outputs[entry.Step()], &entries[i])
		} else {
			finish(entry.Step(), entry.Kind == link.EntryEnd)
		}
	}
	for step := range outputs {
		finish(step, false)
	}
}
