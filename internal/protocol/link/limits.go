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
)

// LimitMet is part of a boot log's Entry. It says that a job on the node has met a limit, or may have.
type LimitMet struct {
	JobID int   `json:"jobId"`
	Limit Limit `json:"limit"`
	// Folder is the one that was full, for LimitRoom.
	Folder string `json:"folder,omitempty"`
	// Amount is the folder's or the node's bytes, or the number of processes.
	Amount int64 `json:"amount"`
}

// String is a clause about the job.
func (m LimitMet) String() string {
	switch m.Limit {
	case LimitRoom:
		return fmt.Sprintf("%s, of %s, was full while it ran", m.Folder, humanize.IBytes(uint64(m.Amount)))
	case LimitMemory:
		return "the kernel killed a process of it for lack of memory"
	case LimitProcesses:
		return fmt.Sprintf("it reached its limit of %d processes and threads", m.Amount)
	}
	return "it ran out of " + string(m.Limit)
}
