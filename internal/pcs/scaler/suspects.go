package scaler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// This file has the rule that finds a job which keeps killing its node. It is pure; nodekillers.go carries it out.
//
// Nothing says which of an instance's jobs killed it. But the killer is there at every crash, and
// its neighbours are not, once they no longer start together with it.

const (
	// lossesToSuspect is how many runs in a row a job must lose to be a suspect, and lossesToHold to be held.
	lossesToSuspect = 2
	lossesToHold    = 3
	// mostLossesKept bounds the memory of a job that cannot be told from its neighbours.
	mostLossesKept = 16
	// runSlack allows for the time that a crash takes to be found, so that one second is not "much longer" than none.
	runSlack = 10 * time.Second
	// lossesLapseAfter keeps the crashes under a job that runs again and again, as scrontab's do, from adding up over months.
	lossesLapseAfter = 24 * time.Hour
	// longestDelay is the most that a suspect waits so that it can be told from the others.
	longestDelay = 10 * time.Minute
)

// Crash is an instance that ended by itself, unannounced, under jobs.
type Crash struct {
	InstanceID, Node string
	// How is the provider's word on its end, and At is when that was found.
	How string
	At  time.Time
	// BootTook is how long it took to join, and so about what its successor will take.
	BootTook time.Duration
	// Jobs are the batch jobs that had begun on it, and may run again.
	Jobs []slurm.Job
}

// loss is one run of a job that a crash ended. A run on several nodes may see several crashes.
type loss struct {
	started, ended time.Time
	instanceIDs    []string
}

func (l loss) lasted() time.Duration { return max(l.ended.Sub(l.started), 0) }

// follows reports whether the loss may have the same cause as the one before it.
func (l loss) follows(last loss) bool {
	return l.lasted() <= 2*last.lasted()+runSlack && l.started.Sub(last.ended) < lossesLapseAfter
}

// suspect is a job that has lost its latest runs.
type suspect struct {
	losses []loss
	// delays counts how often it has been delayed. The last delay ends at delayedUntil, and without it the job could start at safeAt.
	delays               int
	delayedUntil, safeAt time.Time
}

// suspects has the jobs that have lost runs.
type suspects map[slurm.JobRef]*suspect

// verdict is what to do about the jobs of some crashes.
type verdict struct {
	holds []hold
	// startAfter has the jobs whose start is put off, and those whose delay is cut short as they have been cleared.
	startAfter map[slurm.JobRef]time.Duration
}

type hold struct {
	job   slurm.Job
	cause string
}

// judge counts crashes against their jobs. Restart is the plan's, and says how soon each job could start again.
func (s suspects) judge(crashes []Crash, restart map[slurm.JobRef]time.Duration, now time.Time) verdict {
	t := trial{suspects: s, restart: restart, now: now, verdict: verdict{startAfter: map[slurm.JobRef]time.Duration{}}}
	for _, crash := range crashes {
		t.judge(crash)
	}
	return t.verdict
}

// trial is one call of judge.
type trial struct {
	suspects suspects
	restart  map[slurm.JobRef]time.Duration
	now      time.Time
	verdict
}

func (t *trial) judge(crash Crash) {
	if slices.ContainsFunc(crash.Jobs, t.isHeld) { // It was held for another of its nodes, and is to blame for this one too.
		return
	}
	var suspected []slurm.Job
	for _, job := range crash.Jobs {
		losses := t.suspects.count(job, crash)
		if losses >= lossesToSuspect {
			suspected = append(suspected, job)
		}
	}
	switch {
	case len(suspected) > 1:
		t.separate(suspected, crash)
	case len(suspected) == 1 && t.lossesOf(suspected[0]) >= lossesToHold:
		t.hold(suspected[0], crash)
	}
}

func (t *trial) isHeld(job slurm.Job) bool {
	return job.HoldCause() != "" || slices.ContainsFunc(t.holds, func(h hold) bool { return h.job.Ref == job.Ref })
}

func (t *trial) lossesOf(job slurm.Job) int { return len(t.suspects[job.Ref].losses) }

// count adds a crash to a job's losses, and returns how many runs in a row it has now lost.
func (s suspects) count(job slurm.Job, crash Crash) int {
	latest := loss{started: job.Started, ended: crash.At, instanceIDs: []string{crash.InstanceID}}
	known := s[job.Ref]
	if known == nil {
		s[job.Ref] = &suspect{losses: []loss{latest}}
		return 1
	}
	switch last := &known.losses[len(known.losses)-1]; {
	case last.started.Equal(latest.started):
		last.instanceIDs = append(last.instanceIDs, crash.InstanceID)
	case latest.follows(*last):
		known.losses = append(known.losses, latest)
		known.losses = known.losses[max(len(known.losses)-mostLossesKept, 0):]
	default:
		known.losses = []loss{latest}
	}
	return len(known.losses)
}

// separate delays some of the suspects of a crash, which would otherwise start and die together for ever.
//
// Half of those with the most losses go first. If the killer is among them, the next crash has fewer
// suspects. If not, they finish or run much longer than before, and either clears them.
func (t *trial) separate(suspected []slurm.Job, crash Crash) {
	slices.SortFunc(suspected, func(a, b slurm.Job) int {
		return cmp.Or(
			cmp.Compare(t.lossesOf(b), t.lossesOf(a)),
			cmp.Compare(t.suspects[b.Ref].delays, t.suspects[a.Ref].delays), // They take turns to wait.
			cmp.Compare(a.ID, b.ID),
		)
	})
	mostLosses, leaders := t.lossesOf(suspected[0]), 0
	var longestRun, longestRestart time.Duration
	for _, job := range suspected {
		losses := t.suspects[job.Ref].losses
		if len(losses) == mostLosses {
			leaders++
		}
		longestRun = max(longestRun, losses[len(losses)-1].lasted())
		longestRestart = max(longestRestart, t.restart[job.Ref])
	}
	// The delay doubles with each crash, in case the others take longer to start than is allowed for here.
	delay := min(longestRestart+crash.BootTook+2*longestRun+2*runSlack, longestDelay)
	delay = min(delay<<(mostLosses-lossesToSuspect), longestDelay).Round(time.Second)

	for _, job := range suspected[(leaders+1)/2:] {
		delayed := t.suspects[job.Ref]
		delayed.delays++
		delayed.delayedUntil, delayed.safeAt = t.now.Add(delay), t.now.Add(t.restart[job.Ref])
		t.startAfter[job.Ref] = delay
	}
}

// hold blames a job for all its losses. They no longer count against its neighbours, which need no longer wait.
func (t *trial) hold(job slurm.Job, crash Crash) {
	losses := t.suspects[job.Ref].losses
	cause := fmt.Sprintf("its node died under it %d times in a row; the last was %s (%s), %s into the run: %s",
		len(losses), crash.Node, crash.InstanceID, losses[len(losses)-1].lasted().Round(time.Second), crash.How)
	t.holds = append(t.holds, hold{job, cause})
	delete(t.suspects, job.Ref) // Once it is released, it starts afresh.
	delete(t.startAfter, job.Ref)

	killed := map[string]bool{}
	for _, l := range losses {
		for _, id := range l.instanceIDs {
			killed[id] = true
		}
	}
	isExplained := func(l loss) bool {
		return slices.ContainsFunc(l.instanceIDs, func(id string) bool { return killed[id] })
	}
	for ref, neighbour := range t.suspects {
		wasDelayedForIt := isExplained(neighbour.losses[len(neighbour.losses)-1]) && neighbour.delayedUntil.After(t.now.Add(restartPromptly))
		if wasDelayedForIt {
			t.startAfter[ref] = max(neighbour.safeAt.Sub(t.now).Round(time.Second), restartPromptly)
			neighbour.delayedUntil = time.Time{}
		}
		neighbour.losses = slices.DeleteFunc(neighbour.losses, isExplained)
		if len(neighbour.losses) == 0 {
			delete(t.suspects, ref)
		}
	}
}

// forgetAllBut drops the jobs that are no longer in the queue.
func (s suspects) forgetAllBut(queue []slurm.Job) {
	listed, waitingArrays := make(map[slurm.JobRef]bool, len(queue)), map[string]bool{}
	for _, job := range queue {
		listed[job.Ref] = true
		if array := job.WaitingArray(); array != "" {
			waitingArrays[array] = true
		}
	}
	maps.DeleteFunc(s, func(ref slurm.JobRef, _ *suspect) bool { return !listed[ref] && !waitingArrays[ref.Array()] })
}
