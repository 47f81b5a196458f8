package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/spool"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// recovery drives a controller's slurm.Recovery, and keeps the log of launches that it reads.
type recovery struct {
	*slurm.Recovery
	// due holds a request for a Settle.
	due chan struct{}

	launchesMu sync.Mutex
	launches   spool.Writer
}

func newRecovery(controller slurm.Runner) *recovery {
	return &recovery{
		Recovery: slurm.NewRecovery(controller, slurm.StateDir), due: make(chan struct{}, 1),
		launches: spool.Writer{Dir: spool.Dir(slurm.LaunchesDir), SegmentBytes: slurm.SpoolSegmentBytes},
	}
}

// begin comes before each start of slurmctld, whose log is given.
func (r *recovery) begin(log io.Writer) error {
	defer nudge(r.due)
	return r.Begin(func(since time.Time) (journals slurm.Journals, err error) {
		var launchesErr, completionsErr, messagesErr error
		journals.Launches, launchesErr = r.launches.Dir.Since(since)
		journals.Completions, completionsErr = spool.Dir(slurm.SpoolDir(link.JobSpool)).Since(since)
		journals.Messages, messagesErr = spool.Dir(slurm.SpoolDir(link.SchedulerSpool)).Since(since)
		return journals, errors.Join(launchesErr, completionsErr, messagesErr)
	}, log)
}

// settleCrashes runs until the context ends.
func (a *agent) settleCrashes(ctx context.Context) {
	pauses := retry.Backoff{First: 100 * time.Millisecond, Longest: time.Minute}
	controller := slurm.Prerequisite{Network: "tcp", Address: net.JoinHostPort("127.0.0.1", strconv.Itoa(slurm.ControllerPort))}
	var next <-chan time.Time
	for tries := 1; ; tries++ {
		select {
		case <-ctx.Done():
			return
		case <-a.recovery.due:
			tries = 1
		case <-next:
		}
		awaitListener(ctx, controller)
		left, err := a.recovery.Settle(ctx)
		if err != nil {
			a.log.Warn("cannot give slurmctld what it had not saved", "error", err)
		}
		next = nil
		if left {
			next = time.After(pauses.After(tries))
		}
		a.poke() // the server asks the nodes of forgotten runs, and tells of forgotten jobs
	}
}

// admit reports whether a job may go on from its prolog. It waits while a crash leaves that open.
func (r *recovery) admit(ctx context.Context, job slurm.JobRef) bool {
	gate := r.Gate(job)
	if gate == nil {
		return true
	}
	nudge(r.due)
	select {
	case admitted := <-gate:
		return admitted
	case <-ctx.Done():
		return false
	}
}

func (r *recovery) logLaunch(launch slurm.Launch) error {
	launch.At = time.Now().UTC()
	record, _ := json.Marshal(launch) // it is plain data
	r.launchesMu.Lock()
	defer r.launchesMu.Unlock()
	return r.launches.Append(record)
}

func (r *recovery) serve(request link.RecoveryRequest, stream *link.Stream) error {
	report := r.Exchange(request)
	if len(request.Fates) > 0 {
		nudge(r.due)
	}
	return json.NewEncoder(stream.Writer(link.FrameStdout)).Encode(report)
}
