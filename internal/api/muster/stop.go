package muster

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/downtime"
)

func (a api) prepareToStop(ctx context.Context, _ *wire.Request, _ client.Empty) (stopping client.Stopping, err error) {
	a.Fleet.HoldLaunches(time.Now().Add(downtime.Lease))
	progress := a.Downtime.Stop()
	if !progress.Done {
		return client.Stopping{WarningJobs: true, EndingJobs: progress.Ending, JobsDeadline: progress.Deadline}, nil
	}
	stopping = client.Stopping{JobsWarned: len(progress.Failures) == 0, Failures: progress.Failures, Jobs: progress.Jobs}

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
