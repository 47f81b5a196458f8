package slurm

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// squeueColumns are the fields that are asked for, in order, each with the way to read it.
var squeueColumns = []struct {
	name string
	read func(job *Job, cell string)
}{
	{"JobId", func(j *Job, cell string) { j.ID = leastOf(strings.TrimSpace(cell)) }},
	{"JobArrayId", func(j *Job, cell string) { j.Label = cell }},
	{"Name", func(j *Job, cell string) { j.Name = cell }},
	{"UserName", func(j *Job, cell string) { j.User = cell }},
	{"UserId", func(j *Job, cell string) { j.UserID = leastOf(cell) }},
	{"Partition", func(j *Job, cell string) { j.Queue = cell }},
	{"State", func(j *Job, cell string) { j.State = plainState(cell) }},
	{"Reason", func(j *Job, cell string) { j.Reason = strings.TrimPrefix(cell, "None") }},
	{"admin_comment", func(j *Job, cell string) { j.Note = strings.TrimPrefix(cell, "(null)") }},
	{"NodeList", func(j *Job, cell string) { j.Nodes = cell }},
	{"ReqNodes", func(j *Job, cell string) { j.NamedNodes = cell }},
	{"BatchHost", func(j *Job, cell string) { j.ScriptHost = strings.TrimPrefix(cell, "n/a") }},
	{"NumNodes", func(j *Job, cell string) { j.NodeCount = leastOf(cell) }},
	{"NumCPUs", func(j *Job, cell string) { j.CPUs = leastOf(cell) }},
	{"TimeLimit", func(j *Job, cell string) { j.TimeLimit = cell }},
	{"BatchFlag", func(j *Job, cell string) { j.Interactive = cell == "0" }},
	{"Requeue", func(j *Job, cell string) { j.Requeues = cell != "0" && !j.Interactive }},
	{"RestartCnt", func(j *Job, cell string) { j.Restarts = leastOf(cell) }},
	{"PriorityLong", func(j *Job, cell string) { j.HasHold, j.Held = cell == "0", cell == "0" && j.State == JobPending }},
	{"SubmitTime", func(j *Job, cell string) { j.Submitted = timeOf(cell) }},
	{"EligibleTime", func(j *Job, cell string) { j.Eligible = timeOf(cell) }},
	{"StartTime", func(j *Job, cell string) { j.Started = timeOf(cell) }},
}

// Tasks is Controller.Jobs with a line for each task of an array. In Jobs, a task that was
// requeued vanishes into the line of those that wait (_combine_pending_array_tasks, in 24.11).
func (c *Client) Tasks(ctx context.Context) ([]Job, error) { return readJobs(ctx, c.runner, "--array") }

// Job finds a job by its number, also one that has ended in the last minutes, or a task that Jobs would fold into its array's line.
func (c *Client) Job(ctx context.Context, id int) (job Job, found bool) {
	jobs, _ := readJobs(ctx, c.runner, "--states=all", "--array", "--jobs="+strconv.Itoa(id)) // squeue fails for one that Slurm has forgotten
	i := slices.IndexFunc(jobs, func(job Job) bool { return job.ID == id })
	if i < 0 {
		return Job{}, false
	}
	return jobs[i], true
}

// askSqueue returns some fields of every job, each followed by the separator. It asks for text:
// squeue's JSON has over a hundred fields for each job, and takes gigabytes to make for a long queue.
func askSqueue(ctx context.Context, runner Runner, fields []string, options ...string) (out, separator string, err error) {
	// A job's name may hold any character, but its owner cannot know this.
	separator = "|" + rand.Text()[:12]
	format := strings.Join(fields, ":0"+separator+",") + ":0" + separator
	// Without SLURM_BITSTR_LEN, a long list of an array's tasks is cut short.
	command := []string{
		"env", "SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0",
		"squeue", "--all", "--noheader", "--noconvert", "--Format=" + format,
	}
	printed, err := output(ctx, runner, append(command, options...)...)
	return string(printed), separator, err
}

func readJobs(ctx context.Context, runner Runner, options ...string) ([]Job, error) {
	var fields []string
	for _, column := range squeueColumns {
		fields = append(fields, column.name)
	}
	out, separator, err := askSqueue(ctx, runner, fields, append([]string{"--sort=-p,i"}, options...)...)
	if err != nil {
		return nil, err
	}
	return parseJobs(out, separator)
}

func parseJobs(out, separator string) ([]Job, error) {
	cells := strings.Split(out, separator)
	if len(cells)%len(squeueColumns) != 1 || strings.TrimSpace(cells[len(cells)-1]) != "" {
		return nil, fmt.Errorf("squeue printed %d fields, which are not those of whole jobs", len(cells))
	}
	jobs := make([]Job, len(cells)/len(squeueColumns))
	for i := range jobs {
		job := &jobs[i]
		for n, column := range squeueColumns {
			column.read(job, cells[i*len(squeueColumns)+n])
		}
		var err error
		if job.Ref, err = refOf(job.Label); err != nil || job.ID == 0 {
			return nil, fmt.Errorf("squeue printed %.40q for a job's id", job.Label)
		}
		if job.State == JobPending { // until it has nodes, that is the scheduler's guess
			job.Started = time.Time{}
		}
		// COMPLETING hides how the job ended, but for its reason.
		job.Failed = job.State == JobCompleting && (job.Reason == "NonZeroExitCode" || strings.HasPrefix(job.Reason, "RaisedSignal"))
	}
	alignComponents(jobs)
	return jobs, nil
}

// plainState sees through the flags that squeue prints in place of a job's state (job_state_string, in 24.11).
func plainState(state string) string {
	switch state {
	case "REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT", "RESV_DEL_HOLD", "REQUEUED":
		return JobPending
	case "SIGNALING", "RESIZING":
		return JobRunning
	case "STAGE_OUT":
		return JobCompleting
	}
	return state
}

// alignComponents has all of a heterogeneous job wait while any part does. Slurm calls a component
// running once its own nodes are ready, but starts the script only when all are (_het_job_ready, in 24.11).
func alignComponents(jobs []Job) {
	booting, inProlog := map[JobRef]bool{}, map[JobRef]bool{}
	for _, job := range jobs {
		if strings.Contains(job.Label, "+") {
			booting[job.Ref] = booting[job.Ref] || job.State == JobConfiguring
			inProlog[job.Ref] = inProlog[job.Ref] || job.Reason == reasonProlog
		}
	}
	for i := range jobs {
		switch job := &jobs[i]; {
		case job.State != JobRunning:
		case booting[job.Ref]:
			job.State = JobConfiguring
		case inProlog[job.Ref]:
			job.Reason = reasonProlog
		}
	}
}

// leastOf reads a count, or the start of a range such as 2-4.
func leastOf(count string) int {
	least, _, _ := strings.Cut(count, "-")
	n, _ := strconv.Atoi(least) // one that Slurm does not know is 0
	return n
}

func timeOf(seconds string) time.Time {
	n, err := strconv.ParseInt(seconds, 10, 64)
	if err != nil { // N/A
		return time.Time{}
	}
	return time.Unix(n, 0).UTC()
}
