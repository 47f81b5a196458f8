package jobs

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
)

// holding is the memory that a cgroup cannot give back without a kill, in bytes.
type holding struct{ anonymous, shared, kernel int64 }

func (h holding) total() int64  { return h.anonymous + h.hidden() }
func (h holding) hidden() int64 { return h.shared + h.kernel }

// meter has the folders of the cgroups that count some processes and their memory. Memory is empty if none does.
type meter struct{ processes, memory string }

// folders returns each once. Under version 2 the two are the same.
func (m meter) folders() []string {
	return slices.DeleteFunc(slices.Compact([]string{m.processes, m.memory}), func(folder string) bool { return folder == "" })
}

// remove also kills whatever still runs in the cgroups.
func (m meter) remove(ctx context.Context) error { return cgroup.RemoveFolders(ctx, m.folders()...) }

func (m meter) read() holding {
	stat := cgroup.ReadCounts(m.memory + "/memory.stat")
	if anonymous, isV2 := stat["anon"]; isV2 {
		return holding{anonymous, stat["shmem"], stat["kernel_stack"] + stat["pagetables"] + stat["slab_unreclaimable"]}
	}
	// Version 1 counts the kernel's caches of file names with the rest of its memory, so the threads must bound that.
	const mostForAThread = 128 << 10
	kernel, _ := cgroup.ReadNumber(m.memory + "/memory.kmem.usage_in_bytes") // What is not counted is 0.
	threads, _ := cgroup.ReadNumber(m.processes + "/pids.current")
	return holding{stat["total_rss"], stat["total_shmem"], min(kernel, threads*mostForAThread)}
}

func (k *Keeper) nodeMeter() meter {
	if k.options.CgroupsV1 {
		return meter{filepath.Join(k.options.Cgroups, "pids"), filepath.Join(k.options.Cgroups, "memory")}
	}
	return meter{k.options.Cgroups, k.options.Cgroups}
}

// peak includes the cache of files. It reports false before Linux 5.19, under version 2.
func (m meter) peak() (bytes int64, known bool) {
	for _, name := range []string{"/memory.peak", "/memory.max_usage_in_bytes"} {
		if bytes, err := cgroup.ReadNumber(m.memory + name); err == nil {
			return bytes, true
		}
	}
	return 0, false
}

// tasks returns the processes, but for slurmstepd.
func (m meter) tasks() []int {
	ofSteps, _ := filepath.Glob(m.memory + "/step_*/user") // the pattern is sound
	if len(ofSteps) == 0 {                                 // A cgroup that the agent has made has no steps.
		ofSteps = []string{m.memory}
	}
	var pids []int
	for _, folder := range ofSteps {
		pids = append(pids, cgroup.ListBelow(folder, "cgroup.procs")...)
	}
	return pids
}
