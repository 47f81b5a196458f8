package slurm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

const (
	// repairTimeout bounds all the trials of one repair, during which the real slurmctld is not started.
	repairTimeout = 5 * time.Minute
	// longestEndurance is below the 15 seconds after which a trial would run the real triggers' programs.
	longestEndurance = 10 * time.Second
	// repairShownFor is how long a repair is told of. What it set aside stays.
	repairShownFor = 7 * 24 * time.Hour
	recordName     = "json"
)

// Diagnosis is why trials of the state found no cure, as a sentence for the administrator.
type Diagnosis string

func (d Diagnosis) Error() string { return string(d) }

const (
	stateIsSound Diagnosis = "A copy of its saved state starts, so the cause lies elsewhere."
	noCureFound  Diagnosis = "Setting aside saved state does not help, short of giving up the queue, which Muster never does."
)

// Death is how a daemon's run ended.
type Death struct {
	LastWords string
	Lived     time.Duration
}

// unreadableJob is _build_launch_job_msg's complaint, in 24.11.5, at a job whose files
// are damaged. No trial gets so far, as it has no node to launch the job on.
var unreadableJob = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`for (JobId=\S+?)\. Check file system serving StateSaveLocation`)
})

// BlamesAJob reports whether slurmctld has said which job it dies of, so that there is no need to see it die again.
func (d Death) BlamesAJob() bool { return unreadableJob().MatchString(d.LastWords) }

// RepairState is for the controller's agent, while a slurmctld that keeps dying is
// not running. It finds by trial the cheapest changes with which slurmctld starts,
// and makes them. It returns flags for the next start, or a Diagnosis as its error.
func RepairState(ctx context.Context, runner Runner, death Death) (repair link.Repair, flags []string, err error) {
	now := time.Now()
	repair = link.Repair{At: now, LastWords: death.LastWords, Record: setAsidePath(StateDir, now, recordName)}
	if job := unreadableJob().FindStringSubmatch(death.LastWords); job != nil {
		repair.Losses = []string{fmt.Sprintf("The saved environment of %s cannot be read, so Slurm fails that job as it starts; submit it again.", job[1])}
		return repair, []string{"-i"}, nil
	}

	ctx, cancel := context.WithTimeout(ctx, repairTimeout)
	defer cancel()
	trial, err := newStateTrial(runner, min(death.Lived+time.Second, longestEndurance))
	if err != nil {
		return repair, nil, err
	}
	var reservations reservationTally
	cure, err := findCure(possibleChanges(StateDir, trial.hasAccounting()), func(changes []stateChange) (bool, error) {
		result, err := trial.run(ctx, changes)
		reservations.count(result)
		return result.passed && !unbindsJobs(changes, result.log), err
	})
	if err != nil {
		return repair, nil, err
	}
	// The trials read these for want of a slurmdbd. The real slurmctld asks slurmdbd, and writes them anew.
	cure = slices.DeleteFunc(cure, func(c stateChange) bool { return c.cachesDatabase && trial.hasAccounting() })
	if len(cure) == 0 {
		return repair, nil, stateIsSound
	}

	for _, change := range cure {
		if change.name == reservationsFile && !change.toEarlier {
			noteThatHoldsAreDue()
		}
		loss, err := change.apply(StateDir, now)
		if err != nil {
			return repair, nil, err
		}
		repair.Losses = append(repair.Losses, loss)
		if lost := reservations.lost(); change.name == reservationsFile && len(lost) > 0 {
			repair.Losses = append(repair.Losses, "Reservations lost: "+fault.SomeOf(lost, mostNamed)+".")
		}
	}
	return repair, nil, nil
}

// findCure returns the changes without which passes is false, preferring those early
// in the list. It adds changes until a trial passes. The last one added is then
// needed, and the search begins again among those before it.
func findCure(candidates []stateChange, passes func([]stateChange) (bool, error)) (needed []stateChange, err error) {
	for added := 0; added <= len(candidates); {
		passed, err := passes(slices.Concat(candidates[:added], needed))
		switch {
		case err != nil:
			return nil, err
		case !passed:
			added++
		case added == 0:
			return needed, nil
		default:
			needed = append(needed, candidates[added-1])
			candidates, added = candidates[:added-1], 0
		}
	}
	return nil, noCureFound
}

// mostNamed keeps a long list from filling a message.
const mostNamed = 50

// SaveRepair keeps a repair beside what it set aside, where the next controller finds it too.
func SaveRepair(repair link.Repair) error {
	text, err := json.Marshal(repair)
	if err != nil {
		return err
	}
	if err := os.WriteFile(repair.Record+".new", text, 0o600); err != nil {
		return errors.Join(err, os.Remove(repair.Record+".new"))
	}
	return os.Rename(repair.Record+".new", repair.Record)
}

// RecentRepairs returns the last few saved repairs that are still to be told of, oldest first.
func RecentRepairs() (repairs []link.Repair) {
	const most = 5
	paths, _ := filepath.Glob(filepath.Join(StateDir, setAsidePrefix+"*."+recordName)) // the pattern is sound
	for _, path := range paths[max(0, len(paths)-most):] {
		var repair link.Repair
		text, err := os.ReadFile(path)
		if err == nil && json.Unmarshal(text, &repair) == nil && time.Since(repair.At) < repairShownFor {
			repairs = append(repairs, repair)
		}
	}
	return repairs
}
