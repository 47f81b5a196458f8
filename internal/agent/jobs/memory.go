package jobs

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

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

func (k *Keeper) bytesOf(share float64) int64 { return int64(share*float64(k.options.MemoryMiB)) << 20 }

// beginWatchingMemory is called with k.mu held.
func (k *Keeper) beginWatchingMemory() {
	if !k.watchingMemory && k.isContested() {
		k.watchingMemory = true
		go k.watchMemory()
	}
}

// isContested reports whether a tenant whose memory is counted has a neighbour. The caller holds k.mu.
func (k *Keeper) isContested() bool {
	tenants, measured := 0, len(k.measuredJobs())
	for _, u := range k.users {
		tenants += len(u.jobs)
		if u.sessions != nil && u.sessions.meter.memory != "" {
			tenants, measured = tenants+1, measured+1
		}
	}
	return tenants > 1 && measured > 0
}

// watchMemory finds the jobs that rankByShare misses, and the tenants to evict.
func (k *Keeper) watchMemory() {
	for ranked := time.Now(); ; {
		k.mu.Lock()
		if k.watchingMemory = k.isContested(); !k.watchingMemory {
			k.mu.Unlock()
			return
		}
		pause := k.evictIfShort()
		if time.Since(ranked) >= rankEvery {
			k.rankByUse(k.measuredJobs())
			ranked = time.Now()
		}
		k.mu.Unlock()
		time.Sleep(pause)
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
		return j.cgroups.read().total() <= k.bytesOf(j.share)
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

func adjustOOMScore(pid, rank int) error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte(strconv.Itoa(rank)), 0)
}
