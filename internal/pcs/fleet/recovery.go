package fleet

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
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// CodeJobsForgotten is the problem of a cluster whose slurmctld has lately lost jobs in a crash.
const CodeJobsForgotten problem.Code = "JobsForgotten"

// forgottenWarning is how long they stay in `muster status`. `muster why` knows them for longer.
const forgottenWarning = 24 * time.Hour

// orphanPatience is how long a node may fail to account for a run. It is how long Slurm waits for a silent node.
const orphanPatience = 5 * time.Minute

// helpRecovery does the server's part after a crash of slurmctld (see slurm.Recovery): it asks nodes what became of
// the runs that Slurm forgot. It comes before scaling, which would end those nodes as idle, and with them the answer.
// Its failures are only logged, as the jobs wait meanwhile.
func (r *reconciler) helpRecovery(ctx context.Context) (mayScale bool, wait time.Duration) {
	asking, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	controller := slurm.NewController(r.Machine(r.controllerID))
	report, err := controller.Recovery(asking, nil)
	if err == nil && len(report.Orphans) > 0 {
		report, err = controller.Recovery(asking, r.orphansFates(asking, report.Orphans))
	}
	if err != nil && err.Error() == link.TooOld && r.mayRenewController() {
		if err := r.renewController(ctx, controller); err != nil {
			r.Log.Warn("cannot replace a controller from before the upgrade", "error", err)
		}
		return false, afterActing
	}
	if errors.Is(err, context.DeadlineExceeded) { // Slurm is out of reach as well, and may be read first when it is back
		return false, lookWhileChanging
	}
	if err != nil {
		r.Log.Debug("cannot ask what slurmctld has forgotten", "error", err)
		return true, lookAtRest
	}
	r.tellOfForgotten(report.Forgotten)
	orphanedAt := map[string]time.Time{}
	for _, orphan := range report.Orphans {
		orphanedAt[orphan.Node] = cmp.Or(r.orphanedAt[orphan.Node], time.Now())
	}
	r.orphanedAt = orphanedAt
	if report.Unchecked || len(report.Orphans) > 0 {
		return !report.Unchecked, lookWhileChanging
	}
	return true, lookAtRest
}

// orphansFates returns those that are known by now.
func (r *reconciler) orphansFates(ctx context.Context, orphans []link.Orphan) (known []link.OrphanFate) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	fates := make([]*link.OrphanFate, len(orphans))
	inParallel(ctx, orphans, func(ctx context.Context, n int, orphan link.Orphan) (err error) {
		hosts := r.instancesWhere(func(i *cluster.Instance) bool {
			return i.Hostname == orphan.Node && i.LaunchedAt.Before(orphan.LaunchedAt) && r.death(i.ID) == ""
		})
		since, asked := r.orphanedAt[orphan.Node]
		if len(hosts) == 0 || asked && time.Since(since) > orphanPatience {
			fates[n] = &link.OrphanFate{Ref: orphan.Ref, Begun: true}
			return nil
		}
		node := r.Machine(hosts[0].ID)
		if fates[n], err = slurm.OrphanFate(ctx, node, orphan); err != nil || fates[n] != nil {
			return err
		}
		// Slurm would give the run's cores to others. It aborts the run when slurmd next registers.
		restart := link.Restart{Daemon: "slurmd", StartedBefore: time.Now().Add(-rejoinEvery)}
		if orphan.LaunchedAt.After(restart.StartedBefore) {
			restart.StartedBefore = orphan.LaunchedAt
		}
		return node.Do(ctx, link.Request{Restart: &restart}, io.Discard)
	})
	for _, fate := range fates {
		if fate != nil {
			r.Log.Info("learnt what became of a run that slurmctld forgot", "job", fate.Ref, "begun", fate.Begun, "ended", fate.WaitStatus != nil)
			known = append(known, *fate)
		}
	}
	return known
}

func (r *reconciler) tellOfForgotten(jobs []link.ForgottenJob) {
	jobs = slices.DeleteFunc(jobs, func(job link.ForgottenJob) bool { return time.Since(job.At) > forgottenWarning })
	if len(jobs) == 0 {
		r.Problems.Clear(r.clusterID, CodeJobsForgotten)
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
		Code: CodeJobsForgotten, Severity: problem.Warning, ClusterID: r.clusterID, Cluster: r.Cluster.Name, Since: jobs[0].At,
		Cause: "slurmctld crashed before it had saved these jobs, and they are lost: " + strings.Join(ids, ", ") + ".",
		Fix:   fmt.Sprintf("Submit them again. `muster why %s JOB` says where each one's script is.", r.Cluster.Name),
	}
	if r.Problems.Raise(found) {
		r.Log.Warn("slurmctld has forgotten jobs", "jobs", ids)
	}
}
