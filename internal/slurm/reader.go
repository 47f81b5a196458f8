package slurm

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// Freshness is how up to date a caller needs its answer to be.
type Freshness int

const (
	// Fresh is a read that begins after the call, and so shows all that the caller has done. Whoever
	// acts on the answer needs it: a list of jobs from just before a Fence could lack one that is on the node.
	Fresh Freshness = iota
	// Recent is enough to show someone. It is a read that is under way or has just ended, whoever began it.
	Recent
)

// A read stays Recent for four times as long as it took, within these bounds.
// However many people watch, they then keep a slow Slurm busy a fifth of the time at most.
const (
	leastRecent = time.Second
	mostRecent  = 15 * time.Second
)

// Reader is how the server reads a cluster's nodes and its whole queue. It is safe for
// concurrent use, and every caller gets a copy of its own.
type Reader struct {
	runner Runner
	// instanceID is the controller's, so that no read of one is shown as its successor's.
	instanceID string
	shared     *Readers
}

// Nodes returns Slurm's view of every node, by name.
func (r Reader) Nodes(ctx context.Context, freshness Freshness) (map[string]Node, error) {
	nodes, err := share(ctx, r, "nodes", freshness, ReadNodes)
	return maps.Clone(nodes), err
}

// Jobs returns the jobs that have not finished, by priority.
func (r Reader) Jobs(ctx context.Context, freshness Freshness) ([]Job, error) {
	jobs, err := share(ctx, r, "jobs", freshness, func(ctx context.Context, runner Runner) ([]Job, error) {
		return readJobs(ctx, runner)
	})
	return slices.Clone(jobs), err
}

// Runs returns the jobs that wait or hold nodes, with each task of an array on its own and with what each holds.
func (r Reader) Runs(ctx context.Context, freshness Freshness) ([]Run, error) {
	runs, err := share(ctx, r, "runs", freshness, readRuns)
	return slices.Clone(runs), err
}

// Forget has the next Recent read see what the caller has just done.
func (r Reader) Forget() {
	r.shared.mu.Lock()
	defer r.shared.mu.Unlock()
	maps.DeleteFunc(r.shared.latest, func(key readKey, _ *read) bool { return key.instanceID == r.instanceID })
}

// Readers lets all in a server who read one cluster's Slurm share their reads. The zero value is ready to use.
type Readers struct {
	mu sync.Mutex
	// latest has the last read of each kind to begin, for as long as it is Recent.
	latest map[readKey]*read
}

// Controller returns the Slurm on a controller's instance. All that it returns for one id share their reads.
func (all *Readers) Controller(instanceID string, machine Machine) *Controller {
	return &Controller{Client: Client{machine}, machine: machine, reader: all.Reader(instanceID, machine)}
}

// Reader is Controller for a caller that only reads.
func (all *Readers) Reader(instanceID string, runner Runner) Reader {
	return Reader{runner: runner, instanceID: instanceID, shared: all}
}

type readKey struct{ instanceID, kind string }

// read is one run of a command. Its result may be used once done is closed.
type read struct {
	done   chan struct{}
	result any
	err    error
	// answered is false if its caller went away before Slurm had answered or failed to.
	answered bool
	// recentUntil is zero while the read is under way. Readers.mu guards it.
	recentUntil time.Time
}

// share returns the result of a read that is fresh enough, which it makes itself if there is none.
// A Fresh caller never waits for another's read, so no viewer can hold up scaling.
func share[T any](ctx context.Context, r Reader, kind string, freshness Freshness, ask func(context.Context, Runner) (T, error)) (T, error) {
	key := readKey{r.instanceID, kind}
	for {
		current, mine := r.shared.join(key, freshness)
		if mine {
			defer r.shared.finish(key, current, time.Now())
			result, err := ask(ctx, r.runner)
			current.result, current.err = result, err
			current.answered = !errors.Is(ctx.Err(), context.Canceled)
			return result, err
		}
		select {
		case <-ctx.Done():
			return *new(T), ctx.Err()
		case <-current.done:
		}
		if current.answered {
			result, _ := current.result.(T) // one kind has one type
			return result, current.err
		}
	}
}

// join returns a read to wait for, or else a new one, which the caller must make and finish.
func (all *Readers) join(key readKey, freshness Freshness) (current *read, mine bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(all.latest, func(_ readKey, r *read) bool { return !r.recentUntil.IsZero() && now.After(r.recentUntil) })
	if latest := all.latest[key]; latest != nil && freshness == Recent {
		return latest, false
	}
	if all.latest == nil {
		all.latest = map[readKey]*read{}
	}
	all.latest[key] = &read{done: make(chan struct{})}
	return all.latest[key], true
}

func (all *Readers) finish(key readKey, ended *read, began time.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	ended.recentUntil = time.Now().Add(min(max(4*time.Since(began), leastRecent), mostRecent))
	if !ended.answered && all.latest[key] == ended {
		delete(all.latest, key)
	}
	close(ended.done)
}

// Reader returns the reader of the controller's nodes and queue.
func (c *Controller) Reader() Reader { return c.reader }

// Nodes is a Fresh read of the nodes.
func (c *Controller) Nodes(ctx context.Context) (map[string]Node, error) {
	return c.reader.Nodes(ctx, Fresh)
}

// Jobs is a Fresh read of the queue.
func (c *Controller) Jobs(ctx context.Context) ([]Job, error) { return c.reader.Jobs(ctx, Fresh) }
