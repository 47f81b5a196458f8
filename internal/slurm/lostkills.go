package slurm

import (
	"bytes"
	"encoding/json"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Slurm writes no record of completion when it cancels some waiting tasks of an array, or a job that is on
// its way back to the queue. Nor does a record say whether preemption was for good. Its log tells those.

var (
	// killMessage is either of the lines that _slurm_rpc_kill_job logs in 24.11: the request, and its failure if it fails.
	killMessage = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^_slurm_rpc_kill_job: (?:REQUEST_KILL_JOB JobId=(\S+) uid (\d+)$|job_str_signal\(\) uid=(\d+) JobId=(\S+) sig=\d+ returned: )`)
	})
	// preemptionMessage is slurm_job_preempt's, with PreemptMode=CANCEL.
	preemptionMessage = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^preempted JobId=([\d_]+)\S* has been killed`)
	})
)

const (
	// longestLabel leaves room for a refusal within the 500 bytes at which Slurm cuts a message.
	longestLabel = 400
	// mostWithdrawals is more than any cluster has jobs. It bounds what users' requests can cost.
	mostWithdrawals = 100_000
)

// killRequest is a call of scancel for a job, or for tasks of an array.
type killRequest struct {
	label string
	uid   int
	at    time.Time
}

// matches yields each message since a time that has a given word, with its parts by a pattern.
func matches(messages []byte, since time.Time, word string, pattern *regexp.Regexp) iter.Seq2[time.Time, []string] {
	return func(yield func(time.Time, []string) bool) {
		for line := range bytes.Lines(messages) {
			var message link.Message
			if !bytes.Contains(line, []byte(word)) || json.Unmarshal(line, &message) != nil || message.Time.Before(since) {
				continue
			}
			if parts := pattern.FindStringSubmatch(message.Text); parts != nil && !yield(message.Time, parts) {
				return
			}
		}
	}
}

// grantedKills returns the requests of which no refusal was logged. Slurm refuses any signal but KILL for a job that waits.
// It may have died before it could refuse, so the replay checks for itself that the job was the caller's to cancel.
func grantedKills(messages []byte, since time.Time) (granted []killRequest) {
	for at, parts := range matches(messages, since, "_slurm_rpc_kill_job", killMessage()) {
		if label := parts[1]; label != "" && len(label) <= longestLabel {
			granted = append(granted, killRequest{label, leastOf(parts[2]), at})
		} else if i := slices.IndexFunc(granted, func(r killRequest) bool { return r.label == parts[4] && r.uid == leastOf(parts[3]) }); i >= 0 {
			granted = slices.Delete(granted, i, i+1)
		}
	}
	return granted
}

func addWithdrawals(events map[JobRef]lostEvent, requests []killRequest) {
	named := 0
	for _, request := range requests {
		refs := []JobRef{JobRef(request.label)}
		if array, tasks, err := ArrayTasks(request.label); err == nil {
			refs = nil
			for _, task := range tasks[:min(len(tasks), mostWithdrawals)] {
				refs = append(refs, taskRef(array, task))
			}
			// The array's own record ends when its last waiting task does. Only the tasks that were named were cancelled.
			if !slices.ContainsFunc(requests, func(r killRequest) bool { return r.label == strconv.Itoa(array) }) {
				delete(events, waitingTasks(array))
			}
		}
		for _, ref := range refs {
			// A job that ran at the time has a record of its own, unless this was only a signal.
			last, known := events[ref]
			if !known || (last.Fate == requeued || last.Fate == interrupted) && request.at.Unix() > last.At.Unix() {
				events[ref] = lostEvent{Launch: Launch{Ref: ref, At: request.at}, Fate: withdrawn, By: request.uid}
			}
		}
		named += len(refs)
		if named >= mostWithdrawals {
			return
		}
	}
}

func preemptedForGood(messages []byte, since time.Time) (jobs []JobRef) {
	for _, parts := range matches(messages, since, "has been killed", preemptionMessage()) {
		jobs = append(jobs, JobRef(parts[1]))
	}
	return jobs
}
