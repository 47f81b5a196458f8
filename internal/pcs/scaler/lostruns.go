package scaler

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// A lost run is a batch job that Slurm takes to be running, and of which its node
// has no step: the order to launch it or the word of its end was lost, or its
// slurmstepd died. Slurm requeues one when the node next registers, which
// may be half an hour on, and the job holds its nodes and its dependants until then.

const (
	// lostAfter is how long a run must have been missing. It is what Slurm
	// itself allows for a script to start: BatchStartTimeout and MessageTimeout.
	lostAfter = 20 * time.Second
	// searchEvery is also how old a run must be, so that no node is asked about short jobs.
	searchEvery   = 5 * time.Second
	searchTimeout = 5 * time.Second
)

// LostRunFinder finds lost runs and has Slurm end or requeue them. It makes passes of its own
// beside the scaler's, because it waits for nodes' agents, and no launch should wait for that.
type LostRunFinder struct {
	scaler     *Loop
	searchedAt time.Time
	search     lostRunSearch
}

// LostRunFinder returns one that hands the jobs that it requeues to this loop's planner.
func (l *Loop) LostRunFinder() *LostRunFinder { return &LostRunFinder{scaler: l} }

// Signal is what wakes the finder.
func (f *LostRunFinder) Signal() loop.Signal { return f.scaler.quiet }

// lostRunSearch is what is kept between searches. Losing it costs only time.
type lostRunSearch struct {
	// seen has the runs that their nodes have vouched for since slurmctld's boot. Each is asked about once.
	boot string
	seen map[slurm.Script]bool
	// missing has when each run was first missed.
	missing map[slurm.Script]time.Time
}

// Pass makes one search, and returns how long to wait for the next. A search that fails is only logged, as nothing else waits for it.
func (f *LostRunFinder) Pass(ctx context.Context) (wait time.Duration, err error) {
	options := &f.scaler.options
	if time.Since(f.searchedAt) < searchEvery {
		return f.nextSearch(), nil
	}
	controllerID, isUp := options.Control.Controller()
	nodes := f.scaler.runningNodes.Load()
	if !isUp || nodes == nil || len(*nodes) == 0 {
		return loop.AtRest, nil
	}
	agentOf := func(node string) slurm.Runner {
		if id, runs := (*nodes)[node]; runs {
			return options.Machine(id)
		}
		return nil
	}
	controller := options.Machine(controllerID)
	lost, err := f.search.look(ctx, time.Now(), controller, agentOf)
	for _, run := range lost {
		err = errors.Join(err, f.settle(ctx, controller, run, agentOf(run.Host)))
	}
	if err != nil {
		options.Log.Debug("cannot look for jobs that have gone from their nodes", "error", err)
	}
	f.searchedAt = time.Now()
	return f.nextSearch(), nil
}

func (f *LostRunFinder) nextSearch() time.Duration {
	if len(f.search.missing) == 0 {
		return loop.AtRest
	}
	return searchEvery - time.Since(f.searchedAt)
}

// settle holds the lock from its question to its order, so that the scaler cannot start the job's next run in between.
// The node has answered a moment ago, and is given little time, because launches wait meanwhile.
func (f *LostRunFinder) settle(ctx context.Context, controller slurm.Machine, run slurm.Script, node slurm.Runner) error {
	options := &f.scaler.options
	return options.ConfigLock.Do(ctx, func() error {
		asking, stopAsking := context.WithTimeout(ctx, loop.AskTimeout)
		defer stopAsking()
		fate, err := slurm.AskFate(asking, node, link.ForgottenRun{JobID: run.ID, LaunchedAt: run.Started})
		if err != nil || fate == nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, searchTimeout)
		defer cancel()
		requeued, err := slurm.NewController(controller).SettleLostRun(ctx, run, *fate)
		if err != nil {
			return err
		}
		if !requeued {
			options.Log.Warn("ending a job that its node no longer runs", "job", run.Ref, "node", run.Host)
			return nil
		}
		options.Log.Warn("requeueing a job that its node does not run", "job", run.Ref, "node", run.Host)
		f.scaler.lostRuns = append(f.scaler.lostRuns, run.Ref)
		options.Wake()
		return nil
	})
}

// look returns the lost runs. Slurm is read before the nodes are, so a job that
// ends in between is missed once, and is gone from Slurm by the next look.
func (h *lostRunSearch) look(
	ctx context.Context, now time.Time, controller slurm.Runner, node func(string) slurm.Runner,
) (lost []slurm.Script, err error) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	runs, err := slurm.RunningScripts(ctx, controller)
	if err != nil {
		return nil, err
	}
	runs = slices.DeleteFunc(runs, func(run slurm.Script) bool { return now.Sub(run.Started) < searchEvery })
	if len(runs) > 0 {
		boot, err := slurm.ControllerBoot(ctx, controller)
		if err != nil {
			return nil, err
		}
		if boot != h.boot {
			h.boot, h.seen = boot, nil
		}
	}
	steps := askForSteps(ctx, slices.DeleteFunc(slices.Clone(runs), func(run slurm.Script) bool { return h.seen[run] }), node)
	seen, missing := map[slurm.Script]bool{}, map[slurm.Script]time.Time{}
	for _, run := range runs {
		since, missed := h.missing[run]
		switch jobs := steps[run.Host]; {
		case h.seen[run] || jobs[run.ID]:
			seen[run] = true
		case jobs != nil && missed && now.Sub(since) >= lostAfter:
			lost = append(lost, run)
		case missed:
			missing[run] = since
		case jobs != nil:
			missing[run] = now
		}
	}
	h.seen, h.missing = seen, missing
	return lost, nil
}

// askForSteps returns, by node, the ids of the jobs that have steps there. It has nil for a node that gives no answer: unknown is not gone.
func askForSteps(ctx context.Context, runs []slurm.Script, node func(string) slurm.Runner) map[string]map[int]bool {
	steps := map[string]map[int]bool{}
	var hosts []string
	for _, run := range runs {
		if _, listed := steps[run.Host]; !listed && node(run.Host) != nil {
			hosts, steps[run.Host] = append(hosts, run.Host), nil
		}
	}
	answers := make([]map[int]bool, len(hosts))
	loop.ForEach(ctx, hosts, func(ctx context.Context, i int, host string) (err error) {
		ctx, cancel := context.WithTimeout(ctx, loop.AskTimeout)
		defer cancel()
		answers[i], err = slurm.JobsWithSteps(ctx, node(host))
		return err
	})
	for i, host := range hosts {
		steps[host] = answers[i]
	}
	return steps
}
