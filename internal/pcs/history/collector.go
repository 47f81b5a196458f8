package history

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// askTimeout bounds one request to a controller, and a user's wait for the latest records.
const askTimeout = 5 * time.Second

// collector reads one cluster's controller: its spools (spools.go) and Slurm's queue (queue.go).
//
// The two have a lock each, because the logs matter most when Slurm is stuck.
// The locks are semaphores so that a user's wait for one can time out.
type collector struct {
	recorder  *Recorder
	clusterID string
	log       *slog.Logger

	// readingSpools is held while the spools are read, and guards release.
	readingSpools *semaphore.Weighted
	release       release

	// readingQueue is held while the queue is read, and guards lastSample.
	readingQueue *semaphore.Weighted
	lastSample   sample
}

func newCollector(r *Recorder, clusterID string) *collector {
	return &collector{
		recorder: r, clusterID: clusterID, log: r.options.Log.With("cluster", clusterID),
		readingSpools: semaphore.NewWeighted(1), readingQueue: semaphore.NewWeighted(1),
	}
}

// start reads the controller in the background, until the context ends or the returned function is called.
func (c *collector) start(ctx context.Context, running *sync.WaitGroup) context.CancelFunc {
	ctx, stop := context.WithCancel(ctx)
	running.Go(func() { repeat(ctx, c.log, "read the controller's logs", refreshEvery, c.followSpools) })
	running.Go(func() { repeat(ctx, c.log, "read Slurm's queue", refreshEvery, c.sampleAndRest) })
	return stop
}

// catchUp has several collectors read at once, for a user who is waiting. It returns the failures by cluster id.
func catchUp(ctx context.Context, collectors []*collector, read func(*collector, context.Context) error) map[string]error {
	ctx, cancel := context.WithTimeoutCause(ctx, askTimeout, errors.New("the controller has not answered in time"))
	defer cancel()
	errs := make([]error, len(collectors))
	var reading sync.WaitGroup
	for i, c := range collectors {
		reading.Go(func() {
			errs[i] = survive(c.log, func() error { return read(c, ctx) })
		})
	}
	reading.Wait()

	failures := map[string]error{}
	for i, c := range collectors {
		if errs[i] != nil {
			failures[c.clusterID] = errs[i]
		}
	}
	return failures
}

// controller returns the cluster's controller if it has reached a state and is not being terminated, and otherwise nil.
func (c *collector) controller(ctx context.Context, reached cluster.InstanceState) (*cluster.Instance, error) {
	i, err := c.recorder.options.Clusters.LiveController(ctx, c.clusterID)
	if i == nil || i.State.Before(reached) || !i.State.Before(cluster.Terminating) {
		return nil, err
	}
	return i, nil
}
