package muster

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

func (a api) cancelJob(ctx context.Context, r *wire.Request, in client.CancelRequest) (client.Outcome, error) {
	return a.intervene(ctx, r.Region, in.Cluster, func(snapshot *cluster.Snapshot, controller *slurm.Controller) (string, error) {
		jobs, err := controller.Jobs(ctx)
		if err != nil {
			return "", slurmIsAway(snapshot, err)
		}
		ref, message, err := chooseJobs(in, jobs, snapshot.Cluster.Name)
		if err != nil {
			return "", err
		}
		return message, refusedBySlurm(controller.CancelJobs(ctx, []slurm.JobRef{ref}))
	})
}

// chooseJobs says what to cancel, and what to tell the user.
func chooseJobs(in client.CancelRequest, jobs []slurm.Job, clusterName string) (ref slurm.JobRef, message string, err error) {
	if strings.Contains(in.Label, "[") {
		return stillWaiting(in.Label, jobs)
	}
	i := slices.IndexFunc(jobs, func(job slurm.Job) bool { return job.ID == in.Job && (in.Label == "" || job.Label == in.Label) })
	if i < 0 {
		return "", "", fault.NotFound(fault.Resource{Type: "Job", ID: strconv.Itoa(in.Job)},
			"the cluster %s has no job %d that waits or runs; `muster jobs %[1]s` lists those that do", clusterName, in.Job)
	}
	if strings.Contains(jobs[i].Label, "+") {
		return jobs[i].Ref, fmt.Sprintf("Job %s is cancelled, with all its components.", jobs[i].Ref), nil
	}
	return jobs[i].Ref, fmt.Sprintf("Job %s is cancelled.", jobs[i].Label), nil
}

// stillWaiting is for a line of an array's waiting tasks. Its number passes to the
// last of them when that starts, so it is the tasks that count, and only while they wait.
func stillWaiting(label string, jobs []slurm.Job) (ref slurm.JobRef, message string, err error) {
	array, shown, err := slurm.ArrayTasks(label)
	if err != nil {
		return "", "", fault.Invalid("label", "%v", err)
	}
	pending := map[int]bool{}
	for _, job := range jobs {
		if job.State != slurm.JobPending || !strings.HasPrefix(job.Label, strconv.Itoa(array)+"_") {
			continue
		}
		_, tasks, _ := slurm.ArrayTasks(job.Label) // it was read as the job was
		for _, task := range tasks {
			pending[task] = true
		}
	}
	left := slices.DeleteFunc(slices.Clone(shown), func(task int) bool { return !pending[task] })
	ref = slurm.TasksRef(array, left)
	switch len(left) {
	case 0:
		return "", "", fault.Conflict(fault.Resource{},
			"nothing was cancelled: the tasks %.80s no longer wait; cancel any that run one by one", label)
	case len(shown):
		return ref, fmt.Sprintf("Job %s is cancelled.", label), nil
	}
	return ref, fmt.Sprintf("Job %s is cancelled. The other tasks had started or ended, and are left alone.", ref), nil
}
