package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/slurm"
)

// holdPatience is how long a repaired slurmctld has to start and take the holds.
const holdPatience = time.Minute

// repairController looks for saved state that stops slurmctld, between two of its runs. It returns flags for the next.
func (a *agent) repairController(ctx context.Context, health *daemonHealth, log io.Writer) (flags []string) {
	var death slurm.Death
	health.update(func() { death = health.lastDeath })
	repair, flags, err := slurm.RepairState(ctx, a, death)
	if len(repair.Losses) > 0 {
		_, _ = fmt.Fprintf(log, "muster: slurmctld kept dying. %s\n", strings.Join(repair.Losses, " "))
		health.update(func() { health.lastRepair, health.unsaved = repair, true })
		health.saveRepair()
	}
	if err == nil {
		health.update(func() { health.deaths, health.diagnosis = 0, "" })
		return flags
	}
	diagnosis, diagnosed := errors.AsType[slurm.Diagnosis](err)
	if !diagnosed {
		diagnosis = slurm.Diagnosis(fmt.Sprintf("The trials of its saved state failed (%.200s).", err))
	}
	_, _ = fmt.Fprintf(log, "muster: slurmctld keeps dying. %s\n", diagnosis)
	health.update(func() { health.diagnosis = diagnosis })
	return nil
}

// holdJobsIfDue completes a repair that lost the reservations. The context is that of slurmctld's run.
func (a *agent) holdJobsIfDue(ctx context.Context, health *daemonHealth) {
	if !slurm.HoldsAreDue() {
		return
	}
	var held string
	var err error
	began := time.Now()
	pauses := retry.Backoff{First: 100 * time.Millisecond, Longest: time.Second, Factor: gently}
	finished := pauses.Until(ctx, func() bool {
		held, err = slurm.HoldJobsOfLostReservations(ctx, a)
		return err == nil || time.Since(began) >= holdPatience
	})
	if !finished {
		return // The next run takes it up.
	}
	if err != nil {
		held = fmt.Sprintf("Jobs that named a lost reservation could not be held (%.200s), and may run without it.", err)
	}
	if held != "" {
		health.addLoss(held)
	}
	if err := slurm.ForgetDueHolds(); err != nil {
		a.log.Warn("cannot note that jobs have been held", "error", err)
	}
}

// addLoss adds to the latest repair, which an earlier controller may have made.
func (h *daemonHealth) addLoss(loss string) {
	if repairs := h.repairs(); len(repairs) > 0 {
		repair := repairs[len(repairs)-1]
		repair.Losses = append(slices.Clone(repair.Losses), loss)
		h.update(func() { h.lastRepair, h.unsaved = repair, true })
		h.saveRepair()
	}
}

func (h *daemonHealth) saveRepair() {
	h.update(func() { h.unsaved = h.unsaved && slurm.SaveRepair(h.lastRepair) != nil })
}

// repairs returns the saved ones, and the one that waits for room on the disk.
func (h *daemonHealth) repairs() []link.Repair {
	h.saveRepair()
	repairs := slurm.RecentRepairs()
	h.update(func() {
		if h.unsaved {
			repairs = slices.DeleteFunc(repairs, func(saved link.Repair) bool { return saved.Record == h.lastRepair.Record })
			repairs = append(repairs, h.lastRepair)
		}
	})
	return repairs
}
