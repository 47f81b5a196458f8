package diagnosis

import (
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// wantTimeline compares the events from a cursor on with what is wanted, and returns the cursor after them.
func (l *lab) wantTimeline(instance *cluster.Instance, from Cursor, want string) Cursor {
	l.t.Helper()
	timeline, err := TimelineOf(instance, l.BootLogs, from)
	var got []string
	for _, event := range timeline.Events {
		if event.Kind == Milestone {
			got = append(got, event.Status+" "+string(event.Reason))
		} else {
			got = append(got, event.Text)
		}
	}
	if strings.Join(got, ", ") != want || err != nil {
		l.t.Errorf("got %q, %v; want %s", got, err, want)
	}
	return timeline.Next
}

func TestFollowingATimelineGivesEachEventOnceAndInOrder(t *testing.T) {
	l := newLab(t)
	instance := l.launch("compute-1", cluster.Booting, 9*time.Minute)
	instance.Reason = cluster.SchedulerRequested
	instance.RegisteredAt = time.Now().Add(-7 * time.Minute)
	l.log(instance.ID, step(link.EntryOutput, "hook", "before", 8*time.Minute), step(link.EntryOutput, "setup", "after", 6*time.Minute))
	next := l.wantTimeline(instance, Cursor{}, "LAUNCHED SCHEDULER_REQUESTED, before, REGISTERED REGISTER_SUCCESS, after")
	next = l.wantTimeline(instance, next, "")

	instance.State = cluster.Terminated
	instance.JoinedAt = time.Now().Add(-5 * time.Minute)
	instance.EndingAt = time.Now().Add(-4 * time.Minute)
	instance.EndedAt = time.Now().Add(-2 * time.Minute)
	instance.LaunchReason, instance.Reason = instance.Reason, cluster.UnhealthyNode
	l.log(instance.ID, step(link.EntryOutput, "shutdown", "goodbye", 3*time.Minute))
	l.wantTimeline(instance, next, "ACTIVE BOOTSTRAP_SUCCESS, goodbye, TERMINATED UNHEALTHY_NODE")
}

func TestATimelineWithoutABootLog(t *testing.T) {
	l := newLab(t)
	instance := l.launch("compute-1", cluster.Terminated, time.Hour)
	instance.EndingAt = time.Now().Add(-time.Minute)
	instance.EndedAt = instance.EndingAt
	instance.LaunchReason, instance.Reason = cluster.SchedulerRequested, cluster.InsufficientCapacity
	l.wantTimeline(instance, Cursor{}, "LAUNCHED SCHEDULER_REQUESTED, LAUNCH_FAILED INSUFFICIENT_CAPACITY")

	// An instance that registered did have a boot log, so that has been pruned.
	instance.RegisteredAt = instance.LaunchedAt
	instance.Reason = cluster.UnhealthyNode
	l.wantTimeline(instance, Cursor{}, "LAUNCHED SCHEDULER_REQUESTED, REGISTERED REGISTER_SUCCESS, TERMINATED UNHEALTHY_NODE, "+
		"its output is no longer kept; boot.evidenceDays and boot.evidenceMiB in muster.yaml set the bounds")
}
