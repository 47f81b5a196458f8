package slurm

import (
	"context"
	"fmt"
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

// AskFate asks a run's node what became of it. It returns nil while the run goes on, or may be about to.
func AskFate(ctx context.Context, node Runner, run link.ForgottenRun) (*link.RunFate, error) {
	// The steps are read first: a script that ends in between is then found in the log.
	askedAt := time.Now()
	steps, err := JobsWithSteps(ctx, node)
	if err != nil {
		return nil, err
	}
	const firstLineAndJobs = `cat "$1.1" "$1" 2>/dev/null | sed -n "1p; / job $2 /p"`
	log, err := output(ctx, node, "sh", "-c", firstLineAndJobs, "read-log", StepLogPath, fmt.Sprint(run.JobID))
	if err != nil {
		return nil, err
	}
	fate := fateInLog(string(log), run)
	if fate.WaitStatus == nil && (steps[run.JobID] || askedAt.Sub(run.LaunchedAt) < launchLag) {
		return nil, nil
	}
	return &fate, nil
}

// fateInLog takes the log's first line, and those of the job. A log that begins after the launch cannot show that there was none.
func fateInLog(log string, run link.ForgottenRun) link.RunFate {
	fate, reachesBack := link.RunFate{Ref: run.Ref}, false
	launched := false
	ended := fmt.Sprintf("[%[1]d.batch] job %[1]d completed with slurm_rc = %%d, job_rc = %%d", run.JobID)
	for line := range strings.Lines(log) {
		stamp, text, _ := strings.Cut(strings.TrimPrefix(line, "["), "] ")
		at, err := time.Parse(time.RFC3339, stamp)
		if err != nil {
			continue
		}
		// A node that boots for the job starts its log then.
		reachesBack = reachesBack || !at.After(run.LaunchedAt.Add(clockSlack))
		if at.Before(run.LaunchedAt.Add(-clockSlack)) {
			continue
		}
		var launchError, status int
		if _, err := fmt.Sscanf(text, ended, &launchError, &status); err == nil && launchError == 0 && launched {
			fate.WaitStatus = &status
		} else if strings.HasPrefix(text, fmt.Sprintf("Launching batch job %d ", run.JobID)) {
			launched, fate.WaitStatus = true, nil
		}
	}
	fate.Begun = launched || !reachesBack
	return fate
}
