package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// The problems that a controller's agent tells of.
const (
	CodeControllerDown problem.Code = "ControllerDown"
	CodeAccountingDown problem.Code = "AccountingDown"
	CodeRESTDown       problem.Code = "RestApiDown"
	CodeStateSetAside  problem.Code = "StateSetAside"
	CodeStateDiskFull  problem.Code = "ControllerDiskFull"
)

var healthCodes = []problem.Code{CodeControllerDown, CodeAccountingDown, CodeRESTDown, CodeStateSetAside, CodeStateDiskFull}

const (
	healthEvery   = 2 * time.Second
	healthTimeout = 10 * time.Second
	// unreachableAfter is many times what an agent takes to connect again.
	unreachableAfter = 30 * time.Second
	// replaceAfter is how long Slurm may be silent under an agent that cannot mend it.
	replaceAfter = 2 * time.Minute
)

// watchedController is the controller that a pass last found to be up.
type watchedController struct {
	cluster    *cluster.Cluster
	instanceID string
}

// chooseWatched tells the HealthWatch what to watch.
func (p *pass) chooseWatched() {
	record := p.RunningController()
	if record == nil || p.Cluster.Status == cluster.Deleting {
		p.watched.Store(nil)
		return
	}
	p.watched.Store(&watchedController{p.Cluster, record.ID})
}

// HasController reports whether the cluster had a controller that had come up, at the last pass.
func (l *Loop) HasController() bool { return l.watched.Load() != nil }

// HealthWatch turns what a controller's agent knows into problems. It makes passes of
// its own beside the control loop's, as those wait for minutes on a slurmctld that is away.
type HealthWatch struct {
	options *Options
	latest  *atomic.Pointer[watchedController]
	// replace has a controller's instance ended, and so replaced.
	replace func(ctx context.Context, instanceID string) error
	watchedController
	// silentSince is when the controller first failed to answer, and is zero while it does.
	silentSince time.Time
	diskWasFull bool
}

// HealthWatch returns one for this loop's controller.
func (l *Loop) HealthWatch() *HealthWatch {
	replace := func(ctx context.Context, instanceID string) error {
		defer l.options.WakeInstances()
		return l.options.Clusters.Record(ctx, instances.Ending(instanceID, cluster.UnhealthyNode, "slurmctld does not answer"))
	}
	return &HealthWatch{options: &l.options, latest: &l.watched, replace: replace}
}

// Pass asks the controller once, and returns how long to wait for the next.
func (w *HealthWatch) Pass(ctx context.Context) (wait time.Duration, err error) {
	latest := w.latest.Load()
	if latest == nil { // What was last known stands until the next controller is up.
		return healthEvery, nil
	}
	if latest.instanceID != w.instanceID {
		w.silentSince = time.Time{}
	}
	w.watchedController = *latest
	if err := w.look(ctx); err != nil && ctx.Err() == nil {
		w.options.Log.Warn("cannot look after the controller", "error", err)
	}
	return healthEvery, nil
}

func (w *HealthWatch) look(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	began := time.Now()
	controller := slurm.NewController(w.options.Machine(w.instanceID))
	health, err := controller.Health(asking)
	if err != nil {
		return w.noteSilence(ctx, began, err)
	}
	w.silentSince = time.Time{}
	w.show(w.problemsOf(health))

	if health.StateDiskFull {
		w.options.makeRoomIfFull()
	}
	roomIsBack := w.diskWasFull && !health.StateDiskFull
	w.diskWasFull = health.StateDiskFull
	if roomIsBack { // slurmctld would leave what it failed to save for up to five minutes.
		saving, cancel := context.WithTimeout(ctx, healthTimeout)
		defer cancel()
		return controller.SaveQueue(saving)
	}
	return nil
}

// noteSilence shows a controller that tells nothing of itself. One whose agent is
// out of reach is not replaced, as it may be serving its users all the while.
func (w *HealthWatch) noteSilence(ctx context.Context, askedAt time.Time, cause error) error {
	if w.silentSince.IsZero() {
		w.silentSince = askedAt
	}
	if time.Since(w.silentSince) < unreachableAfter || ctx.Err() != nil {
		return nil
	}
	unwatched := errors.Is(cause, slurm.ErrUnwatched)
	p := problem.Problem{
		Code: CodeControllerDown, Severity: problem.Critical, Since: w.silentSince,
		Cause: fmt.Sprintf("The controller does not answer (%.300s), so no node is launched or ended.", cause),
		Fix: fmt.Sprintf("If it stays so, `muster inject %s node-failure controller` has it replaced. Running jobs go on.",
			w.cluster.Name),
	}
	if unwatched {
		p.Fix = "Muster replaces its instance shortly. Running jobs go on."
	}
	w.raise(p)
	if !unwatched || time.Since(w.silentSince) < replaceAfter || w.options.diskIsFull() {
		return nil
	}
	w.options.Log.Warn("replacing the controller, as slurmctld does not answer and its agent cannot mend that", "instance", w.instanceID)
	return w.replace(ctx, w.instanceID)
}

// show makes the board have exactly these of the controller's problems. Of two with one code it takes the first.
func (w *HealthWatch) show(problems []problem.Problem) {
	for _, code := range healthCodes {
		if i := slices.IndexFunc(problems, func(p problem.Problem) bool { return p.Code == code }); i >= 0 {
			w.raise(problems[i])
		} else {
			w.options.Problems.Clear(w.cluster.ID, code)
		}
	}
}

func (w *HealthWatch) raise(p problem.Problem) {
	p.ClusterID, p.Cluster = w.cluster.ID, w.cluster.Name
	isNew := w.options.Problems.Raise(p)
	if isNew {
		w.options.Log.Warn(p.Cause, "problem", p.Code)
	}
}

func (w *HealthWatch) problemsOf(health link.Health) (problems []problem.Problem) {
	for _, daemon := range health.Unwell {
		problems = append(problems, daemonProblem(w.cluster.Name, daemon))
	}
	if len(health.Repairs) > 0 {
		problems = append(problems, repairProblem(w.cluster.Name, health.Repairs))
	}
	if health.StateDiskFull && !w.options.diskIsFull() {
		problems = append(problems, problem.Problem{
			Code: CodeStateDiskFull, Severity: problem.Critical,
			Cause: "The volume of Slurm's state is full, so no job can be submitted and slurmctld cannot save its queue.",
			Fix: fmt.Sprintf("Enlarge the volume, or free some of it. `%s du -sh %s/*` shows what is there. "+
				"On the local provider a new controller gets a larger one: `muster inject %s node-failure controller`.",
				onController(w.cluster.Name), slurm.StateDir, w.cluster.Name),
		})
	}
	return problems
}

func daemonProblem(clusterName string, daemon link.DaemonHealth) problem.Problem {
	p, consequence := problem.Problem{Since: daemon.Since, Severity: problem.Warning}, ""
	switch daemon.Name {
	case slurm.ControllerDaemonName:
		p.Code, p.Severity, consequence = CodeControllerDown, problem.Critical, "Running jobs go on, but none is submitted or started."
	case slurm.RESTDaemonName:
		p.Code, consequence = CodeRESTDown, "Slurm's REST API is away; its commands work."
	default:
		p.Code, consequence = CodeAccountingDown, "Jobs go on, and slurmctld holds their records; sacct and sacctmgr fail."
	}
	readLog := fmt.Sprintf("`%s tail %s` shows its log.", onController(clusterName), link.Daemon{Name: daemon.Name}.LogPath())
	if daemon.Deaths == 0 {
		p.Cause = fmt.Sprintf("%s does not answer%s. %s", daemon.Name, inBrackets(daemon.LastWords), consequence)
		p.Fix = "Muster restarts it if it has hung. " + readLog
		return p
	}
	p.Cause = fmt.Sprintf("%s dies at every start%s. %s", daemon.Name, inBrackets(daemon.LastWords), consequence)
	p.Fix = strings.TrimSpace(slurm.Remedy(daemon) + " Muster keeps starting it. " + readLog)
	return p
}

func repairProblem(clusterName string, repairs []link.Repair) problem.Problem {
	var story, records []string
	for _, repair := range repairs {
		story = append(story, fmt.Sprintf("slurmctld kept dying%s, and Muster mended that at %s.",
			inBrackets(repair.LastWords), repair.At.UTC().Format("2006-01-02 15:04:05 UTC")))
		story = append(story, repair.Losses...)
		records = append(records, repair.Record)
	}
	return problem.Problem{
		Code: CodeStateSetAside, Severity: problem.Warning, Since: repairs[0].At, Cause: strings.Join(story, " "),
		Fix: fmt.Sprintf("Set up again what you still need. This warning goes after a week, or with `%s rm %s`.",
			onController(clusterName), strings.Join(records, " ")),
	}
}

func inBrackets(words string) string {
	if words == "" {
		return ""
	}
	return " (" + words + ")"
}

// onController starts a command line that runs as root on a cluster's controller.
func onController(clusterName string) string {
	return "muster exec " + clusterName + " --node controller --user root --"
}
