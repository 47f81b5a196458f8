package slurm

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

var savedAt = time.Unix(1_700_000_000, 0).UTC()

func after(seconds float64) time.Time {
	return savedAt.Add(time.Duration(seconds * float64(time.Second)))
}

// entry adds a line about job 7 to one of the journals.
type entry func(*Journals)

func jsonLine(value any) []byte {
	text, _ := json.Marshal(value)
	return append(text, '\n')
}

func launchAt(seconds float64, restarts int) entry {
	return func(j *Journals) {
		j.Launches = append(j.Launches, jsonLine(Launch{Ref: "7", JobID: 7, Restarts: restarts, At: after(seconds)})...)
	}
}

func endAt(seconds float64, restarts int, state uint32) entry {
	return func(j *Journals) {
		line := completionLine{JobID: 7, Restarts: restarts, State: state, Logged: after(seconds).Unix(), ArrayTaskID: noValue}
		j.Completions = append(j.Completions, jsonLine(line)...)
	}
}

func messageAt(seconds float64, text string) entry {
	return func(j *Journals) {
		j.Messages = append(j.Messages, jsonLine(link.Message{Time: after(seconds), Text: text})...)
	}
}

func TestAJobsLastEventDecides(t *testing.T) {
	const preempted = 8
	const request, refusal = "_slurm_rpc_kill_job: REQUEST_KILL_JOB JobId=7 uid 1000", "_slurm_rpc_kill_job: job_str_signal() uid=1000 JobId=7 sig=9 returned: Access/permission denied"
	for name, c := range map[string]struct {
		entries []entry
		want    fate
	}{
		"launched":                           {[]entry{launchAt(1, 0)}, launched},
		"ended in the second of its launch":  {[]entry{launchAt(1.7, 0), endAt(1, 0, stateCompleted)}, exited},
		"cancelled before its prolog let go": {[]entry{endAt(1, 0, stateCancelled), launchAt(3, 0)}, cancelled},
		"requeued and launched again":        {[]entry{launchAt(0, 0), endAt(1, 0, stateRequeued), launchAt(3, 1)}, launched},
		"finished at its second run":         {[]entry{launchAt(0, 0), endAt(1, 0, stateRequeued), launchAt(3, 1), endAt(4, 1, stateCompleted)}, exited},
		"requeued by hand after its end":     {[]entry{endAt(1, 0, stateCompleted), endAt(2, 0, stateRequeued)}, requeued},
		"long before the save":               {[]entry{endAt(-60, 0, stateCompleted)}, ""},
		"cancelled as it waited":             {[]entry{messageAt(1, request)}, withdrawn},
		"cancelled as it was requeued":       {[]entry{endAt(1, 0, stateNodeFail), messageAt(2, request)}, withdrawn},
		"signalled and then requeued":        {[]entry{messageAt(1.2, request), endAt(1, 0, stateRequeued)}, requeued},
		"signalled as it ran":                {[]entry{launchAt(1, 0), messageAt(2, request)}, launched},
		"preempted to run again":             {[]entry{endAt(1, 0, preempted)}, interrupted},
		"preempted for good":                 {[]entry{endAt(1, 0, preempted), messageAt(1, "preempted JobId=7 has been killed to reclaim resources for JobId=8")}, cancelled},
		"not its to cancel":                  {[]entry{messageAt(1, request), messageAt(1, refusal)}, ""},
	} {
		journals := Journals{Completions: []byte(`{"job_id":7,"cut short` + "\n")}
		for _, add := range c.entries {
			add(&journals)
		}
		if events, _ := journals.lostEvents(savedAt); events["7"].Fate != c.want {
			t.Errorf("%s: got %q, want %q", name, events["7"].Fate, c.want)
		}
	}
}

func TestCancellingSomeTasksIsNotTakenForAll(t *testing.T) {
	for label, want := range map[string]string{"7_[4-5]": "[7_4 7_5]", "7": "[7 7_*]"} {
		record := completionLine{JobID: 7, State: stateCancelled, Logged: after(1).Unix(), ArrayJobID: 7, ArrayTaskID: noValue}
		journals := Journals{Completions: jsonLine(record)}
		messageAt(1, "_slurm_rpc_kill_job: REQUEST_KILL_JOB JobId="+label+" uid 1000")(&journals)
		events, _ := journals.lostEvents(savedAt)
		if got := fmt.Sprint(slices.Sorted(maps.Keys(events))); got != want {
			t.Errorf("%s: got %s, want %s", label, got, want)
		}
	}
}

func TestReplayDoesOnlyWhatSlurmHasForgotten(t *testing.T) {
	running, again := Job{State: JobRunning, Requeues: true}, Job{State: JobPending, Requeues: true, Restarts: 1}
	savedRequeue, laterRequeue := again, again
	savedRequeue.Submitted, laterRequeue.Submitted = after(-1), after(9)
	for name, c := range map[string]struct {
		event lostEvent
		job   Job
		want  step
	}{
		"an end that was saved":             {lostEvent{Fate: exited}, Job{State: "COMPLETED"}, stepDone},
		"an end that was not":               {lostEvent{Fate: exited}, running, stepComplete},
		"RequeueExit, saved":                {lostEvent{Fate: exited}, savedRequeue, stepDone},
		"an end, and its node lost since":   {lostEvent{Fate: exited}, laterRequeue, stepWait},
		"a signal to a running job":         {lostEvent{Fate: withdrawn}, running, stepDone},
		"a signal, and its node lost since": {lostEvent{Fate: withdrawn}, laterRequeue, stepDone},
		"its owner's cancellation":          {lostEvent{Fate: withdrawn, By: 1000}, Job{State: JobPending, UserID: 1000}, stepCancel},
		"a stranger's, never refused":       {lostEvent{Fate: withdrawn, By: 1001}, Job{State: JobPending, UserID: 1000}, stepDone},
		"a launch, since requeued":          {lostEvent{Fate: launched}, again, stepDone},
		"a requeue that was saved":          {lostEvent{Fate: requeued}, again, stepDone},
		"a requeue taken for a failure":     {lostEvent{Fate: requeued}, Job{State: "FAILED", Requeues: true}, stepRunAgain},
		"a requeue, and cancelled since":    {lostEvent{Fate: requeued}, Job{State: "CANCELLED", Requeues: true}, stepDone},
		"a lost node, with --no-requeue":    {lostEvent{Fate: interrupted}, Job{State: JobRunning}, stepComplete},
		"a launch that was saved":           {lostEvent{Fate: launched}, running, stepDone},
		"a launch that was not":             {lostEvent{Fate: launched}, Job{State: JobConfiguring}, stepTurnBack},
		"a launch that never arrived":       {lostEvent{Fate: cutShort, Forgotten: true}, Job{State: JobPending}, stepRelease},
		"a run that may not be repeated":    {lostEvent{Fate: cutShort, Forgotten: true, Begun: true}, Job{State: JobPending}, stepGiveUp},
	} {
		c.event.At, c.event.SavedAt, c.job.ID = after(2), savedAt, 7
		if got := c.event.next(c.job); got != c.want {
			t.Errorf("%s: got step %d, want %d", name, got, c.want)
		}
	}
}

func TestOnlyRecordsOfForgottenRunsAreClosed(t *testing.T) {
	open := openRecords{Before: savedAt, States: map[int]int{5: stateCompleted}}
	jobs := []Job{{ID: 1, Submitted: time.Unix(100, 0)}, {ID: 2, Submitted: time.Unix(100, 0)}}
	// Each has a row's index, its job, its array, and when it was submitted and started.
	rows := "11 1 0 100 101\n12 1 0 105 105\n13 2 0 105 0\n14 2 0 90 91\n15 4 0 100 0\n16 5 0 100 101\n17 6 2 100 101\n"
	var got []string
	for statement := range strings.SplitSeq(strings.Join(open.statements("lab", rows, jobs), ""), ";") {
		if change, isJob := strings.CutPrefix(statement, "UPDATE `lab_job_table` SET "); isJob {
			change, _, _ = strings.Cut(change, ",")
			_, row, _ := strings.Cut(statement, "job_db_inx = ")
			got = append(got, row[:2]+": "+change)
		}
	}
	if want := "[13: deleted = 1 14: state = 1024 15: state = 7 16: state = 3 17: state = 1024]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
