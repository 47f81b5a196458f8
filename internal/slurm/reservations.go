package slurm

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// What becomes of a job whose reservation is lost, in 24.11.5: while there is no
// file of reservations, it waits. At the next start or reconfiguration there is one,
// and _validate_job_resv drops the name from the job, which then runs on any node at
// any time. So such jobs are held in between, as Slurm does when a reservation is deleted.

// holdsDueFile, in StateDir, exists from the loss of the reservations until their jobs are held.
const holdsDueFile = "set-aside.holds-due"

func noteThatHoldsAreDue() {
	_ = os.WriteFile(filepath.Join(StateDir, holdsDueFile), nil, 0o600) // a disk with no room even for this must not stop the repair
}

// HoldsAreDue reports whether HoldJobsOfLostReservations has yet to be done.
func HoldsAreDue() bool { return disk.Exists(filepath.Join(StateDir, holdsDueFile)) }

// ForgetDueHolds lets the server reconfigure slurmctld again.
func ForgetDueHolds() error { return os.Remove(filepath.Join(StateDir, holdsDueFile)) }

// HoldJobsOfLostReservations is for a slurmctld that has just started with no reservations.
// It holds each waiting job that names one, and returns a sentence on them, or "".
func HoldJobsOfLostReservations(ctx context.Context, runner Runner) (string, error) {
	out, err := output(ctx, runner, "squeue", "--all", "--noheader", "--states=PENDING", "--format=%A %Q %v")
	if err != nil {
		return "", err
	}
	var named, unheld []string
	for line := range strings.Lines(string(out)) {
		fields := strings.SplitN(strings.TrimSpace(line), " ", 3)
		if len(fields) < 3 || fields[2] == "(null)" {
			continue
		}
		id, priority, reservation := fields[0], fields[1], fields[2]
		named = append(named, id+" ("+reservation+")")
		if priority != "0" {
			unheld = append(unheld, id)
		}
	}
	if len(named) == 0 {
		return "", nil
	}
	for ids := range slices.Chunk(unheld, 1000) {
		if _, err := output(ctx, runner, "scontrol", "hold", strings.Join(ids, ",")); err != nil {
			return "", err
		}
	}
	return "These jobs named a lost reservation, and are held: " + fault.SomeOf(named, mostNamed) +
		". For root, `scontrol update job=ID reservation=NAME` gives one a new reservation, and `scontrol release ID` lets it run.", nil
}

// unbindsJobs reports whether a trial with an earlier save of the reservations took
// some job's reservation from it. To have no save is then better, as that job is held.
func unbindsJobs(changes []stateChange, log string) bool {
	for _, change := range slices.Backward(changes) {
		if change.name == reservationsFile {
			return change.toEarlier && strings.Contains(log, "linked to defunct reservation")
		}
	}
	return false
}

// reservationTally follows a series of trials, to name the reservations that their cure loses.
type reservationTally struct{ seen, kept []string }

func (t *reservationTally) count(result trialResult) {
	var names []string
	for line := range strings.Lines(result.log) {
		if _, name, found := strings.Cut(strings.TrimSpace(line), "Recovered state of reservation "); found {
			names = append(names, name)
		}
	}
	t.seen = append(t.seen, names...)
	if result.passed { // the last to pass is the cure
		t.kept = names
	}
}

func (t *reservationTally) lost() []string {
	names := slices.Compact(slices.Sorted(slices.Values(t.seen)))
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(t.kept, name) })
}
