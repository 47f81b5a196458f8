package jobs

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/agent/proc"
)

// clockGrain is how far a file's time may be behind the clock.
const clockGrain = 20 * time.Millisecond

const sharedMemory = "/dev/shm"

// sweep removes the shared memory that a user made in a span of time. It would count against the node's memory for good.
// Root's stays, as its jobs' cannot be told from its daemons'.
func sweep(uid int, from, until time.Time) error {
	if uid == 0 {
		return nil
	}
	isLeftover := func(owner int, made time.Time) bool { return owner == uid && !made.Before(from) && made.Before(until) }
	sweepSegments(isLeftover)
	return sweepFolder(sharedMemory, isLeftover)
}

// sweepFolder follows no link, and enters no other file system.
func sweepFolder(folder string, isLeftover func(owner int, made time.Time) bool) error {
	return sweepAt(unix.AT_FDCWD, folder, 0, isLeftover)
}

// sweepAt removes each entry through the open folder in which it saw it, so that a user who swaps a folder for a link gains nothing.
func sweepAt(parent int, name string, depth int, isLeftover func(owner int, made time.Time) bool) error {
	const deepest = 256 // Each level holds a descriptor.
	fd, err := unix.Openat(parent, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	folder := os.NewFile(uintptr(fd), name)
	defer func() { _ = folder.Close() }()
	entries, err := folder.Readdirnames(0)
	for _, entry := range entries {
		var stat unix.Statx_t
		statErr := unix.Statx(fd, entry, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat)
		if statErr != nil || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			continue
		}
		made, kind := stat.Btime, 0
		if stat.Mask&unix.STATX_BTIME == 0 { // tmpfs has it from Linux 5.18
			made = stat.Ctime
		}
		if stat.Mode&unix.S_IFMT == unix.S_IFDIR && depth < deepest {
			kind = unix.AT_REMOVEDIR
			_ = sweepAt(fd, entry, depth+1, isLeftover) // It may have just gone.
		}
		if isLeftover(int(stat.Uid), time.Unix(made.Sec, int64(made.Nsec))) {
			_ = unix.Unlinkat(fd, entry, kind) // A folder stays while a later job has something in it.
		}
	}
	return err
}

// sweepSegments is sweepFolder for System V's shared memory.
func sweepSegments(isLeftover func(owner int, made time.Time) bool) {
	const idColumn, attachedColumn, ownerColumn, changedColumn = 1, 6, 7, 13
	table, _ := os.ReadFile("/proc/sysvipc/shm") // a kernel without it has no segments
	for line := range strings.Lines(string(table)) {
		cells := strings.Fields(line)
		number := func(column int) int { n, _ := strconv.Atoi(cells[column]); return n }
		if len(cells) <= changedColumn || cells[attachedColumn] != "0" {
			continue
		}
		// The time is in whole seconds, so the segment was made at some moment between these two.
		changed := time.Unix(int64(number(changedColumn)), 0)
		latest := changed.Add(time.Second)
		if now := time.Now().Add(-2 * clockGrain); now.Before(latest) {
			latest = now
		}
		if isLeftover(number(ownerColumn), latest) {
			_, _ = unix.SysvShmCtl(number(idColumn), unix.IPC_RMID, nil) // it may have just gone
		}
	}
}

// killStrays ends the processes that have left a job, on a node where Slurm has no cgroup to find them by.
// They are known by the job's id in their environment.
func killStrays(uid, jobID int) {
	if uid == 0 { // The hook itself is root's, and has that id.
		return
	}
	mark := fmt.Sprintf("SLURM_JOB_ID=%d", jobID)
	proc.KillAll(func() []int {
		return slices.DeleteFunc(proc.All(), func(pid int) bool {
			owner, err := proc.Owner(pid)
			return err != nil || owner != uid || !slices.Contains(proc.Environment(pid), mark)
		})
	})
}
