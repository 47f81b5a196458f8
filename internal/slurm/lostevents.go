package slurm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"
)

// Launch is the moment at which a run's prolog let it go. The agent logs it first, so no script starts unrecorded.
type Launch struct {
	Ref      JobRef    `json:"ref"`
	JobID    int       `json:"jobId"`
	Restarts int       `json:"restarts"`
	Node     string    `json:"node"`
	At       time.Time `json:"at"`
}

// LaunchesDir is the spool of them.
const LaunchesDir = ownStateDir + "/launches"

// Journals are the lines of the three logs that outlast a crash, from some time on.
type Journals struct{ Launches, Completions, Messages []byte }

// fate is the last that happened to a job, as far as the journals and its node tell.
type fate string

const (
	// launched is a run of which no end is known.
	launched fate = "launched"
	// cutShort is a launched run that its node has since lost, or that failed once Slurm had forgotten it.
	cutShort fate = "cutShort"
	// exited is a script that ended by itself.
	exited    fate = "exited"
	cancelled fate = "cancelled"
	// withdrawn is a waiting job that was cancelled. It leaves no record but the request, which a mere signal leaves too.
	withdrawn fate = "withdrawn"
	// requeued is a run that was ended so that the job would run again.
	requeued fate = "requeued"
	// interrupted is a run that lost its node, or was preempted. The job runs again if it allows that.
	interrupted fate = "interrupted"
)

func (f fate) isFinal() bool { return f == exited || f == cancelled || f == withdrawn }

// lostEvent is something that happened to a job about the time of slurmctld's last save, or since, and that Slurm may have forgotten.
type lostEvent struct {
	// Launch has the run, and At is when its Fate came about.
	Launch
	Fate fate `json:"fate"`
	// WaitStatus is that of a script that ended by itself, and Begun is false for one that never started.
	WaitStatus *int `json:"waitStatus,omitempty"`
	Begun      bool `json:"begun,omitempty"`
	// By is the user who asked for a job to be withdrawn.
	By int `json:"by,omitempty"`
	// SavedAt is the time of that last save.
	SavedAt time.Time `json:"savedAt"`
	// Forgotten is true once Slurm has been seen not to know of a launch, and TurnedBack once a second has been stopped.
	Forgotten  bool `json:"orphaned,omitempty"`
	TurnedBack bool `json:"turnedBack,omitempty"`
}

// saveLag is how long before the time of its file a saved queue may have been copied, on a slow disk.
// What Slurm turns out to know already is passed over, so too much is harmless.
const saveLag = 30 * time.Second

// waitingTasks stands for whichever tasks of an array had not yet been considered.
func waitingTasks(array int) JobRef { return JobRef(fmt.Sprintf("%d_*", array)) }

// lostEvents returns the last event of each job, and the highest id that the journals have.
func (j Journals) lostEvents(savedAt time.Time) (events map[JobRef]lostEvent, highestID int) {
	events, since := map[JobRef]lostEvent{}, savedAt.Add(-saveLag)
	for line := range bytes.Lines(j.Completions) {
		var l completionLine
		if json.Unmarshal(line, &l) != nil || l.Logged < since.Unix() { // a full disk leaves parts of lines
			continue
		}
		highestID = max(highestID, l.JobID)
		if event, counts := l.event(); counts {
			events[event.Ref] = event
		}
	}
	for line := range bytes.Lines(j.Launches) {
		var launch Launch
		if json.Unmarshal(line, &launch) != nil || launch.At.Before(since) {
			continue
		}
		highestID = max(highestID, launch.JobID)
		if end, ended := events[launch.Ref]; !ended || end.precedes(launch) {
			events[launch.Ref] = lostEvent{Launch: launch, Fate: launched}
		}
	}
	// A request is logged before it is carried out, and a record in whole seconds.
	sinceSave := savedAt.Add(-2 * time.Second)
	maps.DeleteFunc(events, func(ref JobRef, e lostEvent) bool {
		return strings.HasSuffix(string(ref), "_*") && e.At.Before(sinceSave)
	})
	addWithdrawals(events, grantedKills(j.Messages, sinceSave))
	for _, ref := range preemptedForGood(j.Messages, since) {
		if event := events[ref]; event.Fate == interrupted {
			event.Fate = cancelled
			events[ref] = event
		}
	}
	for ref, event := range events {
		event.SavedAt = savedAt
		events[ref] = event
	}
	return events, highestID
}

// precedes reports whether a launch is of a later run than the event's. The
// clock alone cannot tell: ends have whole seconds, and a prolog may outlive its job.
func (e lostEvent) precedes(launch Launch) bool {
	if launch.Restarts != e.Restarts {
		return launch.Restarts > e.Restarts
	}
	return !e.Fate.isFinal() && launch.At.Unix() > e.At.Unix()
}

func (l completionLine) event() (event lostEvent, counts bool) {
	event.Launch = Launch{Ref: JobRef(fmt.Sprint(l.JobID)), JobID: l.JobID, Restarts: l.Restarts, At: time.Unix(l.Logged, 0)}
	switch {
	case l.HetOffset > 0:
		return event, false
	case l.ArrayTaskID < noValue:
		event.Ref = taskRef(l.ArrayJobID, int(l.ArrayTaskID))
	case l.ArrayJobID != 0:
		event.Ref = waitingTasks(l.ArrayJobID)
	}
	switch l.stateName() {
	case "COMPLETED", "FAILED", "OUT_OF_MEMORY":
		event.Fate, event.WaitStatus = exited, new(int(l.Exit))
	case "CANCELLED", "BOOT_FAIL", "DEADLINE":
		event.Fate = cancelled
	case "NODE_FAIL", "PREEMPTED":
		event.Fate = interrupted
	case JobRequeued:
		event.Fate = requeued
	case "TIMEOUT": // Slurm makes that of any end after the limit
		event.Fate, event.WaitStatus = exited, new(0)
	default:
		return event, false
	}
	return event, true
}
