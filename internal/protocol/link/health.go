package link

import "time"

// Health is what a controller's agent knows to be wrong with it.
type Health struct {
	// Unwell has the daemons that do not serve.
	Unwell []DaemonHealth `json:"unwell,omitempty"`
	// StateDiskFull is true while Slurm's state has no room.
	StateDiskFull bool `json:"stateDiskFull,omitempty"`
	// Repairs are the recent ones, oldest first.
	Repairs []Repair `json:"repairs,omitempty"`
}

// DaemonHealth is a daemon that keeps dying, or does not answer.
type DaemonHealth struct {
	Name  string    `json:"name"`
	Since time.Time `json:"since"`
	// Deaths counts the runs in a row that ended soon after their start. It is 0 for a daemon that runs and does not answer.
	Deaths int `json:"deaths,omitempty"`
	// LastWords is the error that it died with, or that asking it gave.
	LastWords string `json:"lastWords,omitempty"`
	// Diagnosis is a sentence on what trials of slurmctld's state have shown, if they found no cure.
	Diagnosis string `json:"diagnosis,omitempty"`
}

// Repair is what was given up so that slurmctld would start. It is also kept in a file.
type Repair struct {
	At time.Time `json:"at"`
	// LastWords is the error that slurmctld kept dying with.
	LastWords string `json:"lastWords"`
	// Losses has a sentence for each thing that was set aside or lost.
	Losses []string `json:"losses"`
	// Record is the file that it is kept in.
	Record string `json:"record"`
}
