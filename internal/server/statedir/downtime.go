package statedir

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/downtime"
)

// Stop returns the zero value unless `muster down` has ended instances since the last server started.
func (d Dir) Stop() (stop downtime.Stop, err error) {
	if err := d.read(stoppedFile, &stop); !errors.Is(err, fs.ErrNotExist) {
		return stop, err
	}
	return stop, nil
}

// SetStop records a stop.
func (d Dir) SetStop(stop downtime.Stop) error { return d.write(stoppedFile, stop) }

// ForgetStop is for the server that has taken a stop into account.
func (d Dir) ForgetStop() error { return d.remove(stoppedFile) }

type interruptedJobs struct {
	At   time.Time                 `json:"interruptedAt"`
	Jobs []downtime.InterruptedJob `json:"jobs"`
}

// interruptedJobsLast bounds the list where a service starts the server, and `muster up` is never run.
const interruptedJobsLast = 30 * 24 * time.Hour

// AddInterruptedJobs keeps jobs for `muster up` to list. Calls must not overlap.
func (d Dir) AddInterruptedJobs(jobs []downtime.InterruptedJob) error {
	if len(jobs) == 0 {
		return nil
	}
	var list interruptedJobs
	_ = d.read(jobsFile, &list) // a list that cannot be read is begun anew
	added := map[[2]string]bool{}
	for _, job := range jobs {
		added[[2]string{job.Cluster, job.ID}] = true
	}
	list.Jobs = slices.DeleteFunc(list.Jobs, func(job downtime.InterruptedJob) bool {
		return added[[2]string{job.Cluster, job.ID}] || time.Since(job.At) > interruptedJobsLast
	})
	return d.write(jobsFile, interruptedJobs{At: time.Now().UTC(), Jobs: append(list.Jobs, jobs...)})
}

// TakeInterruptedJobs returns the jobs that have been added since it was last called.
func (d Dir) TakeInterruptedJobs() ([]downtime.InterruptedJob, error) {
	var list interruptedJobs
	if err := d.read(jobsFile, &list); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return list.Jobs, d.remove(jobsFile)
}

func (d Dir) remove(name string) error {
	if err := os.Remove(d.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
