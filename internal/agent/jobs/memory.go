package jobs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/slurm"
)

// When the node runs out of memory, the kernel kills the process whose memory, plus its rank, is greatest.
// Both count in thousandths of the node's memory. The daemons' rank is 0, so every task comes before them.
const (
	killedFirst = 1000
	killedLast  = 100
)

const rankEvery = 200 * time.Millisecond

// shareOf returns the part of the node's memory that a job has asked for, or else its part of the cores.
func (k *Keeper) shareOf(call slurm.NodeHookCall) float64 {
	share := float64(call.MemoryMiB) / float64(k.options.MemoryMiB)
	if call.MemoryMiB <= 0 {
		share = float64(call.CPUs) / float64(k.options.Cores)
	}
	return min(max(share, 0), 1)
}

// rankByShare has the kernel kill the process that is furthest past its job's share. That needs no watching,
// and so holds for a sudden burst, but it misses a job that passes its share by many small processes.
func rankByShare(share float64) int { return killedFirst - int((killedFirst-killedLast)*share) }

// watchMemory finds such jobs. It ends when no job has a neighbour.
func (k *Keeper) watchMemory() {
	for ranking := true; ranking; {
		time.Sleep(rankEvery)
		k.mu.Lock()
		measured := k.measuredJobs()
		k.rankByUse(measured)
		k.ranking = len(measured) > 1
		ranking = k.ranking
		k.mu.Unlock()
	}
}

// measuredJobs returns those whose memory is counted. The caller holds k.mu.
func (k *Keeper) measuredJobs() (measured []*job) {
	for _, u := range k.users {
		for _, j := range u.jobs {
			if j.cgroups != nil && j.cgroups.memory != "" {
				measured = append(measured, j)
			}
		}
	}
	return measured
}

// rankByUse puts the jobs that are past their shares before all that are not. The caller holds k.mu.
func (k *Keeper) rankByUse(measured []*job) {
	past := slices.DeleteFunc(slices.Clone(measured), func(j *job) bool {
		return float64(j.cgroups.heldBytes()>>20) <= j.share*float64(k.options.MemoryMiB)
	})
	for _, j := range measured {
		rank := rankByShare(j.share)
		if slices.Contains(past, j) {
			rank = killedFirst
		} else if len(past) > 0 {
			rank = killedLast
		}
		if rank != j.rank {
			j.rank = rank
			for _, pid := range j.cgroups.tasks() {
				_ = adjustOOMScore(pid, rank) // it may have just ended
			}
		}
	}
}

// heldBytes leaves out the cache of files, which the kernel takes back before it kills.
func (c *jobCgroups) heldBytes() int64 {
	stat := cgroup.ReadCounts(c.memory + "/memory.stat")
	return stat["anon"] + stat["rss"] + stat["shmem"] // Version 1 says rss for anon.
}

// tasks returns the job's processes, but for slurmstepd.
func (c *jobCgroups) tasks() []int {
	ofSteps, _ := filepath.Glob(c.memory + "/step_*/user") // the pattern is sound
	if len(ofSteps) == 0 {                                 // On version 1 the cgroup is the agent's own, and has only tasks.
		ofSteps = []string{c.memory}
	}
	var pids []int
	for _, folder := range ofSteps {
		pids = append(pids, cgroup.ListBelow(folder, "cgroup.procs")...)
	}
	return pids
}

func adjustOOMScore(pid, rank int) error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte(strconv.Itoa(rank)), 0)
}
