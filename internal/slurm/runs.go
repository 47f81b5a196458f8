package slurm

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Run is one run of a job. JobID, Restarts and Submitted together tell it from any other.
type Run struct {
	JobID, Restarts          int
	State, Name, User, Queue string
	// Started is zero for a job that has not.
	Submitted, Started time.Time
	// Nodes is a hostlist, and the rest is what the job holds on them together.
	Nodes                 string
	CPUs, MemoryMiB, GPUs int
}

// firstQueue is the one that a job runs in, of the several that it may have been submitted to.
func firstQueue(list string) string {
	first, _, _ := strings.Cut(list, ",")
	return first
}

var runFields = append([]string{
	"JobID", "RestartCnt", "SubmitTime", "StartTime", "NumCPUs", "State", "Name", "UserName", "Partition", "NodeList",
}, holdingFields...)

func readRuns(ctx context.Context, runner Runner) ([]Run, error) {
	out, separator, err := askSqueue(ctx, runner, runFields, "--array")
	if err != nil {
		return nil, err
	}
	return parseRuns(out, separator)
}

func parseRuns(out, separator string) (runs []Run, err error) {
	cells := strings.Split(out, separator)
	number := func(cell string) int {
		n, numberErr := strconv.Atoi(strings.TrimSpace(cell))
		err = errors.Join(err, numberErr)
		return n
	}
	for ; len(cells) > len(runFields) && err == nil; cells = cells[len(runFields):] {
		run := Run{
			JobID: number(cells[0]), Restarts: number(cells[1]), Submitted: time.Unix(int64(number(cells[2])), 0).UTC(),
			State: cells[5], Name: cells[6], User: cells[7], Queue: firstQueue(cells[8]),
		}
		switch run.State {
		case "COMPLETING", "STAGE_OUT", "REVOKED":
			continue
		case JobPending, JobConfiguring, JobRequeued, "REQUEUE_FED", "REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD":
		default:
			run.Started, run.CPUs, run.Nodes = time.Unix(int64(number(cells[3])), 0).UTC(), number(cells[4]), cells[9]
			estimateHoldings(&run, cells[10:])
		}
		runs = append(runs, run)
	}
	if err == nil && (len(cells) > 1 || strings.TrimSpace(cells[0]) != "") {
		err = errors.New("it ends within a job")
	}
	if err != nil {
		return nil, fmt.Errorf("read squeue's list of jobs: %w", err)
	}
	return runs, nil
}
