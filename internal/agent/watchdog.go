package agent

import (
	"context"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/slurm"
)

const (
	probeEvery = 10 * time.Second
	// probeSoon is the pace while a daemon is unwell, so that its recovery is seen.
	probeSoon = time.Second
	// hungWhenIdle is how long a daemon may give no answer while it does nothing. It outlasts
	// slurmctld's waits for a name server, and is within the two minutes that Slurm's own backup allows.
	hungWhenIdle = 90 * time.Second
	// hungWhenBusy is how long it may give no answer while it works, as it may be in an endless loop.
	hungWhenBusy = 10 * time.Minute
	// busyShare is the share of a core above which a daemon is at work. One that is deadlocked still accepts connections.
	busyShare = 0.05
)

// hangClock decides when a daemon that gives no answer has hung.
type hangClock struct {
	silentSince, idleSince time.Time
	// earlierHangs doubles the limits each time, so that a start which is only very long does end.
	earlierHangs int
}

// hung is told of each failed probe: when it began and ended, and whether the daemon was at work.
func (c *hangClock) hung(began, ended time.Time, busy bool) bool {
	if c.silentSince.IsZero() {
		c.silentSince, c.idleSince = began, began
	}
	if busy {
		c.idleSince = ended
	}
	doublings := min(c.earlierHangs, 6)
	return ended.Sub(c.idleSince) >= hungWhenIdle<<doublings || ended.Sub(c.silentSince) >= hungWhenBusy<<doublings
}

// watchRun probes one run of a controller's daemon until the context ends, and restarts it if it hangs.
func (a *agent) watchRun(ctx context.Context, name string, health *daemonHealth, run *daemonRun, log io.Writer) {
	var clock hangClock
	health.update(func() { clock.earlierHangs = health.hangs })
	for {
		pause := probeEvery
		if health.isDying() || health.isUnanswered() {
			pause = probeSoon
		}
		if !retry.Sleep(ctx, pause) {
			return
		}

		began := time.Now()
		busy, err := a.probe(ctx, name, health, run)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			health.noteAnswer(time.Since(run.started))
			clock = hangClock{}
			continue
		}
		health.update(func() { health.probeErr = err })
		if clock.hung(began, time.Now(), busy) {
			_, _ = fmt.Fprintf(log, "muster: %s has not answered for %s, and is restarted\n", name, time.Since(clock.silentSince).Round(time.Second))
			health.update(func() { health.hangs++ })
			endHung(ctx, run)
			return
		}
	}
}

// endHung gives a daemon the chance to save its state, which it has if it was only stopped.
func endHung(ctx context.Context, run *daemonRun) {
	_ = run.cmd.Process.Signal(syscall.SIGTERM) // it may have just ended
	run.signal(syscall.SIGCONT)
	if retry.Sleep(ctx, stopGrace) {
		run.end()
	}
}

// probe asks a daemon for an answer. Busy says that the lack of one may be no fault of its own.
func (a *agent) probe(ctx context.Context, name string, health *daemonHealth, run *daemonRun) (busy bool, err error) {
	began, pid := time.Now(), int(run.pid.Load())
	health.update(func() {
		if health.askedAt.IsZero() {
			health.askedAt = began
		}
	})
	cpuBefore := cpuSeconds(pid)
	err = slurm.Probe(ctx, a, name)
	controller := a.daemonNamed(slurm.ControllerDaemonName)
	if err != nil && name == slurm.AccountingDaemonName && controller != nil && controller.health.isUnanswered() {
		err = slurm.ProbeAccountingAlone(ctx)
	}
	if err == nil {
		return false, nil
	}

	took := time.Since(began)
	working := cpuSeconds(pid)-cpuBefore > busyShare*took.Seconds() || hasActiveThread(pid)
	// A command that fails at once has not waited for the daemon, and may be at fault itself.
	refused := took < probeSoon
	return working || refused || name == slurm.AccountingDaemonName && a.databaseIsOccupied(), err
}

// databaseIsOccupied reports whether slurmdbd may be waiting for the database.
func (a *agent) databaseIsOccupied() bool {
	database := a.daemonNamed(slurm.DatabaseDaemonName)
	if database == nil {
		return false
	}
	run := database.current.Load()
	return run == nil || database.health.isUnanswered() || hasActiveThread(int(run.pid.Load()))
}

func (h *daemonHealth) isUnanswered() (unanswered bool) {
	h.update(func() { unanswered = !h.askedAt.IsZero() })
	return unanswered
}

func (h *daemonHealth) noteAnswer(age time.Duration) {
	h.update(func() {
		h.askedAt, h.probeErr, h.hangs = time.Time{}, nil, 0
		h.outlived = age > h.lastDeath.Lived+survivalMargin
	})
}

// cpuSeconds is 0 for a process that has gone.
func cpuSeconds(pid int) float64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, _ := process.Stat()
	return stat.CPUTime()
}

// hasActiveThread reports whether a process is running, or waiting for a core or
// for the disk. A host that is overloaded gives it little time, and a restart would not help.
func hasActiveThread(pid int) bool {
	threads, _ := procfs.AllThreads(pid) // one that has gone has none
	for _, thread := range threads {
		if stat, err := thread.Stat(); err == nil && (stat.State == "R" || stat.State == "D") {
			return true
		}
	}
	return false
}
