package server

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/control"
)

// addDiskWatch checks once before the clusters' loops start, so that none launches on a disk that is full already.
func (s *server) addDiskWatch(ctx context.Context) error {
	s.addChore(chore{failure: "cannot check the disk", every: time.Second, waitFirst: true, turn: s.checkDisk})
	return s.checkDisk(ctx)
}

// checkDisk keeps a problem on the board while the disk is full, and otherwise keeps the store's reserve filled.
func (s *server) checkDisk(context.Context) error {
	// The instances' disks may have been given a file system of their own.
	dirs := []string{string(s.dir), s.dir.ProviderDir()}
	full := slices.IndexFunc(dirs, disk.IsFull)
	if full < 0 {
		s.problems.Clear("", control.CodeDiskFull)
		_ = s.db.FillReserve() // the next check tries again
		return nil
	}
	isNew := s.problems.Raise(problem.Problem{
		Code: control.CodeDiskFull, Severity: problem.Critical,
		Cause: fmt.Sprintf(
			"The disk of %s is full. No node is launched, and submitting a job or creating anything may fail. Nodes are still ended.",
			dirs[full]),
		Fix: "Free some room, and all goes on by itself. " +
			"`muster storage list` shows what holds it, " +
			"and `muster replace CLUSTER NODE --now` frees what a job wrote to a node's own disk.",
	})
	if isNew {
		s.Log.Warn("the disk is full", "path", dirs[full])
	}
	return nil
}
