package downtime

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

const (
	// aliveLag is the most by which Options.LastAlive trails an instance that runs.
	aliveLag = 10 * time.Second
	// launchPatience is how long a launch that a server began may go on without it.
	launchPatience = time.Minute
)

func isRunningNode(i *cluster.Instance) bool {
	return i.Role == link.Compute && i.State == cluster.Running
}

func (s *Service) closeRecords(ctx context.Context) error {
	stop, stopErr := s.options.Home.Stop()
	clusters, err := s.options.Clusters.AllClusters(ctx)
	for _, c := range clusters {
		err = errors.Join(err, s.closeRecordsOf(ctx, c, stop))
	}
	// Were it kept after a failure, a later death would be taken for that stop.
	return errors.Join(stopErr, err, s.options.Home.ForgetStop())
}

func (s *Service) closeRecordsOf(ctx context.Context, c *cluster.Cluster, stop Stop) error {
	live, err := s.options.Clusters.LiveInstances(ctx, c.ID)
	if err != nil {
		return err
	}
	// One provider that is away must not keep another's records open.
	deaths, providerErr := s.options.Providers.FindDead(ctx, c, live)
	watched, err := s.options.LastWatched(ctx, c.ID)
	if err != nil {
		return err
	}
	var ends []cluster.Progress
	for _, d := range deaths {
		if d.State == cluster.Pending && stop.At.IsZero() && time.Since(d.LaunchedAt) < launchPatience {
			continue // The instances loop finishes its launch.
		}
		ends = append(ends, endOf(d, stop.At, s.options.LastAlive[d.ID], watched))
		switch {
		case isRunningNode(d.Instance) && !stop.JobsWarned:
			s.unsettled[c.ID], s.unwarned[c.ID] = true, true
		case d.Role == link.Controller && d.State == cluster.Running && stop.JobsWarned: // Its queues are paused.
			s.unsettled[c.ID] = true
		}
	}
	return errors.Join(providerErr, s.options.Clusters.Record(ctx, ends...))
}

// endOf says when and why an instance ended while no server ran. Any of the times may be zero.
func endOf(d instances.Dead, stopped, lastAlive, lastWatched time.Time) cluster.Progress {
	known := []time.Time{lastAlive, lastWatched, d.LaunchedAt, d.RegisteredAt, d.JoinedAt, d.EndingAt}
	end := cluster.Progress{InstanceID: d.ID, DiedAt: slices.MaxFunc(known, time.Time.Compare)}
	diedBeforeStop := !lastAlive.IsZero() && stopped.Sub(lastAlive) > aliveLag
	switch {
	case d.HasRemains: // The cluster's loops end it, with its last words for a reason.
	case !stopped.IsZero() && !diedBeforeStop:
		end.State, end.Reason, end.Detail = cluster.Terminated, cluster.ExternallyTerminated, cluster.StoppedDetail
		end.DiedAt = slices.MaxFunc(append(known, stopped), time.Time.Compare)
	default:
		end.State, end.Reason, end.Detail = cluster.Terminated, cluster.UnhealthyNode, "the instance has disappeared while no server ran"
	}
	return end
}
