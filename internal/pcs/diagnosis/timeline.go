package diagnosis

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Event is an entry of an instance's boot log, or a milestone that the server saw.
type Event struct {
	link.Entry
	// Status and Reason are a milestone's codes in PCS's scaling log.
	Status string         `json:"status,omitempty"`
	Reason cluster.Reason `json:"reason,omitempty"`
}

// Milestone is the kind of an Event that has a Status.
const Milestone link.EntryKind = "milestone"

// Cursor is a place in a timeline. The zero Cursor is its start.
type Cursor struct {
	// Offset is the place in the boot log, and Milestones is how many of those have been given.
	Offset     int64 `json:"offset"`
	Milestones int   `json:"milestones"`
}

// Timeline is a part of an instance's history, in order.
type Timeline struct {
	Events []Event `json:"events"`
	Next   Cursor  `json:"next"`
	// More is true if further events can be read at once.
	More bool `json:"more"`
}

const pageBytes = 1 << 20

// TimelineOf returns an instance's timeline from a cursor: its boot log, with its milestones merged in by their times.
func TimelineOf(i *cluster.Instance, bootLogs bootlog.Store, from Cursor) (Timeline, error) {
	page, err := bootLogs.Read(i.ClusterID, i.ID, from.Offset, pageBytes)
	t := Timeline{Events: []Event{}, Next: Cursor{page.Next, from.Milestones}, More: page.More}
	milestones := milestonesOf(i)
	takeMilestones := func(before time.Time) {
		for t.Next.Milestones < len(milestones) && milestones[t.Next.Milestones].Time.Before(before) {
			t.Events = append(t.Events, milestones[t.Next.Milestones])
			t.Next.Milestones++
		}
	}
	for _, entry := range page.Entries {
		takeMilestones(entry.Time)
		t.Events = append(t.Events, Event{Entry: entry})
	}
	if !page.More {
		takeMilestones(time.Now())
	}
	// A node that registered has written a boot log. If there is none now, it has been pruned.
	if page.Next == 0 && i.Compute.GroupID != "" && i.State == cluster.Terminated && !i.RegisteredAt.IsZero() {
		t.Events = append(t.Events, Event{Entry: link.Entry{
			Time: i.EndedAt, Kind: link.EntryInfo,
			Text: "its output is no longer kept; boot.evidenceDays and boot.evidenceMiB in muster.yaml set the bounds",
		}})
	}
	return t, err
}

// milestonesOf returns the milestones that an instance has reached. Its state only moves
// forward, so the list only grows at its end, and a Cursor can count its place in it.
func milestonesOf(i *cluster.Instance) []Event {
	milestone := func(at time.Time, status string, reason cluster.Reason, text string) Event {
		return Event{link.Entry{Time: at, Kind: Milestone, Text: text}, status, reason}
	}
	// Reason is why the instance was launched until it is to end, and from then on why it ends.
	launchReason := i.Reason
	if !i.EndingAt.IsZero() {
		launchReason = i.LaunchReason
	}
	ending := "TERMINATED"
	if i.Reason == cluster.InsufficientCapacity || i.Reason == cluster.LaunchError {
		ending = "LAUNCH_FAILED"
	}
	return slices.DeleteFunc([]Event{
		milestone(i.LaunchedAt, "LAUNCHED", launchReason, cmp.Or(i.Compute.Type, string(i.Role))),
		milestone(i.RegisteredAt, "REGISTERED", "REGISTER_SUCCESS", ""),
		milestone(i.JoinedAt, "ACTIVE", "BOOTSTRAP_SUCCESS", ""),
		milestone(i.EndedAt, ending, i.Reason, i.Detail),
	}, func(e Event) bool { return e.Time.IsZero() })
}
