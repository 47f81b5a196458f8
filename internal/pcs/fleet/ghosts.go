package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// A ghost is a batch job that Slurm takes to be running, and of which its node
// has no step: the order to launch it or the word of its end was lost, or its
// slurmstepd died. Slurm requeues one when the node next registers, which
// may be half an hour on, and the job holds its nodes and its dependants until then.

const (
	// ghostAfter is how long a run must have been missing. It is what Slurm
	// itself allows for a script to start: BatchStartTimeout and MessageTimeout.
	ghostAfter = 20 * time.Second
	// ghostLookEvery is also how old a run must be, so that no node is asked about short jobs.
	ghostLookEvery   = 5 * time.Second
	ghostLookTimeout = 5 * time.Second
)

// ghostHunt is what is kept between looks. Losing it costs only time.
type ghostHunt struct {
	lookedAt time.Time
	// seen has the runs that their nodes have vouched for since slurmctld's boot. Each is asked about once.
	boot string
	seen map[slurm.Script]bool
	// missing has when each run was first missed.
	missing map[slurm.Script]time.Time
}

// settleGhosts says how soon to look again. Its failures are only logged, as nothing else waits for it.
func (r *reconciler) settleGhosts(ctx context.Context) (wait time.Duration) {
	nodes := map[string]string{}
	for _, i := range r.instancesWhere(func(i *cluster.Instance) bool { return i.Role == link.Compute && i.State == cluster.Running }) {
		nodes[i.Hostname] = i.ID
	}
	if now := time.Now(); len(nodes) > 0 && now.Sub(r.ghosts.lookedAt) >= ghostLookEvery {
		ghosts, err := r.ghosts.look(ctx, now, r.Machine(r.controllerID), func(node string) slurm.Runner {
			if id, up := nodes[node]; up {
				return r.Machine(id)
			}
			return nil
		})
		for _, run := range ghosts {
			err = errors.Join(err, r.settleGhost(ctx, run, r.Machine(nodes[run.Host])))
		}
		if err != nil {
			r.Log.Debug("cannot look for jobs that have gone from their nodes", "error", err)
		}
		if r.ghosts.lookedAt = time.Now(); len(ghosts) > 0 {
			return afterActing
		}
	}
	if len(nodes) > 0 && len(r.ghosts.missing) > 0 {
		return ghostLookEvery
	}
	return lookAtRest
}

func (r *reconciler) settleGhost(ctx context.Context, run slurm.Script, node slurm.Runner) error {
	ctx, cancel := context.WithTimeout(ctx, ghostLookTimeout)
	defer cancel()
	requeued, err := slurm.NewController(r.Machine(r.controllerID)).SettleGhost(ctx, run, node)
	if err != nil {
		return err
	}
	if !requeued {
		r.Log.Warn("ending a job that its node no longer runs", "job", run.Ref, "node", run.Host)
		return nil
	}
	r.Log.Warn("requeueing a job that its node does not run", "job", run.Ref, "node", run.Host)
	return r.takeJobsOff(ctx, Plan{Restart: map[slurm.JobRef]time.Duration{run.Ref: restartPromptly}})
}

// look returns the ghosts. Slurm is read before the nodes are, so a job that
// ends in between is missed once, and is gone from Slurm by the next look.
func (h *ghostHunt) look(ctx context.Context, now time.Time, controller slurm.Runner, node func(string) slurm.Runner) (ghosts []slurm.Script, err error) {
	ctx, cancel := context.WithTimeout(ctx, ghostLookTimeout)
	defer cancel()
	runs, err := slurm.RunningScripts(ctx, controller)
	if err != nil {
		return nil, err
	}
	if runs = slices.DeleteFunc(runs, func(run slurm.Script) bool { return now.Sub(run.Started) < ghostLookEvery }); len(runs) > 0 {
		boot, err := slurm.ControllerBoot(ctx, controller)
		if err != nil {
			return nil, err
		} else if boot != h.boot {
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
		case jobs != nil && missed && now.Sub(since) >= ghostAfter:
			ghosts = append(ghosts, run)
		case missed:
			missing[run] = since
		case jobs != nil:
			missing[run] = now
		}
	}
	h.seen, h.missing = seen, missing
	return ghosts, nil
}

// askForSteps has nil for a node that gives no answer: unknown is not gone.
func askForSteps(ctx context.Context, runs []slurm.Script, node func(string) slurm.Runner) map[string]map[int]bool {
	steps := map[string]map[int]bool{}
	var hosts []string
	for _, run := range runs {
		if _, listed := steps[run.Host]; !listed && node(run.Host) != nil {
			hosts, steps[run.Host] = append(hosts, run.Host), nil
		}
	}
	answers := make([]map[int]bool, len(hosts))
	inParallel(ctx, hosts, func(ctx context.Context, i int, host string) (err error) {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		answers[i], err = slurm.JobsWithSteps(ctx, node(host))
		return err
	})
	for i, host := range hosts {
		steps[host] = answers[i]
	}
	return steps
}
