package downtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// Lease is how long one call of Stop keeps it going, so that a caller who gives up leaves no mark.
const Lease = 10 * time.Second

const (
	lookEvery = 200 * time.Millisecond
	// answerPatience keeps a controller that is stuck from holding up a stop.
	answerPatience = 15 * time.Second
	// clearingUp is allowed beyond KillWait, for slurmd to kill what is left and say so.
	clearingUp = 5 * time.Second
	// restartAfter replaces the half minute for which Slurm holds a requeued job. Its last run has ended by then.
	restartAfter = 2 * time.Second
)

// Progress is how far a stop has got.
type Progress struct {
	Done bool
	// Ending counts the jobs that have been warned and still have nodes, and
	// Deadline is when the wait for the last of them ends.
	Ending   int
	Deadline time.Time
	// Jobs are those that were running, and Failures say which clusters' jobs may not have been warned.
	Jobs     []InterruptedJob
	Failures []string
}

// stopping is a stop under way. Service.mu guards it.
type stopping struct {
	leaseEnds time.Time
	ending    map[string]int // by cluster id
	progress  Progress
}

// Stop begins to get every job off its nodes, or carries on with that. It is to be
// called more often than Lease, from the first call until the server is stopped.
func (s *Service) Stop() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping == nil {
		s.stopping = &stopping{ending: map[string]int{}}
		s.stopAsked <- struct{}{}
	}
	s.stopping.leaseEnds = time.Now().Add(Lease)
	progress := s.stopping.progress
	for _, jobs := range s.stopping.ending {
		progress.Ending += jobs
	}
	return progress
}

func (s *Service) updateStop(update func(*stopping)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	update(s.stopping)
}

// stop returns only if the server outlives the lease.
func (s *Service) stop(ctx context.Context) {
	s.eachCluster(ctx, func(ctx context.Context, c *cluster.Cluster) {
		jobs, err := s.evacuate(ctx, c)
		s.report(jobs)
		s.updateStop(func(stop *stopping) {
			delete(stop.ending, c.ID)
			stop.progress.Jobs = append(stop.progress.Jobs, jobs...)
			if err != nil {
				stop.progress.Failures = append(stop.progress.Failures, fmt.Sprintf("%s: %v", c.Name, err))
			}
		})
	})
	s.updateStop(func(stop *stopping) { stop.progress.Done = true })
	for retry.Sleep(ctx, lookEvery) {
		if s.endStopIfAbandoned() {
			return
		}
	}
}

func (s *Service) endStopIfAbandoned() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.stopping.leaseEnds) {
		return false
	}
	s.options.Log.Warn("`muster down` was given up, so jobs may start again")
	s.stopping = nil
	return true
}

// evacuate returns the jobs that it has interrupted, also after a failure.
func (s *Service) evacuate(ctx context.Context, c *cluster.Cluster) ([]InterruptedJob, error) {
	controller, err := s.controllerOf(ctx, c)
	if err != nil {
		return nil, err
	}
	if controller == nil {
		return nil, s.checkNoNodeRuns(ctx, c)
	}
	// Otherwise the queued jobs would start in the place of those that leave, and be killed unwarned.
	pausing, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	if err := controller.PauseQueues(pausing); err != nil {
		return nil, err
	}
	snapshot, err := s.options.Clusters.Snapshot(ctx, c.ID)
	if snapshot == nil {
		return nil, err
	}
	killWait := snapshot.SlurmConfig(s.options.Clusters.HostOf(c).Slurm, nil).Settings.KillWait()

	e := evacuation{controller: controller}
	err = e.run(ctx, killWait+clearingUp, func(ending int, deadline time.Time) {
		s.updateStop(func(stop *stopping) {
			stop.ending[c.ID] = ending
			if deadline.After(stop.progress.Deadline) {
				stop.progress.Deadline = deadline
			}
		})
	})
	if err := e.hastenRestarts(ctx); err != nil {
		s.options.Log.Warn("requeued jobs wait out Slurm's hold", "cluster", c.ID, "error", err)
	}
	return e.interrupted(c.Name), err
}

func (s *Service) checkNoNodeRuns(ctx context.Context, c *cluster.Cluster) error {
	live, err := s.options.Clusters.LiveInstances(ctx, c.ID)
	if slices.ContainsFunc(live, isRunningNode) {
		return errors.New("its controller is not up")
	}
	return err
}
