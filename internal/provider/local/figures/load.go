package figures

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
)

const (
	// sampleEvery is the kernel's own period.
	sampleEvery = 5 * time.Second
	// An instance that has computed for less than idleBelow in a period counts as idle. Looking
	// at each thread of hundreds of idle nodes would keep a part of a core busy.
	idleBelow = sampleEvery / 200
)

var loadPeriods = [3]time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute}

// load is an instance's load average: a decaying mean of how many of its threads run or wait for a disk.
type load struct {
	mu              sync.Mutex
	averages        [3]float64
	active, threads int
	// cpuTime is the cgroup's at the last sample. Only the sampler uses it.
	cpuTime time.Duration
}

func (s *Server) sampleLoads() {
	for range time.Tick(sampleEvery) {
		for _, instance := range s.instances.Range {
			instance.(*Instance).sampleLoad()
		}
	}
}

func (i *Instance) sampleLoad() {
	cpuTime, err := cgroup.CPUTime(i.Cgroup)
	idle := err == nil && cpuTime-i.load.cpuTime < idleBelow && i.load.cpuTime > 0
	i.load.cpuTime = cpuTime
	if idle {
		i.load.add(0, 0)
		return
	}
	threads := cgroup.Threads(i.Cgroup)
	total := len(threads)
	active := slices.DeleteFunc(threads, func(thread int) bool { return !isActive(thread) })
	i.load.add(len(active), total)
}

func isActive(thread int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", thread)) // one that has ended is not active
	// The state follows the name, which is in brackets and may hold any character.
	state := bytes.TrimSpace(stat[bytes.LastIndexByte(stat, ')')+1:])
	return len(state) > 0 && (state[0] == 'R' || state[0] == 'D')
}

// add takes a sample. With no count of threads, the last one stands.
func (l *load) add(active, threads int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, period := range loadPeriods {
		kept := math.Exp(-sampleEvery.Seconds() / period.Seconds())
		l.averages[i] = l.averages[i]*kept + float64(active)*(1-kept)
	}
	l.active = active
	if threads > 0 {
		l.threads = threads
	}
}

// loadavg counts its reader as running, as the kernel's does. The last field, the newest process's id, is not known here.
func (i *Instance) loadavg() ([]byte, error) {
	l := &i.load
	l.mu.Lock()
	defer l.mu.Unlock()
	running := max(l.active, 1)
	return fmt.Appendf(nil, "%.2f %.2f %.2f %d/%d 1\n", l.averages[0], l.averages[1], l.averages[2], running, max(l.threads, running)), nil
}
