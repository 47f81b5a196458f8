package cloudcontrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// runner stores requests and carries them out. A request's token is its token
// in the registry too, so after a crash it is simply carried out again.
type runner struct {
	db       *store.DB
	registry *resource.Registry
	log      *slog.Logger
	wake     chan struct{}

	// mu is held from a request's checks until it is stored, so that two cannot take one resource.
	mu sync.Mutex
	// jobs are the open requests, by token.
	jobs map[string]*job
}

type job struct {
	request request
	// cancel is nil until the job has started.
	cancel    context.CancelFunc
	cancelled bool
	// identified is closed once a create has told its identifier, and done once the request has ended.
	identified, done chan struct{}
}

func newRunner(ctx context.Context, db *store.DB, registry *resource.Registry, log *slog.Logger) (*runner, error) {
	r := &runner{db: db, registry: registry, log: log, wake: make(chan struct{}, 1), jobs: map[string]*job{}}
	return r, db.View(ctx, func(tx *store.Tx) error { return requests.Each(tx, r.add) })
}

func (r *runner) add(stored *request) {
	if !stored.Status.open() {
		return
	}
	r.jobs[stored.Token] = &job{request: *stored, cancelled: stored.Status == cancelling, identified: make(chan struct{}), done: make(chan struct{})}
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *runner) submit(ctx context.Context, change request, prepare func(*request) error) (*request, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if first, err := store.Write(ctx, r.db, func(tx *store.Tx) (*request, error) { return firstCall(tx, change) }); first != nil || err != nil {
		return first, err
	}
	for _, job := range r.jobs {
		if other := job.request; change.Identifier != "" && other.Identifier == change.Identifier && other.Type == change.Type && other.Region == change.Region {
			return nil, concurrentOperation.with("the request %s (%s) is still changing %s; wait until it ends", other.Token, other.Operation, other.Identifier)
		}
	}
	now := time.Now().UTC()
	change.Token, change.Status, change.CreatedAt, change.ChangedAt = uuid.NewString(), inProgress, now, now
	if err := prepare(&change); err != nil {
		return nil, err
	}
	// Whether or not the caller stays, what is stored must be what runs.
	if err := r.db.Update(context.WithoutCancel(ctx), func(tx *store.Tx) error { return requests.Put(tx, &change) }); err != nil {
		return nil, err
	}
	r.add(&change)
	return &change, nil
}

// cancel stops the wait for a request. As on AWS, it undoes nothing.
func (r *runner) cancel(ctx context.Context, region, token string) (*request, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stored, err := store.Write(context.WithoutCancel(ctx), r.db, func(tx *store.Tx) (*request, error) {
		stored, err := findRequest(tx, region, token)
		if err != nil {
			return nil, err
		}
		if !stored.Status.open() {
			return nil, concurrentModification.with("the request %s has ended as %s, and can no longer be cancelled", token, stored.Status)
		}
		stored.Status, stored.ChangedAt = cancelling, time.Now().UTC()
		return stored, requests.Put(tx, stored)
	})
	if job := r.jobs[token]; err == nil && job != nil {
		if job.cancelled = true; job.cancel != nil {
			job.cancel()
		}
	}
	return stored, err
}

// watch returns a request once it has ended, or has been given an identifier
// if that is enough, or as it is after statusHold.
func (r *runner) watch(ctx context.Context, region, token string, untilIdentified bool) (*request, error) {
	r.mu.Lock()
	job := r.jobs[token]
	r.mu.Unlock()
	if job != nil {
		enough := job.done
		if untilIdentified {
			enough = job.identified
		}
		select {
		case <-job.done:
		case <-enough:
		case <-time.After(statusHold):
		case <-ctx.Done(): // the caller has gone, which is no failure to log
		}
	}
	return store.Read(context.WithoutCancel(ctx), r.db, func(tx *store.Tx) (*request, error) { return findRequest(tx, region, token) })
}

// identify records what a create is making. If that fails, the request's end will.
func (r *runner) identify(ctx context.Context, job *job, identifier string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	job.request.Identifier = identifier
	_ = r.edit(ctx, job, func(stored *request) { stored.Identifier = identifier })
	close(job.identified)
}

func (r *runner) edit(ctx context.Context, job *job, change func(*request)) error {
	return r.db.Update(ctx, func(tx *store.Tx) error {
		stored, err := findRequest(tx, job.request.Region, job.request.Token)
		if err != nil {
			return err
		}
		change(stored)
		return requests.Put(tx, stored)
	})
}

func (r *runner) run(ctx context.Context) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	for prune := time.After(0); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-r.wake:
			r.startJobs(ctx, &workers)
		case <-prune:
			if err := r.db.Update(ctx, deleteExpired); err != nil && ctx.Err() == nil {
				r.log.Warn("cannot delete expired Cloud Control requests", "error", err)
			}
			prune = time.After(time.Hour)
		}
	}
}

func (r *runner) startJobs(ctx context.Context, workers *sync.WaitGroup) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, job := range r.jobs {
		if job.cancel != nil {
			continue
		}
		jobCtx, cancel := context.WithCancel(ctx)
		// A cancelled request still runs, to learn what it made before a crash.
		if job.cancel = cancel; job.cancelled {
			cancel()
		}
		workers.Go(func() {
			defer cancel()
			result, err := r.carryOut(jobCtx, job.request, func(identifier string) { r.identify(ctx, job, identifier) })
			r.finish(ctx, job, result, err)
		})
	}
}

func (r *runner) carryOut(ctx context.Context, change request, identified func(string)) (result resource.Result, err error) {
	// A request outlives the server, so one that panicked would stop every later start.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	call := resource.Call{Region: change.Region, Token: change.Token, Identified: identified}
	switch change.Operation {
	case opCreate:
		return r.registry.Create(ctx, call, change.Type, change.Properties)
	case opUpdate:
		return r.registry.Update(ctx, call, change.Type, change.Identifier, change.Previous, change.Properties)
	default:
		return result, r.registry.Delete(ctx, call, change.Type, change.Identifier, change.Properties)
	}
}

// finish records an outcome, unless the server is stopping: the next one then carries on.
func (r *runner) finish(ctx context.Context, job *job, result resource.Result, cause error) {
	_ = retry.Backoff{First: time.Second, Longest: time.Minute}.Do(ctx, func() error { // it fails only when the server stops
		err := r.record(ctx, job, result, cause)
		if err != nil && ctx.Err() == nil {
			r.log.Error("cannot record the end of a Cloud Control request", "request", job.request.Token, "error", err)
		}
		return err
	})
}

func (r *runner) record(ctx context.Context, job *job, result resource.Result, cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.edit(ctx, job, func(stored *request) {
		stored.Identifier, stored.Model = cmp.Or(result.Identifier, stored.Identifier), result.Properties
		switch _, isFault := errors.AsType[*fault.Error](cause); {
		case job.cancelled && !isFault:
			stored.end(cancelled)
			stored.Message = "what the request had begun is not undone; read the resource to see how it stands"
		case cause == nil:
			stored.end(succeeded)
			stored.Notices = append(stored.Notices, result.Notices...)
		default:
			if stored.fail(cause); !isFault {
				r.log.Error("request failed", "request", stored.Token, "error", cause)
			}
		}
	})
	if err == nil {
		delete(r.jobs, job.request.Token)
		close(job.done)
	}
	return err
}
