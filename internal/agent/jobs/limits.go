package jobs

import (
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

const (
	lookEvery = 2 * time.Second
	// mostRecords keeps a disk that stays full from filling the boot log.
	mostRecords = 5000
)

// watchedFolders are where a job may run out of room.
var watchedFolders = []string{"/tmp", sharedMemory, nodepath.Scratch, nodepath.Home}

// watchLimits ends when the node has no job, so that an idle node does nothing.
func (k *Keeper) watchLimits() {
	for watching := true; watching; {
		time.Sleep(lookEvery)
		k.recordLimits()
		k.mu.Lock()
		k.watching = len(k.users) > 0
		watching = k.watching
		k.mu.Unlock()
	}
}

// recordLimits tells the server, once each, of the limits that the node's jobs have met. `muster why` shows them.
func (k *Keeper) recordLimits() {
	// The lock is not held here, as a network's file system may hang.
	var full []link.LimitMet
	for _, folder := range watchedFolders {
		if disk.IsFull(folder) {
			size, _ := disk.Size(folder) // it has just been looked at
			full = append(full, link.LimitMet{Limit: link.LimitRoom, Folder: folder, Amount: size})
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	mostProcesses := link.MaxJobProcesses(k.options.Cores)
	for _, u := range k.users {
		for _, j := range u.jobs {
			for _, met := range full {
				k.record(j, met)
			}
			if j.cgroups.hadOOMKill() {
				k.record(j, k.whyKilled(j))
			}
			if j.cgroups.reached(mostProcesses) {
				k.record(j, link.LimitMet{Limit: link.LimitProcesses, Amount: int64(mostProcesses)})
			}
		}
	}
}

// whyKilled tells a job that ran out of memory from one whose neighbours left it none.
func (k *Keeper) whyKilled(j *job) link.LimitMet {
	const nearlyAll = 0.9 // The daemons have the rest, so such a job has filled the node by itself.
	if j.cgroups.keptBelow(k.bytesOf(min(j.share, nearlyAll))) {
		return link.LimitMet{Limit: link.LimitNodeMemory, Amount: k.bytesOf(j.share)}
	}
	return link.LimitMet{Limit: link.LimitMemory, Amount: k.bytesOf(1)}
}

// record is called with k.mu held.
func (k *Keeper) record(j *job, met link.LimitMet) {
	name := string(met.Limit) + met.Folder
	if j.limitsMet[name] || k.recorded == mostRecords {
		return
	}
	j.limitsMet[name], met.JobID = true, j.id
	k.recorded++
	k.options.Record(link.Entry{Kind: link.EntryLimit, Text: fmt.Sprintf("job %d: %s", j.id, met), Limit: &met})
}
