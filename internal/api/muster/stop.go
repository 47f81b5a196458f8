package muster

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/downtime"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// Stopping is the reply of PrepareToStop, which is to be repeated until WarningJobs is false and ShuttingDown is 0.
type Stopping struct {
	// WarningJobs is true while jobs are being got off their nodes. EndingJobs
	// counts those that have been sent SIGTERM, and have until JobsDeadline.
	WarningJobs  bool      `json:"warningJobs,omitempty"`
	EndingJobs   int       `json:"endingJobs,omitempty"`
	JobsDeadline time.Time `json:"jobsDeadline,omitzero"`
	// JobsWarned is true once that is done in every cluster. Failures name those where it could not be.
	JobsWarned bool                      `json:"jobsWarned,omitempty"`
	Failures   []string                  `json:"failures,omitempty"`
	Jobs       []statedir.InterruptedJob `json:"jobs,omitempty"`
	// ShuttingDown counts the nodes that are running their shutdown scripts.
	ShuttingDown int `json:"shuttingDown"`
}

func (a api) prepareToStop(ctx context.Context, _ *wire.Request, _ empty) (stopping Stopping, err error) {
	a.Fleet.HoldLaunches(time.Now().Add(downtime.Lease))
	progress := a.Downtime.Stop()
	if !progress.Done {
		return Stopping{WarningJobs: true, EndingJobs: progress.Ending, JobsDeadline: progress.Deadline}, nil
	}
	stopping = Stopping{JobsWarned: len(progress.Failures) == 0, Failures: progress.Failures, Jobs: progress.Jobs}

	snapshots, err := a.snapshots(ctx)
	if err != nil {
		return stopping, err
	}
	for _, snapshot := range snapshots {
		n, err := a.Clusters.BeginShutdowns(ctx, snapshot)
		if err != nil {
			return stopping, err
		}
		stopping.ShuttingDown += n
	}
	if stopping.ShuttingDown > 0 {
		return stopping, nil
	}
	// slurmctld saves its queue only every few seconds.
	askEach(ctx, snapshots, func(ctx context.Context, _ int, snapshot *cluster.Snapshot) {
		if controller := a.controllerOf(snapshot); controller != nil {
			if err := controller.Reconfigure(ctx); err != nil {
				a.Log.Warn("cannot save Slurm's state", "cluster", snapshot.Cluster.ID, "error", err)
			}
		}
	})
	return stopping, nil
}
