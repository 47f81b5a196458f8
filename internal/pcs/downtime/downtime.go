// Package downtime takes clusters into and out of a time in which no instance
// runs: after `muster down`, or after a crash of the host.
//
//	before   pause the queues, warn the jobs, and wait for them to leave their nodes
//	after    end the records of the instances that have gone, at the time that they went;
//	         once Slurm has given up their nodes, resume the queues and name the jobs that were cut short
//
// The same "after" follows a `muster down` that was given up halfway.
package downtime

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Options configures a Service.
type Options struct {
	Home      statedir.Dir
	Clusters  *cluster.Service
	Providers map[string]provider.ClusterProvider
	// Controller returns the Slurm on a controller's instance.
	Controller func(instanceID string) *slurm.Controller
	// LastAlive has, by id, when a provider that keeps watch without a server last saw each instance run.
	LastAlive map[string]time.Time
	// LastWatched returns when an earlier server last looked at a cluster, or zero.
	LastWatched func(ctx context.Context, clusterID string) (time.Time, error)
	Log         *slog.Logger
}

// Service does that for one server.
type Service struct {
	options Options
	started time.Time

	mu sync.Mutex
	// stopping is nil unless a `muster down` is under way.
	stopping *stopping
	// stopAsked tells Run that stopping has been set.
	stopAsked chan struct{}
	// These are sets of cluster ids. Unsettled are those that `muster up` waits for. Of
	// those, unwarned had jobs that lost their nodes with no warning, and have yet to be named.
	unsettled, unwarned map[string]bool
}

// Open ends the records of the instances that have gone while no server ran.
// It must come before anything else acts on those records.
func Open(ctx context.Context, options Options) *Service {
	s := &Service{
		options: options, started: time.Now(), stopAsked: make(chan struct{}, 1), unsettled: map[string]bool{}, unwarned: map[string]bool{},
	}
	if err := s.closeRecords(ctx); err != nil { // on a full disk the server must still start
		options.Log.Warn("instances that ended while no server ran may cost until now", "error", err)
	}
	return s
}

// Run works until the context ends. Recovery and a stop take turns, as each undoes the other.
func (s *Service) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { s.watchForDeaths(ctx) })
	for ctx.Err() == nil {
		recovering, endRecovery := context.WithCancel(ctx)
		var recovery sync.WaitGroup
		recovery.Go(func() { s.eachCluster(recovering, s.recover) })
		select {
		case <-s.stopAsked:
		case <-ctx.Done():
		}
		endRecovery()
		recovery.Wait()
		if ctx.Err() == nil {
			s.stop(ctx)
		}
	}
	return nil
}

// eachCluster works on every cluster at once.
func (s *Service) eachCluster(ctx context.Context, work func(context.Context, *cluster.Cluster)) {
	clusters, err := s.options.Clusters.AllClusters(ctx)
	for err != nil && sleep(ctx, time.Second) {
		s.options.Log.Warn("cannot list the clusters", "error", err)
		clusters, err = s.options.Clusters.AllClusters(ctx)
	}
	var working sync.WaitGroup
	for _, c := range clusters {
		working.Go(func() { work(ctx, c) })
	}
	working.Wait()
}

// controllerOf returns nil unless the cluster's controller has come up.
func (s *Service) controllerOf(ctx context.Context, c *cluster.Cluster) (*slurm.Controller, error) {
	instance, err := s.options.Clusters.LiveController(ctx, c.ID)
	if instance == nil || instance.State != cluster.Running {
		return nil, err
	}
	return s.options.Controller(instance.ID), nil
}

// report logs jobs, and keeps them for `muster up`.
func (s *Service) report(jobs []statedir.InterruptedJob) {
	for _, job := range jobs {
		s.options.Log.Warn("a job was interrupted", "cluster", job.Cluster, "job", job.ID, "user", job.User, "fate", job.Fate)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.options.Home.AddInterruptedJobs(jobs); err != nil {
		s.options.Log.Warn("`muster up` will not list the interrupted jobs", "error", err)
	}
}

// sleep returns false if the context ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
