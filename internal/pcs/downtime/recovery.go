package downtime

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

const (
	// settlePatience bounds the wait of `muster up` for a cluster that does not come back.
	settlePatience = 20 * time.Second
	// nodePatience bounds the wait for Slurm to give up dead nodes, from its first answer.
	nodePatience = 30 * time.Second
)

// Settling reports whether a cluster is about to have its queues resumed, or its interrupted jobs named.
func (s *Service) Settling() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.unsettled) > 0 && time.Since(s.started) < settlePatience
}

// recover returns once the cluster is as it would be had it never been down, or has been deleted.
func (s *Service) recover(ctx context.Context, c *cluster.Cluster) {
	r := recovery{Service: s, cluster: c}
	began := time.Now()
	for {
		done, err := r.step(ctx)
		if err != nil && ctx.Err() == nil {
			s.options.Log.Debug("cannot recover from the downtime yet", "cluster", c.ID, "error", err)
		}
		if done {
			r.settle()
			return
		}
		// A cluster that is slow to come back is asked less and less often.
		if !retry.Sleep(ctx, min(max(time.Since(began)/20, lookEvery), 5*time.Second)) {
			return
		}
	}
}

type recovery struct {
	*Service
	cluster *cluster.Cluster
	// firstAnswer is zero until Slurm has listed its nodes.
	firstAnswer time.Time
}

func (r *recovery) step(ctx context.Context) (done bool, err error) {
	controller, err := r.controllerOf(ctx, r.cluster)
	if err != nil {
		return false, err
	}
	if controller == nil {
		snapshot, err := r.options.Clusters.Snapshot(ctx, r.cluster.ID)
		return snapshot == nil && err == nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	paused, err := controller.QueuesArePaused(ctx)
	if err != nil {
		return false, err
	}
	if !paused && !r.hasUnnamedJobs() {
		return true, nil
	}

	// A job that started on a dead node would be requeued once more, or fail if it forbids that.
	if dead, err := r.slurmHasDeadNodes(ctx, controller); err != nil || dead && r.isPatient() {
		return false, err
	}
	if err := controller.ResumeQueues(ctx); err != nil {
		return false, err
	}
	if r.hasUnnamedJobs() {
		named, err := r.nameCasualties(ctx, controller)
		if !named {
			return false, err
		}
	}
	r.settle()
	return false, nil // the queues count as paused until slurmctld has saved them
}

func (r *recovery) settle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.unsettled, r.cluster.ID)
	delete(r.unwarned, r.cluster.ID)
}

func (r *recovery) isPatient() bool { return time.Since(r.firstAnswer) < nodePatience }

func (r *recovery) hasUnnamedJobs() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unwarned[r.cluster.ID]
}

// slurmHasDeadNodes reports whether Slurm takes a node to be up that has no instance.
func (r *recovery) slurmHasDeadNodes(ctx context.Context, controller *slurm.Controller) (bool, error) {
	nodes, err := controller.Nodes(ctx)
	if err != nil {
		return false, err
	}
	if r.firstAnswer.IsZero() {
		r.firstAnswer = time.Now()
	}
	live, err := r.options.Clusters.LiveInstances(ctx, r.cluster.ID)
	for _, i := range live {
		if i.State.Before(cluster.Terminating) && i.DiedAt.IsZero() {
			delete(nodes, i.Hostname)
		}
	}
	for _, node := range nodes {
		if node.Power == slurm.On && !node.Down {
			return true, err
		}
	}
	return false, err
}

func (r *recovery) nameCasualties(ctx context.Context, controller *slurm.Controller) (named bool, err error) {
	failed, requeued, settled, err := controller.Casualties(ctx, r.started)
	if err != nil || !settled && r.isPatient() {
		return false, err
	}
	r.report(append(withFate(r.cluster.Name, failed, Lost), withFate(r.cluster.Name, requeued, StartsAgain)...))
	return true, nil
}
