package muster

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/downtime"
)

// prepareToStop is repeated by `muster down`, and each call takes the stop as far as it can go: jobs
// leave their nodes, then nodes run their shutdown scripts, and last Slurm saves its queue.
func (a api) prepareToStop(ctx context.Context, _ *wire.Request, _ client.Empty) (stopping client.Stopping, err error) {
	a.Clusters.HoldLaunches(time.Now().Add(downtime.Lease))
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
	a.saveQueues(ctx, snapshots)
	return stopping, nil
}

// saveQueues has each slurmctld reload, before which it saves its queue. By itself it does that only every few seconds.
func (a api) saveQueues(ctx context.Context, snapshots []*cluster.Snapshot) {
	save := func(ctx context.Context, snapshot *cluster.Snapshot) error {
		if controller := a.controllerOf(snapshot); controller != nil {
			return controller.Reconfigure(ctx)
		}
		return nil
	}
	for i, err := range askEach(ctx, a.Log, snapshots, save, func(_ *cluster.Snapshot, err error) error { return err }) {
		if err != nil {
			a.Log.Warn("cannot save Slurm's state", "cluster", snapshots[i].Cluster.ID, "error", err)
		}
	}
}
