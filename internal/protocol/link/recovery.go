package link

import "time"

// RecoveryRequest gives a controller what nodes have said of its ForgottenRuns, if anything, and asks for its RecoveryReport, as output.
type RecoveryRequest struct {
	Fates []RunFate `json:"fates,omitempty"`
}

// RecoveryReport is what crashes of slurmctld have left to do, and to tell.
type RecoveryReport struct {
	// StartedAt is when slurmctld was last started. What it heard before then it may have forgotten.
	StartedAt time.Time `json:"startedAt,omitzero"`
	// Unchecked is true for the moment after a start in which it is not yet known which runs are ForgottenRuns.
	Unchecked     bool           `json:"unchecked,omitempty"`
	ForgottenRuns []ForgottenRun `json:"orphans,omitempty"`
	ForgottenJobs []ForgottenJob `json:"forgotten,omitempty"`
}

// ForgottenRun is a run of a batch job whose start slurmctld did not save. Only its node knows what became of it.
type ForgottenRun struct {
	Ref        string    `json:"ref"`
	JobID      int       `json:"jobId"`
	Node       string    `json:"node"`
	LaunchedAt time.Time `json:"launchedAt"`
}

// RunFate is how a ForgottenRun ended.
type RunFate struct {
	Ref string `json:"ref"`
	// Begun is false if its script is known never to have started.
	Begun bool `json:"begun"`
	// WaitStatus is nil unless the script ended by itself.
	WaitStatus *int `json:"waitStatus,omitempty"`
}

// ForgottenJob is a job that a crash of slurmctld has cost, and that must be submitted again.
type ForgottenJob struct {
	// Ref is its id, such as 12 or 12_3.
	Ref string    `json:"ref"`
	At  time.Time `json:"at"`
	// Script is where the controller keeps its script. It is empty for an srun or salloc, and for one that Slurm still has.
	Script string `json:"script,omitempty"`
	// Cancelled is true of a job whose run was forgotten, and that forbids a second.
	Cancelled bool `json:"cancelled,omitempty"`
}
