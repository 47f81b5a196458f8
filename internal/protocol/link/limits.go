package link

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// MaxJobProcesses is how many processes and threads one job may have on a node of so many cores.
func MaxJobProcesses(cores int) int { return max(4096, 256*cores) }

// MaxNodeProcesses leaves room for the node's daemons and other jobs, beside several jobs that are at their limit.
func MaxNodeProcesses(cores int) int { return 4 * MaxJobProcesses(cores) }

// Limit is something of which a job can run out.
type Limit string

// The limits.
const (
	LimitRoom      Limit = "room"
	LimitMemory    Limit = "memory"
	LimitProcesses Limit = "processes"
	// LimitShare is a job's part of a node's memory, past which it is killed if the node runs short.
	LimitShare Limit = "share"
	// LimitNodeMemory is met by a job that is killed within its share.
	LimitNodeMemory Limit = "nodeMemory"
	// LimitUsersFiles is met by a job whose files may have been removed with those of its user's that passed a share.
	LimitUsersFiles Limit = "usersFiles"
)

// LimitMet is part of a boot log's Entry. It says that a job on the node has met a limit, or may have.
type LimitMet struct {
	JobID int   `json:"jobId"`
	Limit Limit `json:"limit"`
	// Folder is the one that was full or was cleared.
	Folder string `json:"folder,omitempty"`
	// Amount is the bytes of the folder, the node or the share, or the number of processes.
	Amount int64 `json:"amount"`
	// Held is the job's bytes, for LimitShare.
	Held int64 `json:"held,omitempty"`
}

// String is a clause about the job.
func (m LimitMet) String() string {
	amount := humanize.IBytes(uint64(m.Amount))
	switch m.Limit {
	case LimitRoom:
		return fmt.Sprintf("%s, of %s, was full while it ran", m.Folder, amount)
	case LimitMemory:
		return "the kernel killed a process of it for lack of memory"
	case LimitShare:
		return fmt.Sprintf("it was killed as memory ran short: it held %s, counting /dev/shm and the kernel's memory for it, and its share is %s",
			humanize.IBytes(uint64(m.Held)), amount)
	case LimitNodeMemory:
		return "memory ran out and the kernel killed a process of it, though it had kept within its share of " + amount
	case LimitUsersFiles:
		return "its user's newer files in " + m.Folder + " were removed, as another job or an SSH session of theirs had taken too much memory"
	case LimitProcesses:
		return fmt.Sprintf("it reached its limit of %d processes and threads", m.Amount)
	}
	return "it ran out of " + string(m.Limit)
}
