package slurm

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestRunsKeepNamesApartFromFields(t *testing.T) {
	const name = "a|b\n7|0|1|2|4|RUNNING|x|root|batch|compute-1|"
	const holds = "cpu=4,node=2~1G~2~N/A~gres/gpu:3~cpu=2~N/A~\n"
	out := strings.ReplaceAll("1~0~100~160~4~RUNNING~"+name+"~ada~a,b~compute-[1-2]~"+holds+
		"2~1~100~N/A~1~PENDING~w~bob~a~~"+holds+"3~0~100~110~1~COMPLETING~w~bob~a~c-1~"+holds, "~", "|KEY")
	runs, err := parseRuns(out, "|KEY")
	submitted := time.Unix(100, 0).UTC()
	want := []Run{
		{1, 0, "RUNNING", name, "ada", "a", submitted, submitted.Add(time.Minute), "compute-[1-2]", 4, 2048, 6},
		{JobID: 2, Restarts: 1, State: JobPending, Name: "w", User: "bob", Queue: "a", Submitted: submitted},
	}
	if err != nil || fmt.Sprint(runs) != fmt.Sprint(want) {
		t.Errorf("got %v, %v", runs, err)
	}
	if _, err := parseRuns(out[:len(out)-20], "|KEY"); err == nil {
		t.Error("a list that was cut short was accepted")
	}
}

func TestHoldings(t *testing.T) {
	for record, want := range map[holdings][2]int{
		{Allocated: "cpu=4,node=2,billing=4"}:                     {0, 0},
		{Allocated: "cpu=4,mem=3.50G,node=2", MemoryPerNode: 100}: {3584, 0},
		{Allocated: "cpu=4,node=2", MemoryPerNode: 100}:           {200, 0},
		{MemoryPerCPU: 100, Gres: "gpu:A10G:3,disk:9,gpu:1"}:      {400, 4},
	} {
		run := Run{Nodes: "c-[1-2]", CPUs: 4}
		record.addTo(&run)
		if got := [2]int{run.MemoryMiB, run.GPUs}; got != want {
			t.Errorf("%+v: got %v MiB and GPUs, want %v", record, got, want)
		}
	}
	memory, gpus := Group{Shape: Shape{Cores: 2, MemoryMiB: 1000, GPUs: 2, GPUModel: "T4"}, Settings: Settings{{"MemSpecLimit", "50"}}}.Capacity()
	if memory != 900 || gpus != 2 {
		t.Errorf("a node has %d MiB and %d GPUs for jobs", memory, gpus)
	}
}

func TestCompletions(t *testing.T) {
	const common = `{"logged_time":200,"array_task_id":4294967294,"derived_ec":4294967294,`
	for members, want := range map[string]string{
		`"job_state":32773,"start_time":100,"end_time":150,"exit_code":768,"time_limit":5}`:    "FAILED 100 150 {3 0} 5",
		`"job_state":4,"start_time":900,"end_time":200,"exit_code":9,"time_limit":4294967295}`: "CANCELLED 0 200 {0 9} UNLIMITED",
		`"job_state":1024,"start_time":100,"end_time":199,"time_limit":1}`:                     "REQUEUED 100 199 {0 0} 1",
		`"job_state":8193,"resizing":1,"start_time":100,"end_time":9000,"time_limit":1}`:       "RESIZING 100 200 {0 0} 1",
	} {
		c, err := ParseCompletion([]byte(common + members))
		if got := fmt.Sprintf("%s %d %d %v %s", c.State, max(c.Started.Unix(), 0), c.Ended.Unix(), c.Exit, c.TimeLimit); got != want || err != nil || c.Array != nil {
			t.Errorf("%s: got %s, %v; want %s", members, got, err, want)
		}
	}
}

func TestSyslog(t *testing.T) {
	m, ok := ParseSyslog("<27>Jan  2 03:04:05 slurmdbd[12]: error: one\n<30>Jan  2 03:04:05 slurmctld[1]: two", time.Now())
	if !ok || m.Daemon != "slurmdbd" || m.Level != "error" || !strings.HasSuffix(m.Text, "one\n<30>Jan  2 03:04:05 slurmctld[1]: two") {
		t.Errorf("got %+v", m)
	}
	if m, ok := ParseSyslog("<86>Jan  2 03:04:05 sudo: slurmctld[1]: text", time.Now()); ok {
		t.Errorf("another program's message was taken: %+v", m)
	}
}
