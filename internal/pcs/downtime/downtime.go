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
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/panics"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/instances"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Options configures a Service.
type Options struct {
	Home      Notes
	Clusters  *cluster.Service
	Providers instances.Providers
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
	if err := s.closeRecords(ctx); err != nil { // On a full disk the server must still start.
		options.Log.Warn("instances that ended while no server ran may cost until now", "error", err)
	}
	return s
}

// Run works until the context ends. Recovery and a stop take turns, as each undoes the other.
func (s *Service) Run(ctx context.Context) error {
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

// eachCluster works on every cluster at once. A panic ends the work on only its own.
func (s *Service) eachCluster(ctx context.Context, work func(context.Context, *cluster.Cluster)) {
	clusters, err := s.options.Clusters.AllClusters(ctx)
	for err != nil && retry.Sleep(ctx, time.Second) {
		s.options.Log.Warn("cannot list the clusters", "error", err)
		clusters, err = s.options.Clusters.AllClusters(ctx)
	}
	var working sync.WaitGroup
	for _, c := range clusters {
		working.Go(func() {
			err := panics.Catch(func() error {
				work(ctx, c)
				return nil
			})
			if bug, panicked := errors.AsType[*panics.Error](err); panicked {
				s.options.Log.Error("the work around a downtime panicked", "cluster", c.ID, "panic", bug.Value, "stack", bug.Stack)
			}
		})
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
func (s *Service) report(jobs []InterruptedJob) {
	for _, job := range jobs {
		s.options.Log.Warn("a job was interrupted", "cluster", job.Cluster, "job", job.ID, "user", job.User, "fate", job.Fate)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.options.Home.AddInterruptedJobs(jobs); err != nil {
		s.options.Log.Warn("`muster up` will not list the interrupted jobs", "error", err)
	}
}
