package figures

import (
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
)

func TestMeminfoShowsNoAmountOfTheHosts(t *testing.T) {
	const host = "MemTotal:       24684000 kB\nMemFree:        20000000 kB\nMemAvailable:   21000000 kB\nBuffers:          123456 kB\n" +
		"SwapTotal:       8000000 kB\nHugePages_Total:       0\nHugepagesize:       2048 kB\n"
	const want = "MemTotal:           1024 kB\nMemFree:             424 kB\nMemAvailable:        724 kB\nBuffers:               0 kB\n" +
		"SwapTotal:             0 kB\nHugePages_Total:       0\nHugepagesize:       2048 kB\n"
	// Shared memory counts as cached, but cannot be given back.
	memory := cgroup.Memory{Used: 600 << 10, File: 500 << 10, Shared: 200 << 10, ActiveFile: 100 << 10, InactiveFile: 200 << 10}
	if got := string(renderMeminfo(host, 1<<20, memory)); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestStatHasTheInstancesCPUsAndBoot(t *testing.T) {
	const host = "cpu  111 222\ncpu0 1 2\ncpu1 10 20\ncpu12 100 200\nctxt 5\nbtime 1\n"
	if got := string(renderStat(host, []int{1, 12}, time.Unix(77, 0))); got != "cpu  110 220\ncpu1 10 20\ncpu12 100 200\nctxt 5\nbtime 77\n" {
		t.Errorf("got\n%s", got)
	}
}

func TestLoadDecaysAsTheKernels(t *testing.T) {
	var i Instance
	for range time.Minute / sampleEvery {
		i.load.add(4, 30)
	}
	// After one period, 1 - 1/e of the step has been made.
	if got, _ := i.loadavg(); string(got) != "2.53 0.73 0.26 4/30 1\n" {
		t.Errorf("got %q", got)
	}
}
