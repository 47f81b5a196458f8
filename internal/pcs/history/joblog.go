package history

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// JobRecord is a record of the job completion log, as PCS_JOBCOMP_LOGS has them.
type JobRecord struct {
	Envelope
	Scheduler    string    `json:"scheduler_type"`
	MajorVersion string    `json:"scheduler_major_version"`
	Fields       JobFields `json:"fields"`
}

// JobFields describes one run of a job. Its times are in UTC.
type JobFields struct {
	JobID       int    `json:"job_id"`
	User        string `json:"user"`
	UserID      int    `json:"user_id"`
	Group       string `json:"group"`
	GroupID     int    `json:"group_id"`
	Name        string `json:"name"`
	State       string `json:"job_state"`
	Partition   string `json:"partition"`
	TimeLimit   string `json:"time_limit"`
	SubmitTime  string `json:"submit_time"`
	StartTime   string `json:"start_time"`
	EndTime     string `json:"end_time"`
	NodeList    string `json:"node_list"`
	NodeCount   int    `json:"node_cnt"`
	CPUs        int    `json:"proc_cnt"`
	WorkDir     string `json:"work_dir"`
	Reservation string `json:"reservation_name"`
	TRES        TRES   `json:"tres"`
	Account     string `json:"account"`
	QOS         string `json:"qos"`
	WCKey       string `json:"wc_key"`
	Cluster     string `json:"cluster"`

	ArrayJobID   *int `json:"array_job_id,omitempty"`
	ArrayTaskID  *int `json:"array_task_id,omitempty"`
	HetJobID     *int `json:"het_job_id,omitempty"`
	HetJobOffset *int `json:"het_job_offset,omitempty"`

	DerivedExitStatus int `json:"derived_exit_code_status"`
	DerivedExitSignal int `json:"derived_exit_code_signal"`
	ExitStatus        int `json:"exit_code_status"`
	ExitSignal        int `json:"exit_code_signal"`

	Nodes []JobNode `json:"node_details"`
	// Restarts is Muster's own. It tells the runs of a requeued job apart.
	Restarts int `json:"restart_cnt"`
}

// JobNode is a node of a run. It has no instance if the run ended before one was launched.
type JobNode struct {
	Name         string `json:"name"`
	InstanceID   string `json:"instance_id,omitempty"`
	InstanceType string `json:"instance_type,omitempty"`
}

// TRES is what a job asked for.
type TRES struct {
	CPU     int    `json:"cpu"`
	Memory  Memory `json:"mem,omitzero"`
	Node    int    `json:"node"`
	Billing int    `json:"billing"`
	// GPUs are known only where AccountingStorageTRES has gres/gpu.
	GPUs int `json:"gres/gpu,omitempty"`
}

// Memory is an amount in a unit such as "M".
type Memory struct {
	Value float64 `json:"val"`
	Unit  string  `json:"unit"`
}

// parseTRES reads a list such as "cpu=2,mem=3.5G,node=1". What it cannot read stays 0.
func parseTRES(list string) (t TRES) {
	counts := map[string]*int{"cpu": &t.CPU, "node": &t.Node, "billing": &t.Billing, "gres/gpu": &t.GPUs}
	for entry := range strings.SplitSeq(list, ",") {
		name, amount, _ := strings.Cut(entry, "=")
		if count := counts[name]; count != nil {
			*count, _ = strconv.Atoi(amount)
		} else if number := strings.TrimRight(amount, "KMGTP"); name == "mem" && strings.Trim(number, "0123456789.") == "" {
			t.Memory.Value, _ = strconv.ParseFloat(number, 64)
			t.Memory.Unit = cmp.Or(amount[len(number):], "M")
		}
	}
	return t
}

func jobRecord(h *clusterHistory, release release, c slurm.Completion, nodes []JobNode) JobRecord {
	f := JobFields{
		JobID: c.JobID, User: c.User, UserID: c.UserID, Group: c.Group, GroupID: c.GroupID, Name: c.Name, State: c.State,
		Partition: c.Queue, TimeLimit: c.TimeLimit,
		SubmitTime: slurmTime(c.Submitted), StartTime: slurmTime(c.Started), EndTime: slurmTime(c.Ended),
		NodeList: c.Nodes, NodeCount: len(nodes), CPUs: c.CPUs, WorkDir: c.WorkDir, Reservation: c.Reservation, TRES: parseTRES(c.TRES),
		Account: c.Account, QOS: c.QOS, WCKey: c.WCKey, Cluster: strings.ToLower(h.Name),
		DerivedExitStatus: c.DerivedExit.Status, DerivedExitSignal: c.DerivedExit.Signal,
		ExitStatus: c.Exit.Status, ExitSignal: c.Exit.Signal,
		Nodes: nodes, Restarts: c.Restarts,
	}
	if part := c.Array; part != nil {
		f.ArrayJobID, f.ArrayTaskID = &part.JobID, &part.Index
	}
	if part := c.Heterogeneous; part != nil {
		f.HetJobID, f.HetJobOffset = &part.JobID, &part.Index
	}
	return JobRecord{envelope(h.ClusterID, c.Ended.Unix()), "slurm", release.major, f}
}

func slurmTime(t time.Time) string {
	if t.IsZero() {
		return "Unknown"
	}
	return t.UTC().Format("2006-01-02T15:04:05")
}
