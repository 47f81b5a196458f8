package downtime

import "time"

// Notes is what `muster down`, `muster up` and the server leave for each other in the state folder. statedir.Dir implements it.
type Notes interface {
	// Stop returns the zero value unless `muster down` has ended instances since the last server started.
	Stop() (Stop, error)
	ForgetStop() error
	// AddInterruptedJobs keeps jobs for `muster up` to list. Calls must not overlap.
	AddInterruptedJobs(jobs []InterruptedJob) error
}

// Stop is what `muster down` leaves for the next server.
type Stop struct {
	// At is when the instances were ended.
	At time.Time `json:"stoppedAt"`
	// JobsWarned is true if every job had left its nodes by then.
	JobsWarned bool `json:"jobsWarned"`
}

// InterruptedJob is a job whose run was cut short by `muster down`, or while no server ran.
type InterruptedJob struct {
	Cluster string `json:"cluster"`
	// ID is as squeue shows it, such as 12_3 for a task of an array.
	ID   string    `json:"id"`
	Name string    `json:"name"`
	User string    `json:"user"`
	Fate Fate      `json:"fate"`
	At   time.Time `json:"at"`
}

// Fate is what became of an InterruptedJob.
type Fate string

// The fates.
const (
	StartsAgain Fate = "starts again"
	// Held is the fate of a job that a person had suspended. It starts again once it is released.
	Held Fate = "held"
	Lost Fate = "lost"
)
