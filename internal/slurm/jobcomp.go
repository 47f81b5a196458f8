package slurm

import (
	"cmp"
	_ "embed" // for jobcomp.lua
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Of Slurm's plugins for job completion, filetxt leaves users' text unescaped,
// and script forks for each job and loses its queue when slurmctld dies. The one
// for Lua runs within slurmctld, before the job's end can be seen elsewhere.
//
//go:embed jobcomp.lua
var jobcompScript string

func jobcompFile(dir string) link.File {
	script := strings.NewReplacer("@DIR@", SpoolDir(link.JobSpool), "@SEGMENT_BYTES@", strconv.Itoa(SpoolSegmentBytes)).Replace(jobcompScript)
	return link.File{Path: dir + "/jobcomp.lua", Mode: 0o644, Content: []byte(script)}
}

// Completion is the end of one run of a job, or of a job that never ran.
type Completion struct {
	Run
	Ended time.Time

	UserID, GroupID int
	Group           string
	// TimeLimit is minutes, or "UNLIMITED".
	TimeLimit                                       string
	WorkDir, Reservation, TRES, Account, QOS, WCKey string
	// These are nil unless the job is part of an array, or of a heterogeneous job.
	Array, Heterogeneous *Part
	Exit, DerivedExit    Exit
}

// Part is a job's place in a larger one.
type Part struct{ JobID, Index int }

// Exit is how a process ended.
type Exit struct{ Status, Signal int }

// completionLine is what jobcomp.lua writes, in the names of slurmctld's own record.
type completionLine struct {
	holdings
	JobID       int    `json:"job_id"`
	Restarts    int    `json:"restart_cnt"`
	State       uint32 `json:"job_state"`
	Resizing    int    `json:"resizing"`
	UserID      int    `json:"user_id"`
	User        string `json:"user_name"`
	GroupID     int    `json:"group_id"`
	Group       string `json:"group_name"`
	Name        string `json:"name"`
	Partition   string `json:"partition"`
	TimeLimit   uint32 `json:"time_limit"`
	Submitted   int64  `json:"submit_time"`
	Started     int64  `json:"start_time"`
	Ended       int64  `json:"end_time"`
	Logged      int64  `json:"logged_time"`
	Nodes       string `json:"nodes"`
	CPUs        int    `json:"total_cpus"`
	WorkDir     string `json:"work_dir"`
	Reservation string `json:"resv_name"`
	TRES        string `json:"tres_fmt_req_str"`
	Account     string `json:"account"`
	QOS         string `json:"qos"`
	WCKey       string `json:"wckey"`
	ArrayJobID  int    `json:"array_job_id"`
	ArrayTaskID uint32 `json:"array_task_id"`
	HetJobID    int    `json:"het_job_id"`
	HetOffset   int    `json:"het_job_offset"`
	Exit        uint32 `json:"exit_code"`
	DerivedExit uint32 `json:"derived_ec"`
}

// noValue is Slurm's NO_VAL. Its INFINITE is one more.
const noValue = 0xfffffffe

// The states of a Completion after which the job is not over.
const (
	JobRequeued = "REQUEUED"
	JobResizing = "RESIZING" // the same run goes on, with other nodes
)

// EndStates are the usual states of a Completion.
var EndStates = []string{"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", JobRequeued}

// stateName names the low byte of a job's state, which is Slurm's enum job_states.
func (l completionLine) stateName() string {
	const firstEnd, lastEnd = 3, 11
	switch base := l.State & 0xff; {
	case l.Resizing != 0:
		return JobResizing
	case base == 0: // pending again
		return JobRequeued
	case base >= firstEnd && base <= lastEnd:
		return EndStates[base-firstEnd]
	}
	return "UNKNOWN"
}

// ParseCompletion reads a line of link.JobSpool.
func ParseCompletion(line []byte) (Completion, error) {
	var l completionLine
	if err := json.Unmarshal(line, &l); err != nil {
		return Completion{}, fmt.Errorf("read a job's completion: %w", err)
	}
	// A job that goes on has its time limit for an end.
	ended := min(cmp.Or(l.Ended, l.Logged), l.Logged)
	c := Completion{
		Run: Run{
			JobID: l.JobID, Restarts: l.Restarts, State: l.stateName(), Name: l.Name, User: cmp.Or(l.User, strconv.Itoa(l.UserID)),
			Queue: firstQueue(l.Partition), Submitted: time.Unix(l.Submitted, 0).UTC(), Nodes: l.Nodes, CPUs: l.CPUs,
		},
		Ended: time.Unix(ended, 0).UTC(), UserID: l.UserID, GroupID: l.GroupID, Group: cmp.Or(l.Group, strconv.Itoa(l.GroupID)),
		TimeLimit: "UNLIMITED", WorkDir: l.WorkDir, Reservation: l.Reservation, TRES: l.TRES, Account: l.Account, QOS: l.QOS, WCKey: l.WCKey,
		Exit: exitOf(l.Exit), DerivedExit: exitOf(l.DerivedExit),
	}
	l.addTo(&c.Run)
	if l.Started > 0 && l.Started <= ended { // a job that waits has its expected start here
		c.Started = time.Unix(l.Started, 0).UTC()
	}
	if l.TimeLimit < noValue {
		c.TimeLimit = fmt.Sprint(l.TimeLimit)
	}
	if l.ArrayTaskID < noValue {
		c.Array = &Part{l.ArrayJobID, int(l.ArrayTaskID)}
	}
	if l.HetJobID != 0 {
		c.Heterogeneous = &Part{l.HetJobID, l.HetOffset}
	}
	return c, nil
}

func exitOf(code uint32) Exit {
	switch status := syscall.WaitStatus(code); {
	case code >= noValue:
		return Exit{}
	case status.Signaled():
		return Exit{Signal: int(status.Signal())}
	default:
		return Exit{Status: max(status.ExitStatus(), 0)}
	}
}
