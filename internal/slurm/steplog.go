package slurm

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/link"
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

// OrphanFate asks an orphan's node what became of it. It returns nil while the run goes on, or may be about to.
func OrphanFate(ctx context.Context, node Runner, orphan link.Orphan) (*link.OrphanFate, error) {
	// The steps are read first: a script that ends in between is then found in the log.
	askedAt := time.Now()
	steps, err := JobsWithSteps(ctx, node)
	if err != nil {
		return nil, err
	}
	log, err := output(ctx, node, "sh", "-c", `grep -shw "job $2" "$1.1" "$1"; true`, "grep", StepLogPath, fmt.Sprint(orphan.JobID))
	if err != nil {
		return nil, err
	}
	fate := fateInLog(string(log), orphan)
	if fate.WaitStatus == nil && (steps[orphan.JobID] || askedAt.Sub(orphan.LaunchedAt) < launchLag) {
		return nil, nil
	}
	return &fate, nil
}

func fateInLog(log string, orphan link.Orphan) link.OrphanFate {
	fate := link.OrphanFate{Ref: orphan.Ref}
	for line := range strings.Lines(log) {
		stamp, text, _ := strings.Cut(strings.TrimPrefix(line, "["), "] ")
		if at, err := time.Parse(time.RFC3339, stamp); err != nil || at.Before(orphan.LaunchedAt.Add(-clockSlack)) {
			continue
		}
		var launchError, status int
		ended := fmt.Sprintf("[%[1]d.batch] job %[1]d completed with slurm_rc = %%d, job_rc = %%d", orphan.JobID)
		if _, err := fmt.Sscanf(text, ended, &launchError, &status); err == nil && launchError == 0 && fate.Begun {
			fate.WaitStatus = &status
		} else if strings.HasPrefix(text, fmt.Sprintf("Launching batch job %d ", orphan.JobID)) {
			fate.Begun = true
		}
	}
	return fate
}
