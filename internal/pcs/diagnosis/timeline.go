// Package diagnosis answers an operator's two questions: what happened to an
// instance, and why a job waits or a group launches nothing. It changes nothing.
//
// Its types are printed under --json, so members may be added, never changed.
package diagnosis

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/bootlog"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Event is an entry of an instance's journal, or a milestone that the server saw.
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
	Offset     int64 `json:"offset"`
	Milestones int   `json:"milestones"`
}

// Timeline is a part of an instance's history, in order.
type Timeline struct {
	Events []Event `json:"events"`
	Next   Cursor  `json:"next"`
	// More says that what follows is there already.
	More bool `json:"more"`
}

const pageBytes = 1 << 20

// TimelineOf returns an instance's timeline from a cursor.
func TimelineOf(i *cluster.Instance, journals bootlog.Store, from Cursor) (Timeline, error) {
	page, err := journals.Read(i.ClusterID, i.ID, from.Offset, pageBytes)
	t := Timeline{Events: []Event{}, Next: Cursor{page.Next, from.Milestones}, More: page.More}
	milestones := milestonesOf(i)
	takeMilestones := func(before time.Time) {
		for ; t.Next.Milestones < len(milestones) && milestones[t.Next.Milestones].Time.Before(before); t.Next.Milestones++ {
			t.Events = append(t.Events, milestones[t.Next.Milestones])
		}
	}
	for _, entry := range page.Entries {
		takeMilestones(entry.Time)
		t.Events = append(t.Events, Event{Entry: entry})
	}
	if !page.More {
		takeMilestones(time.Now())
	}
	if page.Next == 0 && i.Compute.GroupID != "" && i.State == cluster.Terminated && !i.RegisteredAt.IsZero() {
		t.Events = append(t.Events, Event{Entry: link.Entry{
			Time: i.EndedAt, Kind: link.EntryInfo, Text: "its output is no longer kept; boot.evidenceDays and boot.evidenceMiB in muster.yaml set the bounds",
		}})
	}
	return t, err
}

// milestonesOf only ever grows at its end, as an instance's state only moves forward.
func milestonesOf(i *cluster.Instance) []Event {
	milestone := func(at time.Time, status string, reason cluster.Reason, text string) Event {
		return Event{link.Entry{Time: at, Kind: Milestone, Text: text}, status, reason}
	}
	launchReason, ending := i.Reason, "TERMINATED"
	if !i.EndingAt.IsZero() {
		launchReason = i.LaunchReason
	}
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
