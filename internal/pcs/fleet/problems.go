package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/panics"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// The problems of the loops themselves.
const (
	CodeInternalError    problem.Code = "InternalError"
	CodeReconcileFailing problem.Code = "ReconcileFailing"
)

const (
	// failingAfter is how long a loop must keep failing for that to be shown. A
	// controller's replacement, or a restart of slurmctld, makes it fail for less.
	failingAfter = time.Minute
	// logEvery keeps a loop that is woken often from logging one error over and over.
	logEvery = 10 * time.Second
)

// failureReport shows, on the problem board and in the log, the loops of one cluster that panic or keep failing.
type failureReport struct {
	clusterID     string
	clusters      *cluster.Service
	hasController func() bool
	board         *problem.Board
	log           *slog.Logger

	mu sync.Mutex
	// failing has each loop whose last pass failed, by its name.
	failing     map[string]failure
	clusterName string
}

type failure struct {
	err             error
	since, loggedAt time.Time
}

// note is told how each pass went.
func (r *failureReport) note(ctx context.Context, loopName string, began time.Time, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last, wasFailing := r.failing[loopName]
	switch {
	case err != nil:
		r.noteFailure(loopName, last, began, err)
	case wasFailing:
		delete(r.failing, loopName)
	default:
		return
	}
	r.showPanic(ctx)
	r.showLastingFailure(ctx)
}

func (r *failureReport) noteFailure(loopName string, last failure, began time.Time, err error) {
	now := failure{err: err, since: last.since, loggedAt: last.loggedAt}
	if last.err == nil {
		now.since = began
	}
	if last.err == nil || last.err.Error() != err.Error() || time.Since(last.loggedAt) >= logEvery {
		r.log.Warn("cannot reconcile", "loop", loopName, "error", err)
		now.loggedAt = time.Now()
	}
	if r.failing == nil {
		r.failing = map[string]failure{}
	}
	r.failing[loopName] = now
}

// first returns the failure of the first loop, by name, that matches.
func (r *failureReport) first(match func(failure) bool) (loopName string, _ failure, found bool) {
	for _, name := range slices.Sorted(maps.Keys(r.failing)) {
		if match(r.failing[name]) {
			return name, r.failing[name], true
		}
	}
	return "", failure{}, false
}

func (r *failureReport) showPanic(ctx context.Context) {
	var bug *panics.Error
	loopName, f, found := r.first(func(f failure) bool { return errors.As(f.err, &bug) })
	if !found {
		r.board.Clear(r.clusterID, CodeInternalError)
		return
	}
	isNew := r.board.Raise(problem.Problem{
		Code: CodeInternalError, Severity: problem.Critical, ClusterID: r.clusterID, Cluster: r.name(ctx), Since: f.since,
		Cause: fmt.Sprintf("A bug in Muster keeps it from looking after this cluster (%.300s). Running jobs go on.", fmt.Sprint(bug.Value)),
		Fix:   "Muster keeps trying. Please report the bug, with the stack that is in the server's log.",
	})
	if isNew {
		r.log.Error("a loop panicked", "loop", loopName, "panic", bug.Value, "stack", bug.Stack)
	}
}

// showLastingFailure shows a loop that keeps failing, unless another problem names the cause.
func (r *failureReport) showLastingFailure(ctx context.Context) {
	_, f, found := r.first(func(f failure) bool { return time.Since(f.since) >= failingAfter })
	stoppages := problem.Stopping(problem.Affecting(r.clusterID, r.board.All()))
	explained := slices.ContainsFunc(stoppages, func(other problem.Problem) bool { return other.Code != CodeReconcileFailing })
	if !found || explained {
		r.board.Clear(r.clusterID, CodeReconcileFailing)
		return
	}
	// With a controller, the failure may be of one node, and the rest are served.
	severity := problem.Critical
	if r.hasController() {
		severity = problem.Warning
	}
	r.board.Raise(problem.Problem{
		Code: CodeReconcileFailing, Severity: severity, ClusterID: r.clusterID, Cluster: r.name(ctx), Since: f.since,
		Cause: fmt.Sprintf("Muster keeps failing at a step for this cluster: %.500s.", f.err),
		Fix:   "It keeps trying. The server's log has the errors, and `muster doctor` checks the host.",
	})
}

// name returns the cluster's name, or its id if the store cannot be read.
func (r *failureReport) name(ctx context.Context) string {
	if r.clusterName != "" {
		return r.clusterName
	}
	all, _ := r.clusters.AllClusters(ctx) // That may be the very failure.
	i := slices.IndexFunc(all, func(c *cluster.Cluster) bool { return c.ID == r.clusterID })
	if i < 0 {
		return r.clusterID
	}
	r.clusterName = all[i].Name
	return r.clusterName
}
