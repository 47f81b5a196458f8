package server

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/control"
)

// addDiskWatch checks once before the clusters' loops start, so that none launches on a disk that is full already.
func (s *server) addDiskWatch(ctx context.Context) error {
	s.addChore(chore{failure: "cannot check the disk", every: time.Second, waitFirst: true, turn: s.checkDisk})
	return s.checkDisk(ctx)
}

// codeDiskLow is the server's own disk, before it is full.
const codeDiskLow problem.Code = "DiskLow"

const freeDiskFix = "`muster storage list` shows what holds it, " +
	"and `muster replace CLUSTER NODE --now` frees what a job wrote to a node's own disk."

// checkDisk keeps a problem on the board while the disk is low or full, and while it is not full keeps the store's room filled.
func (s *server) checkDisk(context.Context) error {
	// The instances' disks may have been given a file system of their own.
	dirs := []string{string(s.dir), s.dir.ProviderDir()}
	full := slices.IndexFunc(dirs, disk.IsFull)
	if full < 0 {
		s.problems.Clear("", control.CodeDiskFull)
		_, _ = s.db.FillReserve(), s.db.KeepLogRoom() // the next check tries again
		s.checkDiskIsLow(dirs)
		return nil
	}
	s.problems.Clear("", codeDiskLow)
	isNew := s.problems.Raise(problem.Problem{
		Code: control.CodeDiskFull, Severity: problem.Critical,
		Cause: fmt.Sprintf("The disk of %s is full. No node is launched, and jobs cannot write to /home. Nodes are still ended.%s",
			dirs[full], s.describeHolders()),
		Fix: "Free some room, and all goes on by itself. " + freeDiskFix,
	})
	if isNew {
		s.Log.Warn("the disk is full", "path", dirs[full])
	}
	return nil
}

// checkDiskIsLow warns shortly before nodes' disks are refused more room.
func (s *server) checkDiskIsLow(dirs []string) {
	for _, dir := range dirs {
		spare, margin, err := disk.Spare(dir)
		if err != nil || spare >= margin/4 {
			continue
		}
		s.problems.Raise(problem.Problem{
			Code: codeDiskLow, Severity: problem.Warning,
			Cause: fmt.Sprintf("The disk of %s has %s left, and jobs that write to their nodes' own disks get ENOSPC below %s.%s",
				dir, humanize.IBytes(uint64(spare+margin)), humanize.IBytes(uint64(margin)), s.describeHolders()),
			Fix: "Free some room. " + freeDiskFix,
		})
		return
	}
	s.problems.Clear("", codeDiskLow)
}
