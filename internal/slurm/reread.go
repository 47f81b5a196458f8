package slurm

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// To read its files again, slurmctld saves its state, shuts down, replies, and executes itself anew. On a
// busy host, 24.11.5 can hang for ever before or after the reply, as it misses an answer of
// slurmscriptd's (_wait_for_script_resp). Its state is saved by then, so it is restarted and asked again.
const (
	rereadTries = 3
	// rereadLookEvery is how often a slurmctld that has not come back is looked at.
	rereadLookEvery = 5 * time.Second
	// savingThread ends after the last save.
	savingThread = "sstate"
)

// reread returns when slurmctld runs the files as they are now, and has told the nodes to.
func (c *Controller) reread(ctx context.Context) error {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	// These cannot wait for the scaler: every slurmd is about to register anew, which would lift an administrator's down.
	if err := MendingDrains(nodes).Each(ctx, c.Drain); err != nil {
		return err
	}
	if err := c.checkRoomToSave(ctx); err != nil {
		return err
	}
	for range rereadTries {
		askedAt := time.Now()
		if hung, err := c.askToReread(ctx); !hung {
			return err
		}
		restart := link.Restart{Daemon: ControllerDaemonName, StartedBefore: askedAt}
		if err := c.machine.Do(ctx, link.Request{Restart: &restart}, io.Discard); err != nil {
			return err
		}
		if err := c.awaitPing(ctx); err != nil {
			return err
		}
	}
	return errors.New("slurmctld hangs each time that it is reconfigured")
}

// askToReread returns when slurmctld is back, or has hung at a point where a restart loses nothing.
func (c *Controller) askToReread(ctx context.Context) (hung bool, err error) {
	before := c.threads(ctx)
	_, noReply := c.run(ctx, "scontrol", "reconfigure")
	for began := time.Now(); time.Since(began) < 2*startTimeout && ctx.Err() == nil; {
		soon, cancel := context.WithTimeout(ctx, rereadLookEvery)
		err = c.awaitPing(soon)
		cancel()
		if err == nil {
			break
		}
		// Before its reply it may only be waiting for slurmdbd, with records that it has yet to save.
		if hasStoppedHalfway(before, c.threads(ctx)) && (noReply == nil || !c.accountingHangs(ctx)) {
			return true, nil
		}
	}
	return false, cmp.Or(noReply, err, ctx.Err())
}

func (c *Controller) awaitPing(ctx context.Context) error {
	_, err := c.awaitAnswer(ctx, "scontrol ping")
	return err
}

func (c *Controller) accountingHangs(ctx context.Context) bool {
	listens := c.script(ctx, portIsOpen(AccountingPort)) == nil
	return listens && errors.Join(Probe(ctx, c.machine, AccountingDaemonName), Probe(ctx, c.machine, DatabaseDaemonName)) != nil
}

// thread is one of slurmctld's. Its path in /proc tells it from every other.
type thread struct{ path, name string }

// threads returns none if slurmctld does not run.
func (c *Controller) threads(ctx context.Context) (threads []thread) {
	// grep fails if a thread ends meanwhile, and has then printed the rest.
	out, _ := c.run(ctx, "bash", "-c", `read -r pid </var/run/slurmctld.pid && grep -sH . /proc/$pid/task/*/comm; true`)
	for line := range strings.Lines(string(out)) {
		path, name, _ := strings.Cut(strings.TrimSpace(line), ":")
		threads = append(threads, thread{path, name})
	}
	return threads
}

// hasStoppedHalfway reports whether slurmctld has saved its state and not executed itself anew, which only its first thread outlives.
func hasStoppedHalfway(before, now []thread) bool {
	saves := func(t thread) bool { return t.name == savingThread }
	survivors := slices.DeleteFunc(slices.Clone(now), func(t thread) bool { return !slices.Contains(before, t) })
	return slices.ContainsFunc(before, saves) && !slices.ContainsFunc(now, saves) && len(survivors) > 1
}
