package slurm

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Script is one run of a batch job that Slurm takes to be under way.
type Script struct {
	Ref JobRef
	ID  int
	// Host is the node that has its script.
	Host     string
	Started  time.Time
	Requeues bool
}

// RunningScripts is not the Reader's, as it is repeated every few seconds and must not read the jobs that wait.
func RunningScripts(ctx context.Context, controller Runner) ([]Script, error) {
	jobs, err := readJobs(ctx, controller, "--states="+JobRunning+","+JobConfiguring)
	return scriptsOf(jobs), err
}

// scriptsOf leaves out a job while the Prolog runs on any of its nodes: with
// PrologFlags=DeferBatch, its script is not started until the last has ended.
func scriptsOf(jobs []Job) (runs []Script) {
	for _, job := range jobs {
		if job.State == JobRunning && job.Reason != reasonProlog && !job.Interactive && !job.isFollower() {
			runs = append(runs, Script{job.Ref, job.ID, job.ScriptHost, job.Started, job.Requeues})
		}
	}
	return runs
}

// SettleLostRun ends a run that Slurm takes to be under way and its node does not have, as AskFate says that it went.
// It reports whether the job is back in the queue.
func (c *Client) SettleLostRun(ctx context.Context, run Script, fate link.RunFate) (requeued bool, err error) {
	switch {
	case fate.WaitStatus != nil:
		return false, c.complete(ctx, map[int]int{run.ID: *fate.WaitStatus})
	case !fate.Begun, run.Requeues: // a reconfiguration loses the launches that wait for a prolog
		return true, c.SendBack(ctx, []Job{{Ref: run.Ref, Requeues: run.Requeues}})
	}
	return false, c.complete(ctx, map[int]int{run.ID: failedStatus})
}

// ControllerBoot returns text that changes whenever slurmctld starts anew.
func ControllerBoot(ctx context.Context, controller Runner) (string, error) {
	out, err := output(ctx, controller, "sh", "-c", "scontrol show config | grep ^BOOT_TIME")
	return string(out), err
}

var (
	activeSteps = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^Active Steps *= (.+)$`) })
	stepOfJob   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\d+)(?:$|\.)`) })
)

// A job has no step while the cluster's Prolog runs for it, however long that takes.
const listSteps = `grep -qszx SLURM_SCRIPT_CONTEXT=prolog_slurmd /proc/[0-9]*/environ || scontrol show slurmd`

// JobsWithSteps asks a node's slurmd which jobs it runs anything of. Whatever it does not understand is an error, never an absence.
func JobsWithSteps(ctx context.Context, node Runner) (map[int]bool, error) {
	out, err := output(ctx, node, "sh", "-c", listSteps)
	if err != nil {
		return nil, err
	}
	list := activeSteps().FindSubmatch(out)
	if list == nil {
		return nil, errors.New("slurmd has not listed its steps")
	}
	jobs := map[int]bool{}
	for step := range strings.SplitSeq(string(list[1]), ", ") {
		if match := stepOfJob().FindStringSubmatch(step); match != nil {
			id, _ := strconv.Atoi(match[1]) // it is digits
			jobs[id] = true
		} else if step != "NONE" {
			return nil, fmt.Errorf("slurmd lists the step %q", step)
		}
	}
	return jobs, nil
}
