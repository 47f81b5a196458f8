package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

const (
	// dyingAfter is how many early deaths in a row make a daemon one that dies at every start.
	dyingAfter = 3
	// repairEvery is how many deaths pass between two tries at a repair: about five minutes' worth.
	repairEvery = 60
	// silenceShownAfter lets a daemon restart or reconfigure unremarked.
	silenceShownAfter = 15 * time.Second
	// survivalMargin is by how much a run must outlive the last for the dying to be over.
	survivalMargin = 3 * time.Second
)

// daemonHealth is how a kept daemon has fared, over all its runs.
type daemonHealth struct {
	mu sync.Mutex

	// deaths counts the runs in a row that have failed, with none but the first lasting until steadyAfter.
	deaths     int
	firstDeath time.Time
	lastDeath  slurm.Death
	// outlived is true once the present run has answered, and has lasted longer than the last.
	outlived bool

	// askedAt is when the first probe that has had no answer began. It is zero after an answer.
	askedAt time.Time
	// probeErr is nil until such a probe has failed.
	probeErr error
	// hangs counts the restarts for hanging since it last answered.
	hangs int

	// Only slurmctld has these.
	diagnosis slurm.Diagnosis
	// triedFor is the last words for which a repair was last tried.
	triedFor string
	// lastRepair is this agent's latest, and is unsaved while the disk has no room for it.
	lastRepair link.Repair
	unsaved    bool
}

func (h *daemonHealth) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

// superviseRun waits for one run of a controller's daemon, and watches it meanwhile.
// If that was a slurmctld that keeps dying, it tries a repair before it returns.
func (a *agent) superviseRun(ctx context.Context, name string, kept *keptDaemon, run *daemonRun, log io.Writer) (code int) {
	watching, stopWatching := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	watchers.Go(func() { a.watchRun(watching, name, &kept.health, run, log) })
	if name == slurm.ControllerDaemonName {
		watchers.Go(func() { a.holdJobsIfDue(watching, &kept.health) })
	}
	var errorOutput link.Tail
	code = run.wait(ctx, log, io.MultiWriter(&errorOutput, log), 0)
	stopWatching()
	watchers.Wait()
	if ctx.Err() != nil || kept.stopping.Load() { // the agent ended it
		return code
	}

	repairIsDue := kept.health.noteEnd(code, slurm.Death{LastWords: slurm.LastWords(errorOutput.String()), Lived: time.Since(run.started)})
	if repairIsDue && name == slurm.ControllerDaemonName {
		kept.extraArgs = a.repairController(ctx, &kept.health, log)
	}
	return code
}

// noteEnd is told of each run that ended by itself. It reports whether a repair should be tried now.
func (h *daemonHealth) noteEnd(code int, death slurm.Death) (repairIsDue bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if code == 0 {
		h.deaths = 0
		return false
	}
	if h.deaths == 0 || death.Lived > steadyAfter {
		h.deaths, h.firstDeath, h.diagnosis, h.triedFor = 0, time.Now(), "", ""
	}
	killed := code == 128+int(syscall.SIGKILL)
	if killed {
		death.LastWords = "it was killed, perhaps for want of memory"
	} else if death.LastWords == "" {
		death.LastWords = fmt.Sprint("exit status ", code)
	}
	h.deaths++
	h.lastDeath, h.outlived = death, false
	newCause := h.deaths >= dyingAfter && death.LastWords != h.triedFor
	repairIsDue = !killed && (newCause || h.deaths%repairEvery == 0 || death.BlamesAJob())
	if repairIsDue {
		h.triedFor = death.LastWords
	}
	return repairIsDue
}

func (h *daemonHealth) isDying() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.deaths >= dyingAfter && !h.outlived
}

// report returns false for a daemon that serves.
func (h *daemonHealth) report(name string) (_ link.DaemonHealth, unwell bool) {
	dying := h.isDying()
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case dying:
		return link.DaemonHealth{
			Name: name, Since: h.firstDeath, Deaths: h.deaths, LastWords: h.lastDeath.LastWords, Diagnosis: string(h.diagnosis),
		}, true
	case h.probeErr == nil || time.Since(h.askedAt) < silenceShownAfter:
		return link.DaemonHealth{}, false
	case errors.Is(h.probeErr, context.DeadlineExceeded):
		return link.DaemonHealth{Name: name, Since: h.askedAt}, true
	}
	return link.DaemonHealth{Name: name, Since: h.askedAt, LastWords: slurm.LastWords(h.probeErr.Error())}, true
}

// sendHealth answers the server from memory, so that it never waits for a daemon.
func (a *agent) sendHealth(to io.Writer) error {
	health := link.Health{StateDiskFull: disk.IsFull(slurm.StateDir)}
	for _, name := range slurm.ControllerDaemons {
		kept := a.daemonNamed(name)
		if kept == nil || kept.stopping.Load() {
			continue
		}
		if report, unwell := kept.health.report(name); unwell {
			health.Unwell = append(health.Unwell, report)
		}
		if name == slurm.ControllerDaemonName {
			health.Repairs = kept.health.repairs()
		}
	}
	return json.NewEncoder(to).Encode(health)
}
