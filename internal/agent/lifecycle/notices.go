package lifecycle

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Notice tells the user something in the boot log, and later on the node's group.
func (r *Runner) Notice(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	r.BootLog.Add(link.Entry{Kind: link.EntryNotice, Text: text})
	r.keepNotice(text)
}

// A group shows no more than this of a boot's notices.
const maxNotices = 20

func (r *Runner) keepNotice(text string) {
	if len(r.notices) < maxNotices && !slices.Contains(r.notices, text) {
		r.notices = append(r.notices, text)
	}
}

// Notices returns the notices of the boot so far.
func (r *Runner) Notices() []string {
	r.logNewNotices()
	return r.notices
}

// newNotices returns what Muster's programs on the node have told since the last call.
func (r *Runner) newNotices() []string { return notice.Since(r.onDisk(notice.Path), &r.noticesRead) }

// logNewNotices takes up those that were told outside any step, and so are in no step's output.
func (r *Runner) logNewNotices() {
	for _, told := range r.newNotices() {
		r.Notice("%s", told)
	}
}
