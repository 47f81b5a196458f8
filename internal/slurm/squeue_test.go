package slurm

import (
	"cmp"
	"fmt"
	"testing"
	"time"
)

// row is a line of squeue's, by column. What it leaves out is as for a running batch job.
type row map[string]string

func parsed(t *testing.T, rows ...row) []Job {
	t.Helper()
	usual := row{"JobId": "7", "JobArrayId": "7", "State": "RUNNING", "Reason": "None", "BatchFlag": "1", "Requeue": "1", "PriorityLong": "1", "admin_comment": "(null)"}
	out := ""
	for _, r := range rows {
		for _, column := range squeueColumns {
			out += cmp.Or(r[column.name], usual[column.name]) + "|SEP"
		}
		out += "\n"
	}
	jobs, err := parseJobs(out, "|SEP")
	if err != nil || len(jobs) != len(rows) {
		t.Fatalf("got %v, %v", jobs, err)
	}
	return jobs
}

func TestAJobsNameCannotForgeAnotherJob(t *testing.T) {
	name := "a|b\n9|9|forged"
	jobs := parsed(t,
		row{"JobArrayId": "7_[2-9]", "Name": name, "State": "PENDING", "Reason": "Resources", "NumNodes": "2-4", "StartTime": "1800000000"},
		row{"JobId": "8", "JobArrayId": "7_1", "SubmitTime": "1700000000", "StartTime": "1700000009"})
	if j := jobs[0]; j.Name != name || j.Note != "" || j.NodeCount != 2 || !j.Started.IsZero() || !j.WaitsForNodes() {
		t.Errorf("the pending job is %+v", j)
	}
	if j := jobs[1]; j.ID != 8 || j.Reason != "" || j.Started.Sub(j.Submitted) != 9*time.Second || j.Waits() {
		t.Errorf("the running job is %+v", j)
	}
	if _, err := parseJobs("7|SEP7|SEPcut short", "|SEP"); err == nil {
		t.Error("half a job was read")
	}
}

func TestARefNamesItsLineAndNoOther(t *testing.T) {
	for label, want := range map[string]JobRef{
		"7": "7", "6+1": "6", "7_9": "7_9", "7_[9]": "7_9", "7_[2-9%2]": "7_[2-9]", "7_[1,3-4,5]": "7_[1,3-5]", "7_[0-30:10%1]": "7_[0,10,20,30]",
	} {
		if got := parsed(t, row{"JobArrayId": label})[0].Ref; got != want {
			t.Errorf("%s: got %s, want %s", label, got, want)
		}
	}
	for _, label := range []string{"7", "7_", "7_[3-1]", "7_[1-3:0]", "7_[1,3...]x,", "x_1", "7_[0-99999999999]", "7_[-1]"} {
		if _, tasks, err := ArrayTasks(label); err == nil {
			t.Errorf("%s was read as %v", label, tasks)
		}
	}
}

func TestFlagsDoNotHideAJobsState(t *testing.T) {
	for want, r := range map[string]row{
		"PENDING held=true failed=false":     {"State": "SPECIAL_EXIT", "PriorityLong": "0"},
		"RUNNING held=false failed=false":    {"State": "SIGNALING", "PriorityLong": "0"},
		"COMPLETING held=false failed=true":  {"State": "COMPLETING", "Reason": "RaisedSignal:9(Killed)"},
		"COMPLETING held=false failed=false": {"State": "COMPLETING"},
	} {
		if j := parsed(t, r)[0]; fmt.Sprintf("%s held=%t failed=%t", j.State, j.Held, j.Failed) != want {
			t.Errorf("%v: got %+v, want %s", r, j, want)
		}
	}
}
