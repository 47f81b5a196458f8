package slurm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// openRecords is what is needed to close the accounting records that a crash has
// left open, which sacct would show as pending or running for ever.
type openRecords struct {
	// Before is when slurmctld last started. It is zero once the records are closed.
	Before time.Time `json:"before"`
	// States has Slurm's number for how a forgotten job had ended, by its id.
	States map[int]int `json:"states,omitempty"`
}

// Slurm's numbers for the states that a record is closed with.
const (
	stateCompleted = 3
	stateCancelled = 4
	stateFailed    = 5
	stateNodeFail  = 7
	stateRequeued  = 0x400
)

// recordsLag lets slurmdbd write what the last slurmctld had sent it.
const recordsLag = 3 * time.Second

func (o *openRecords) begin(now time.Time) {
	o.Before = now
	if o.States == nil {
		o.States = map[int]int{}
	}
}

func (o *openRecords) noteEnd(event lostEvent) {
	switch {
	case event.Fate != exited:
		o.States[event.JobID] = stateCancelled
	case *event.WaitStatus == 0:
		o.States[event.JobID] = stateCompleted
	default:
		o.States[event.JobID] = stateFailed
	}
}

// closeRecords reports whether it has yet to be done.
func (r *Recovery) closeRecords(ctx context.Context) (left bool, err error) {
	r.mu.Lock()
	open := openRecords{r.state.Records.Before, maps.Clone(r.state.Records.States)}
	r.mu.Unlock()
	if open.Before.IsZero() {
		return false, nil
	}
	switch _, err := os.Stat(filepath.Join(r.stateDir, filepath.Base(joinedPath))); {
	case errors.Is(err, fs.ErrNotExist): // the cluster has no accounting
	case time.Since(open.Before) < recordsLag:
		return true, nil
	default:
		if err := r.closeInDatabase(ctx, open); err != nil {
			return true, fmt.Errorf("close the records of forgotten jobs: %w", err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.state.Records.Before.Equal(open.Before) {
		return true, nil
	}
	r.state.Records = openRecords{}
	return false, r.save()
}

// closeInDatabase uses SQL because `sacctmgr show runawayjobs` would call every such job COMPLETED.
// If a record's true end is still on its way from slurmctld, it replaces what is written here.
func (r *Recovery) closeInDatabase(ctx context.Context, open openRecords) error {
	saved, err := os.ReadFile(filepath.Join(r.stateDir, "clustername"))
	if err != nil {
		return err
	}
	cluster, _, _ := strings.Cut(strings.TrimSpace(string(saved)), "|") // its name is letters, digits and hyphens
	query := func(statements string) ([]byte, error) {
		return r.client.run(ctx, append(strings.Fields(databaseClient("mariadb")), "--batch", "--skip-column-names", databaseName, "-e", statements)...)
	}
	// The records are read before the queue, so that none is of a run that the queue does not show yet.
	rows, err := query(fmt.Sprintf("SELECT job_db_inx, id_job, id_array_job, time_submit, time_start FROM `%s_job_table` WHERE time_end = 0 AND deleted = 0 AND time_submit <= %d",
		cluster, open.Before.Unix()))
	if err != nil || len(rows) == 0 {
		return err
	}
	jobs, err := readJobs(ctx, r.client.runner, "--states=all")
	if err != nil {
		return err
	}
	for _, statements := range open.statements(cluster, string(rows), jobs) {
		if _, err := query(statements); err != nil {
			return err
		}
	}
	return nil
}

// statements closes each of the open rows that is not of a job's present run. They come in batches that fit an argument.
func (o openRecords) statements(cluster, rows string, jobs []Job) (batches []string) {
	submitted := make(map[int]int64, len(jobs))
	for _, job := range jobs {
		submitted[job.ID] = job.Submitted.Unix()
	}
	const rowsPerBatch = 200
	closed := 0
	for line := range strings.Lines(rows) {
		var row uint64
		var id, array int
		var submit, start int64
		if _, err := fmt.Sscan(line, &row, &id, &array, &submit, &start); err != nil {
			continue
		}
		present, known := submitted[id]
		_, arrayKnown := submitted[array]
		change := func(state int) string {
			return fmt.Sprintf("state = %d, time_end = GREATEST(time_start, %d)", state, o.Before.Unix())
		}
		var set string
		switch {
		case known && submit > present && start == 0:
			set = "deleted = 1" // a forgotten requeue, which sacct would show in place of the job's true record
		case known && submit >= present: // the present run, perhaps since a change of its size
			continue
		case known, arrayKnown: // an earlier run, or one of a task that has since been given another id
			set = change(stateRequeued)
		case o.States[id] != 0:
			set = change(o.States[id])
		default:
			set = change(stateNodeFail)
		}
		if closed%rowsPerBatch == 0 {
			batches = append(batches, "")
		}
		closed++
		batches[len(batches)-1] += fmt.Sprintf("UPDATE `%[1]s_job_table` SET %[2]s, mod_time = UNIX_TIMESTAMP() WHERE job_db_inx = %[3]d AND time_end = 0;"+
			"UPDATE `%[1]s_step_table` SET %[4]s WHERE job_db_inx = %[3]d AND time_end = 0;", cluster, set, row, change(stateCancelled))
	}
	return batches
}
