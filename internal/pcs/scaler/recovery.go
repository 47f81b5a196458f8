package scaler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// CodeJobsForgotten is the problem of a cluster whose slurmctld has lately lost jobs in a crash.
const CodeJobsForgotten problem.Code = "JobsForgotten"

// forgottenWarning is how long they stay in `muster status`. `muster why` knows them for longer.
const forgottenWarning = 24 * time.Hour

// forgottenRunPatience is how long a node may fail to account for a run. It is how long Slurm waits for a silent node.
const forgottenRunPatience = 5 * time.Minute

const recoveryTimeout = 10 * time.Second

// helpRecovery does the server's part after a crash of slurmctld (see slurm.Recovery): it asks nodes what became of
// the runs that Slurm forgot. It comes before scaling, which would end those nodes as idle, and with them the answer.
// So nothing is scaled while the controller cannot be asked.
func (p *pass) helpRecovery(ctx context.Context) (mayScale bool, wait time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	controller := slurm.NewController(p.options.Machine(p.controllerID))
	report, err := controller.Recovery(ctx, nil)
	if err == nil && len(report.ForgottenRuns) > 0 {
		report, err = controller.Recovery(ctx, p.fatesOf(ctx, report.ForgottenRuns))
	}
	switch {
	case err == nil:
	case err.Error() == link.TooOld:
		beingReplaced := p.options.Control.ReplaceOutdatedController(p.Snapshot)
		return !beingReplaced, loop.WhileWaiting, nil
	case errors.Is(err, context.DeadlineExceeded): // The controller's agent is away, which is for the control loop to tell of.
		return false, loop.WhileChanging, nil
	default:
		return false, loop.WhileChanging, fmt.Errorf("ask what slurmctld has forgotten: %w", err)
	}

	if !report.StartedAt.Equal(p.slurmctldStartedAt) {
		p.slurmctldStartedAt = report.StartedAt
		clear(p.rejoined)
	}
	p.tellOfForgotten(report.ForgottenJobs)
	askedAt := map[string]time.Time{}
	for _, run := range report.ForgottenRuns {
		askedAt[run.Node] = cmp.Or(p.askedAboutRunAt[run.Node], time.Now())
	}
	p.askedAboutRunAt = askedAt
	if report.Unchecked || len(report.ForgottenRuns) > 0 {
		return !report.Unchecked, loop.WhileChanging, nil
	}
	return true, loop.AtRest, nil
}

// slurmctldHasRestarted reports whether slurmctld has started again since helpRecovery, in which case the plan is dropped.
// Slurm's commands wait out a crash, so its successor may have answered. That one can show a node as powered
// down which has since been started, and has run a job that nobody has yet asked about.
func (p *pass) slurmctldHasRestarted(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	report, err := slurm.NewController(p.options.Machine(p.controllerID)).Recovery(ctx, nil)
	switch {
	case err == nil:
		return !report.StartedAt.Equal(p.slurmctldStartedAt), nil
	case err.Error() == link.TooOld: // It cannot tell, and its cluster must scale until it is replaced.
		return false, nil
	default:
		return false, fmt.Errorf("ask whether slurmctld has restarted: %w", err)
	}
}

// fatesOf asks the nodes about forgotten runs, and returns the fates that are known by now.
func (p *pass) fatesOf(ctx context.Context, runs []link.ForgottenRun) (known []link.RunFate) {
	ctx, cancel := context.WithTimeout(ctx, loop.AskTimeout)
	defer cancel()
	fates := make([]*link.RunFate, len(runs))
	errs := loop.ForEach(ctx, runs, func(ctx context.Context, n int, run link.ForgottenRun) (err error) {
		fates[n], err = p.fateOf(ctx, run)
		return err
	})
	if err := errors.Join(errs...); err != nil {
		p.options.Log.Debug("cannot ask a node about a run that slurmctld forgot", "error", err)
	}
	for n, fate := range fates {
		if fate != nil {
			p.options.Log.Info("learnt what became of a run that slurmctld forgot",
				"job", fate.Ref, "node", runs[n].Node, "begun", fate.Begun, "ended", fate.WaitStatus != nil)
			known = append(known, *fate)
		}
	}
	return known
}

// fateOf returns nil for a run that goes on, or whose node does not answer.
func (p *pass) fateOf(ctx context.Context, run link.ForgottenRun) (*link.RunFate, error) {
	host := slices.IndexFunc(p.Instances, func(i *cluster.Instance) bool {
		return i.Hostname == run.Node && i.LaunchedAt.Before(run.LaunchedAt) && p.view.Of(i).Death == ""
	})
	since, asked := p.askedAboutRunAt[run.Node]
	if host < 0 || asked && time.Since(since) > forgottenRunPatience { // Nobody can say, so it may have begun.
		return &link.RunFate{Ref: run.Ref, Begun: true}, nil
	}
	node := p.options.Machine(p.Instances[host].ID)
	fate, err := slurm.AskFate(ctx, node, run)
	if err != nil || fate != nil {
		return fate, err
	}
	// Slurm would give the run's cores to others. It aborts the run when slurmd next registers.
	restart := link.Restart{Daemon: "slurmd", StartedBefore: time.Now().Add(-rejoinEvery)}
	if run.LaunchedAt.After(restart.StartedBefore) {
		restart.StartedBefore = run.LaunchedAt
	}
	return nil, node.Do(ctx, link.Request{Restart: &restart}, io.Discard)
}

func (p *pass) tellOfForgotten(jobs []link.ForgottenJob) {
	jobs = slices.DeleteFunc(jobs, func(job link.ForgottenJob) bool { return time.Since(job.At) > forgottenWarning })
	if len(jobs) == 0 {
		p.options.Problems.Clear(p.Cluster.ID, CodeJobsForgotten)
		return
	}
	const mostNamed = 20
	var ids []string
	for _, job := range jobs[:min(len(jobs), mostNamed)] {
		ids = append(ids, job.Ref)
	}
	if len(jobs) > mostNamed {
		ids = append(ids, fmt.Sprintf("and %d more, up to %s", len(jobs)-mostNamed, jobs[len(jobs)-1].Ref))
	}
	found := problem.Problem{
		Code: CodeJobsForgotten, Severity: problem.Warning, ClusterID: p.Cluster.ID, Cluster: p.Cluster.Name, Since: jobs[0].At,
		Cause: "slurmctld crashed before it had saved these jobs, and they are lost: " + strings.Join(ids, ", ") + ".",
		Fix:   fmt.Sprintf("Submit them again. `muster why %s JOB` says where each one's script is.", p.Cluster.Name),
	}
	isNew := p.options.Problems.Raise(found)
	if isNew {
		p.options.Log.Warn("slurmctld has forgotten jobs", "jobs", ids)
	}
}
