package jobs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/agent/cgroupv1"
	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// jobCgroups are the folders in which a job's processes and memory are counted.
type jobCgroups struct {
	meter
	// oomKills is the file with that count. It and the meter's memory are empty where Slurm keeps the count itself.
	oomKills string
}

// confine caps a task's job, for which Slurm has no setting. The caller holds k.mu.
func (k *Keeper) confine(uid int, j *job, task int) error {
	switch {
	case k.options.Cgroups == "":
		return nil
	case k.options.CgroupsV1:
		return k.confineV1(uid, j, task)
	}
	return k.confineV2(j, task)
}

// confineV1 puts the task in a cgroup of the agent's, in each hierarchy that Slurm has left alone.
func (k *Keeper) confineV1(uid int, j *job, task int) error {
	name := fmt.Sprintf("job_%d_uid_%d", j.id, uid)
	j.cgroups = &jobCgroups{meter: meter{processes: filepath.Join(k.options.Cgroups, "pids", name)}}
	if cgroupOf(task, "memory") == "/" {
		memory := filepath.Join(k.options.Cgroups, "memory", name)
		j.cgroups.memory, j.cgroups.oomKills = memory, memory+"/memory.oom_control"
	}
	var errs []error
	for _, folder := range j.cgroups.folders() {
		errs = append(errs, os.MkdirAll(folder, 0o755), cgroupv1.Move(folder+"/cgroup.procs", task))
	}
	return errors.Join(append(errs, k.capProcesses(j.cgroups.processes))...)
}

// confineV2 caps Slurm's own cgroup of the step's tasks. slurmstepd is beside that one, and so can still end them.
func (k *Keeper) confineV2(j *job, task int) error {
	// The task is in SCOPE/JOB/STEP/user/TASK.
	tasks := filepath.Dir(filepath.Join(k.options.Cgroups, cgroupOf(task, "")))
	step := filepath.Dir(tasks)
	job := filepath.Dir(step)
	if filepath.Base(tasks) != "user" {
		return fmt.Errorf("the task %d is not in a step's cgroup", task)
	}
	// Slurm would remove the job's cgroup with its last step, and its counts with it. It leaves one that has a child.
	errs := []error{os.MkdirAll(job+"/muster", 0o755)}
	j.cgroups = &jobCgroups{meter: meter{processes: job, memory: job}, oomKills: job + "/memory.events"}
	for _, parent := range []string{filepath.Dir(job), job, step} {
		errs = append(errs, os.WriteFile(parent+"/cgroup.subtree_control", []byte("+pids"), 0))
	}
	// The job's own limit is higher, to leave room for slurmstepd beside a step that is at its limit.
	most := strconv.Itoa(link.MaxJobProcesses(k.options.Cores) * 5 / 4)
	return errors.Join(append(errs, k.capProcesses(tasks), os.WriteFile(job+"/pids.max", []byte(most), 0))...)
}

func (k *Keeper) capProcesses(folder string) error {
	return os.WriteFile(folder+"/pids.max", []byte(strconv.Itoa(link.MaxJobProcesses(k.options.Cores))), 0)
}

var jobFolder = regexp.MustCompile(`/job_(\d+)/step_`)

// jobOf returns the job in which Slurm has put a task, for a process could escape its limits by claiming another.
func (k *Keeper) jobOf(task, claimed int) (int, error) {
	if k.options.Cgroups == "" {
		return claimed, nil
	}
	controller := ""
	if k.options.CgroupsV1 {
		controller = "freezer"
	}
	path := cgroupOf(task, controller)
	if match := jobFolder.FindStringSubmatch(path); match != nil {
		return strconv.Atoi(match[1])
	}
	if !strings.Contains(path, "/step_") { // Later Slurms have no job's id in the path.
		return 0, fmt.Errorf("the process %d is in no job", task)
	}
	return claimed, nil
}

// cgroupOf returns a process's cgroup for a controller of version 1, or for "" that of version 2.
func cgroupOf(pid int, controller string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid)) // one that has ended is in none
	for line := range strings.Lines(string(text)) {
		if parts := strings.SplitN(strings.TrimSpace(line), ":", 3); len(parts) == 3 && parts[1] == controller {
			return parts[2]
		}
	}
	return ""
}

func (c *jobCgroups) hadOOMKill() bool {
	return c != nil && c.oomKills != "" && cgroup.ReadCounts(c.oomKills)["oom_kill"] > 0
}

// keptBelow reports whether the job has always held less than so many bytes, and has met no limit of its own or of a step's.
func (c *jobCgroups) keptBelow(bytes int64) bool {
	peak, known := c.peak()
	return known && peak < bytes && cgroup.ReadCounts(c.oomKills)["oom"] == 0
}

// reached reports whether the job has had so many processes. Before Linux 6.11 a refused fork is counted only in the lowest cgroup.
func (c *jobCgroups) reached(processes int) bool {
	if c == nil {
		return false
	}
	peak, _ := cgroup.ReadNumber(c.processes + "/pids.peak") // Linux has it from 6.1
	return peak >= int64(processes) || cgroup.ReadCounts(c.processes + "/pids.events")["max"] > 0
}
