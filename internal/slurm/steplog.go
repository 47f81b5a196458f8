package slurm

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// StepLogPath is where slurmd and slurmstepd log on a node. It is the only
// record of how a script ended, if slurmctld would not hear of that. The agent bounds it.
const StepLogPath = "/var/log/slurmstepd.log"

// stepLogSettings have slurmstepd log a script's status (batch_finish, in 24.11), with a time that needs no zone.
var stepLogSettings = Settings{{"SlurmdLogFile", StepLogPath}, {"SlurmdDebug", "verbose"}, {"LogTimeFormat", "rfc5424_ms"}}

const (
	// launchLag is how long an order to launch may take to show on its node.
	launchLag = 3 * time.Second
	// clockSlack is less than the two seconds that part a job's runs.
	clockSlack = time.Second
)

// readStepLog takes the log's path, a job's id and the tearSpan. It prints the log's first line, and those
// near any that names the job. The line of a job's end names it twice, so one half of it does if it is torn.
const readStepLog = `
cat "$1.1" "$1" 2>/dev/null | {
	read -r first && printf '%s\n' "$first"
	grep -aF -C "$3" -e "[$2.batch]" -e " job $2 "
	[ $? -le 1 ]
}`

// AskFate asks a run's node what became of it. It returns nil while the run goes on, or may be about to.
func AskFate(ctx context.Context, node Runner, run link.ForgottenRun) (*link.RunFate, error) {
	// The steps are read first: a script that ends in between is then found in the log.
	askedAt := time.Now()
	steps, err := JobsWithSteps(ctx, node)
	if err != nil {
		return nil, err
	}
	log, err := output(ctx, node, "sh", "-c", readStepLog, "read-log", StepLogPath, fmt.Sprint(run.JobID), fmt.Sprint(tearSpan))
	if err != nil {
		return nil, err
	}
	fate := fateInLog(string(log), run)
	if fate.WaitStatus == nil && (steps[run.JobID] || askedAt.Sub(run.LaunchedAt) < launchLag) {
		return nil, nil
	}
	return &fate, nil
}

// fateInLog takes what readStepLog prints. A log that begins after the launch cannot show that there was none.
func fateInLog(log string, run link.ForgottenRun) link.RunFate {
	lines := slices.Collect(strings.Lines(log))
	if launch := lastLaunch(lines, run); launch >= 0 {
		return link.RunFate{Ref: run.Ref, Begun: true, WaitStatus: statusIn(lines[launch:], run.JobID)}
	}
	reachesBack := slices.ContainsFunc(lines, func(line string) bool {
		at, found := parseTimestamp(line)
		return found && !at.After(run.LaunchedAt.Add(clockSlack)) // A node that boots for the job starts its log then.
	})
	return link.RunFate{Ref: run.Ref, Begun: !reachesBack}
}

// lastLaunch returns the index of the line with the run's launch, or -1. slurmd writes that whole, but perhaps after half of another.
func lastLaunch(lines []string, run link.ForgottenRun) int {
	launch := regexp.MustCompile(fmt.Sprintf(`\[[^\[\]]+\] Launching batch job %d `, run.JobID))
	for n, line := range slices.Backward(lines) {
		if at, found := parseTimestamp(launch.FindString(line)); found && !at.Before(run.LaunchedAt.Add(-clockSlack)) {
			return n
		}
	}
	return -1
}

// statusIn returns the wait status of a job's script. It is nil unless the script ended by itself, and the log leaves no doubt how.
func statusIn(lines []string, jobID int) *int {
	const number = `(0|[1-9]\d*)`
	const endings = `(?:abort completed|completed with slurm_rc = ` + number + `, job_rc = ` + number + `)`
	end := regexp.MustCompile(fmt.Sprintf(`\[%[1]d\.batch\] job( %[1]d %[2]s\n)$`, jobID, endings))
	candidates := candidateMatches(lines, end, tearSpan)
	if len(candidates) != 1 {
		return nil
	}
	idAndEnding, launchError, statusText := candidates[0][1], candidates[0][2], candidates[0][3]

	// An ending that has been parted from its job's id could be another job's, unless it is on the very next line.
	isWithID := slices.ContainsFunc(lines, func(line string) bool { return strings.HasSuffix(line, idAndEnding) })
	if !isWithID && len(candidateMatches(lines, end, 1)) == 0 {
		return nil
	}
	status, err := strconv.Atoi(statusText)
	if launchError != "0" || err != nil {
		return nil
	}
	return &status
}
