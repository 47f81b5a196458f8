package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
)

// The problems of a reconciler itself.
const (
	CodeInternalError    problem.Code = "InternalError"
	CodeReconcileFailing problem.Code = "ReconcileFailing"
)

// failingAfter is how long passes must keep failing for that to be shown. A
// controller's replacement, or a restart of slurmctld, fails them for less.
const failingAfter = time.Minute

// panicError is a bug in Muster that would have ended the server.
type panicError struct {
	value any
	stack []byte
}

func (e *panicError) Error() string { return fmt.Sprintf("internal error: %v", e.value) }

// catchPanic returns work's error, or its panic as a *panicError. Whatever runs
// for one cluster runs under it, so that a bug stops no other cluster.
func catchPanic(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{value, debug.Stack()}
		}
	}()
	return work()
}

// reportPass shows a pass that has panicked, and passes that keep failing for a cause that no other problem names.
func (r *reconciler) reportPass(began time.Time, err error) {
	if err == nil {
		r.failingSince = time.Time{}
		r.Problems.Clear(r.clusterID, CodeInternalError)
		r.Problems.Clear(r.clusterID, CodeReconcileFailing)
		return
	}
	r.failingSince = cmp.Or(r.failingSince, began)
	p := problem.Problem{ClusterID: r.clusterID, Cluster: cmp.Or(r.clusterName, r.clusterID), Since: r.failingSince}

	if bug, panicked := errors.AsType[*panicError](err); panicked {
		p.Code, p.Severity = CodeInternalError, problem.Critical
		p.Cause = fmt.Sprintf("A bug in Muster keeps it from looking after this cluster (%.300s). Running jobs go on.", fmt.Sprint(bug.value))
		p.Fix = "Muster keeps trying. Please report the bug, with the stack that is in the server's log."
		if isNew := r.Problems.Raise(p); isNew {
			r.Log.Error("the reconciler panicked", "panic", bug.value, "stack", string(bug.stack))
		}
		return
	}
	r.Problems.Clear(r.clusterID, CodeInternalError)

	explained := slices.ContainsFunc(problem.Stopping(problem.Affecting(r.clusterID, r.Problems.All())),
		func(other problem.Problem) bool { return other.Code != CodeReconcileFailing })
	if explained || time.Since(r.failingSince) < failingAfter {
		r.Problems.Clear(r.clusterID, CodeReconcileFailing)
		return
	}
	// With a controller, the failure may be of one node, and the rest are served.
	p.Code, p.Severity = CodeReconcileFailing, problem.Warning
	if r.watched.Load() == nil {
		p.Severity = problem.Critical
	}
	p.Cause = fmt.Sprintf("Muster keeps failing at a step for this cluster: %.500s.", err)
	p.Fix = "It keeps trying. The server's log has every try, and `muster doctor` checks the host."
	r.Problems.Raise(p)
}
