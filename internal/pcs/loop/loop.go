// Package loop has what a cluster's loops share: the signal that wakes one, the
// lock around Slurm's configuration, and the waits between passes.
//
// A loop is a function that makes one pass and returns how long to wait for the
// next if nothing wakes it. Package fleet runs them.
package loop

import (
	"context"
	"errors"
	"time"
)

// The waits that a pass may ask for. Slurm's hooks, the providers and the API wake
// the loops, so these matter only for changes that nothing announces.
const (
	// Again follows a pass whose own change to the store gives the next one work.
	Again time.Duration = 0
	// WhileChanging is for a change that is expected at any moment.
	WhileChanging = 500 * time.Millisecond
	// WhileWaiting is for one that may take minutes, such as the end of a job.
	WhileWaiting = 2 * time.Second
	// AtRest is for a cluster in which nothing is expected.
	AtRest = 30 * time.Second
)

// AskTimeout bounds a request to a node's agent that will be repeated if it gets no answer.
const AskTimeout = time.Second

// ErrClusterGone is returned by a pass that finds its cluster deleted. It ends all the cluster's loops.
var ErrClusterGone = errors.New("the cluster has been deleted")

// Signal wakes a loop. Signals that are sent before the loop looks count as one.
type Signal chan struct{}

// NewSignal returns a Signal with nothing pending.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// ConfigLock keeps the scaler's passes apart from changes to Slurm's configuration
// and keys. Whoever takes it reads the store afterwards, and so knows what Slurm runs.
//
// It is a channel because it is held across calls to Slurm: a waiter can give up
// with its context, and waiters are served in order, so neither loop starves the other.
type ConfigLock chan struct{}

// NewConfigLock returns a lock that nobody holds.
func NewConfigLock() ConfigLock { return make(ConfigLock, 1) }

// Do calls work with the lock held, unless the context ends first.
func (l ConfigLock) Do(ctx context.Context, work func() error) error {
	select {
	case l <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { <-l }()
	return work()
}
