package downtime

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

const (
	// aliveLag is the most by which Options.LastAlive trails an instance that runs.
	aliveLag = 10 * time.Second
	// launchPatience is how long a launch that a server began may go on without it.
	launchPatience = time.Minute
	watchEvery     = 5 * time.Second
)

func isRunningNode(i *cluster.Instance) bool {
	return i.Role == link.Compute && i.State == cluster.Running
}

// death is an instance that is live in the store, and that its provider does not have running.
type death struct {
	*cluster.Instance
	// listed is true if the provider still has its remains.
	listed bool
}

// deaths reads the store first, so that an instance which is launched meanwhile is not taken for dead.
func (s *Service) deaths(ctx context.Context, c *cluster.Cluster) (found []death, err error) {
	live, err := s.options.Clusters.LiveInstances(ctx, c.ID)
	if err != nil {
		return nil, err
	}
	all, err := s.options.Providers[c.Provider].List(ctx, provider.AllClusters)
	if err != nil {
		return nil, err
	}
	listed := make(map[string]provider.Instance, len(all))
	for _, instance := range all {
		listed[instance.ID] = instance
	}
	for _, i := range live {
		if instance, isListed := listed[i.ID]; !isListed || instance.Exit != nil {
			found = append(found, death{i, isListed})
		}
	}
	return found, nil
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

func (s *Service) closeRecordsOf(ctx context.Context, c *cluster.Cluster, stop statedir.Stop) error {
	deaths, err := s.deaths(ctx, c)
	if err != nil {
		return err
	}
	watched, err := s.options.LastWatched(ctx, c.ID)
	if err != nil {
		return err
	}
	var news []cluster.Progress
	for _, d := range deaths {
		if d.State == cluster.Pending && stop.At.IsZero() && time.Since(d.LaunchedAt) < launchPatience {
			continue // the reconciler finishes its launch
		}
		news = append(news, d.end(stop.At, s.options.LastAlive[d.ID], watched))
		switch {
		case isRunningNode(d.Instance) && !stop.JobsWarned:
			s.unsettled[c.ID], s.unwarned[c.ID] = true, true
		case d.Role == link.Controller && d.State == cluster.Running && stop.JobsWarned: // its queues are paused
			s.unsettled[c.ID] = true
		}
	}
	return s.options.Clusters.Record(ctx, news...)
}

// end says when and why an instance ended while no server ran. Any of the times may be zero.
func (d death) end(stopped, lastAlive, lastWatched time.Time) cluster.Progress {
	known := []time.Time{lastAlive, lastWatched, d.LaunchedAt, d.RegisteredAt, d.JoinedAt, d.EndingAt}
	end := cluster.Progress{InstanceID: d.ID, DiedAt: slices.MaxFunc(known, time.Time.Compare)}
	diedBeforeStop := !lastAlive.IsZero() && stopped.Sub(lastAlive) > aliveLag
	switch {
	case d.listed: // the reconciler ends it, with its last words for a reason
	case !stopped.IsZero() && !diedBeforeStop:
		end.State, end.Reason, end.Detail = cluster.Terminated, cluster.ExternallyTerminated, cluster.StoppedDetail
		end.DiedAt = slices.MaxFunc(append(known, stopped), time.Time.Compare)
	default:
		end.State, end.Reason, end.Detail = cluster.Terminated, cluster.UnhealthyNode, "the instance has disappeared while no server ran"
	}
	return end
}

// watchForDeaths notes when nodes die. Their reconciler ends them, but not while their Slurm does not answer.
func (s *Service) watchForDeaths(ctx context.Context) {
	for sleep(ctx, watchEvery) {
		s.eachCluster(ctx, func(ctx context.Context, c *cluster.Cluster) {
			deaths, _ := s.deaths(ctx, c) // the reconciler reports a provider that cannot be read
			var news []cluster.Progress
			for _, d := range deaths {
				if isRunningNode(d.Instance) && d.DiedAt.IsZero() {
					news = append(news, cluster.Progress{InstanceID: d.ID, DiedAt: time.Now().UTC()})
				}
			}
			if err := s.options.Clusters.Record(ctx, news...); err != nil && ctx.Err() == nil {
				s.options.Log.Warn("cannot record when nodes died", "cluster", c.ID, "error", err)
			}
		})
	}
}
