package history

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/slurm"
)

const sampleEvery = 10 * time.Second

var errNoController = errors.New("the controller is not up")

// sampleAndRest takes a sample, and then waits until the next is due. It does not wait if the
// cluster has no controller, so that the first sample follows soon after a controller starts.
func (c *collector) sampleAndRest(ctx context.Context) error {
	err := c.sample(ctx)
	if errors.Is(err, errNoController) {
		return nil
	}
	select {
	case <-ctx.Done():
	case <-time.After(sampleEvery - refreshEvery): // The caller pauses for refreshEvery.
	}
	return err
}

// sample reads Slurm's queue, and adds the counts of nodes and jobs to the cluster's series.
func (c *collector) sample(ctx context.Context) error {
	return holding(ctx, c.readingQueue, func() error {
		counts, err := c.readQueue(ctx)
		if err != nil {
			return err
		}
		return c.storeSample(ctx, sample{ClusterID: c.clusterID, At: time.Now().UTC(), Counts: counts})
	})
}

// holding does work with a lock held, unless the context ends first.
func holding(ctx context.Context, lock *semaphore.Weighted, work func() error) error {
	if err := lock.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer lock.Release(1)
	return work()
}

// readJobs stores every job run so far, whether or not it has ended.
func (c *collector) readJobs(ctx context.Context) error {
	queueErr := holding(ctx, c.readingQueue, func() error {
		_, err := c.readQueue(ctx)
		return err
	})
	// The spools come second, so that they have the ends of the runs that have just left the queue.
	spoolErr := c.readSpools(ctx)
	if queueErr != nil {
		return queueErr
	}
	return spoolErr
}

// readQueue stores the runs that are under way, and returns the cluster's counts. The caller holds c.readingQueue.
func (c *collector) readQueue(ctx context.Context) (Counts, error) {
	listed, err := c.askForQueue(ctx)
	if err != nil {
		// That a user has given up waiting does not mean that Slurm is down.
		if !errors.Is(ctx.Err(), context.Canceled) {
			c.recorder.withCluster(c.clusterID, func(lc *liveCluster) { lc.queue = nil })
		}
		return Counts{}, err
	}
	now := time.Now().UTC()

	// A job is charged to its instances, so those must be recorded first.
	// The metrics get the queue even if that fails, as it does on a full disk.
	refreshErr := c.recorder.refresh(ctx)
	view := viewOf(listed)
	var counts Counts
	c.recorder.withCluster(c.clusterID, func(lc *liveCluster) {
		lc.queue = view
		counts = lc.counts()
	})
	if refreshErr != nil {
		return counts, refreshErr
	}
	return counts, c.recorder.options.DB.Update(ctx, func(tx *store.Tx) error { return storeRunning(tx, c.clusterID, listed, now) })
}

func (c *collector) askForQueue(ctx context.Context) ([]slurm.Run, error) {
	instance, err := c.controller(ctx, cluster.Running)
	if err != nil {
		return nil, err
	}
	if instance == nil {
		return nil, errNoController
	}
	// The read is a fresh one, because a report of costs must have the jobs that started just before it.
	options := c.recorder.options
	return options.Readers.Reader(instance.ID, options.Machine(instance.ID)).Runs(ctx, slurm.Fresh)
}

// queueView is what the metrics need of Slurm's queue.
type queueView struct {
	// busy has the name of each node that runs a job.
	busy map[string]bool
	// jobs has the counts of jobs, by queue.
	jobs map[string]Counts
}

func viewOf(listed []slurm.Run) *queueView {
	view := &queueView{busy: map[string]bool{}, jobs: map[string]Counts{}}
	for _, run := range listed {
		counts := view.jobs[run.Queue]
		if run.Started.IsZero() {
			counts.PendingJobs++
		} else {
			counts.RunningJobs++
		}
		view.jobs[run.Queue] = counts
		names, _ := slurm.ExpandHostlist(run.Nodes) // A list that cannot be read has no nodes of Muster's.
		for _, name := range names {
			view.busy[name] = true
		}
	}
	return view
}
