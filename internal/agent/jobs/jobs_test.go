package jobs

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

func TestOnlyWhatEndedJobsCanHaveMadeIsSwept(t *testing.T) {
	k := New(Options{})
	at := func(minutesAgo int) time.Time { return time.Now().Add(-time.Duration(minutesAgo) * time.Minute) }
	first, second := at(30), at(20)
	u := k.userFor(2001)
	u.sweepFrom, u.jobs[2] = first, &job{tenant: tenant{began: second}}

	// Her first job has ended, and her second runs.
	if from, until := k.takeSweepSpan(u); from.After(first) || from.Before(at(31)) || until.After(second) || until.Before(at(21)) || k.users[2001] == nil {
		t.Errorf("got from %v until %v, want the time between the two jobs' starts", from, until)
	}
	delete(u.jobs, 2)
	if from, until := k.takeSweepSpan(u); from.After(first) || until.Before(at(1)) || k.users[2001] != nil {
		t.Errorf("got from %v until %v, want all since the first job's start, and her record gone", from, until)
	}
}

func TestSweepFollowsNoLink(t *testing.T) {
	shm, outside := t.TempDir(), t.TempDir()
	for _, err := range []error{
		os.MkdirAll(shm+"/a/b", 0o755), os.WriteFile(shm+"/a/b/c", nil, 0o600), os.WriteFile(outside+"/kept", nil, 0o600), os.Symlink(outside, shm+"/link"),
		sweepFolder(shm, func(int, time.Time) bool { return false }),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if left, _ := filepath.Glob(shm + "/*"); len(left) != 2 {
		t.Fatalf("with nothing to sweep, %q are left", left)
	}
	if err := sweepFolder(shm, func(owner int, _ time.Time) bool { return owner == os.Getuid() }); err != nil {
		t.Fatal(err)
	}
	left, _ := filepath.Glob(shm + "/*")
	if _, err := os.Stat(outside + "/kept"); err != nil || len(left) > 0 {
		t.Errorf("%q are left, and the file outside: %v", left, err)
	}
}

func TestAKilledJobIsBlamedOnlyIfItMayHavePassedItsShare(t *testing.T) {
	k := New(Options{MemoryMiB: 1000})
	for _, c := range []struct {
		name    string
		share   float64
		peakMiB int
		events  string
		want    link.Limit
	}{
		{"within its share", 0.5, 400, "oom 0\noom_kill 1\n", link.LimitNodeMemory},
		{"past its share", 0.5, 600, "oom 0\noom_kill 1\n", link.LimitMemory},
		{"past a step's own limit", 0.5, 100, "oom 1\noom_kill 1\n", link.LimitMemory},
		{"with the whole node", 1, 980, "oom 0\noom_kill 1\n", link.LimitMemory},
	} {
		folder := t.TempDir()
		for name, text := range map[string]string{"memory.peak": strconv.Itoa(c.peakMiB << 20), "memory.events": c.events} {
			if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		j := &job{tenant: tenant{share: c.share}, cgroups: &jobCgroups{meter: meter{memory: folder}, oomKills: folder + "/memory.events"}}
		if got := k.whyKilled(j).Limit; got != c.want {
			t.Errorf("a job %s: got %s, want %s", c.name, got, c.want)
		}
	}
}
