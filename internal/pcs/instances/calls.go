package instances

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/panics"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/pcs/loop"
	"github.com/muster-hpc/muster/internal/provider"
)

const (
	// callTimeout bounds every call to a provider.
	callTimeout = 2 * time.Minute
	// slowCall is how long a call may keep others of its kind waiting. See slots.
	slowCall = 10 * time.Second
	// batchWindow is how long results gather during a burst of calls, so that they are stored together.
	batchWindow = 100 * time.Millisecond
)

// callBackoff spaces the repeats of a call. Its cap is low because some providers need repeats to get on with a termination.
var callBackoff = retry.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}

// slots bounds how many calls of one kind are made at once. A call that is slow moves from the usual
// slots to the spare ones, if there is room, so that a few which hang keep no other waiting.
type slots struct{ usual, spare chan struct{} }

const spareSlots = 3 * loop.Parallelism

func newSlots() *slots {
	return &slots{usual: make(chan struct{}, loop.Parallelism), spare: make(chan struct{}, spareSlots)}
}

// take waits for a slot. It returns nil if the context ends first.
func (s *slots) take(ctx context.Context) (release func()) {
	select {
	case s.usual <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	held := make(chan chan struct{}, 1)
	timer := time.AfterFunc(slowCall, func() {
		select {
		case s.spare <- struct{}{}:
			<-s.usual
			held <- s.spare
		default:
			held <- s.usual
		}
	})
	return func() {
		if timer.Stop() {
			<-s.usual
			return
		}
		kind := <-held
		<-kind
	}
}

// callState is the state of a series of calls that are made one at a time, such as those for one instance.
type callState struct {
	// withdraw is nil unless a call is under way. It drops the call if that still waits for a slot.
	withdraw context.CancelFunc
	// failures counts the calls in a row that failed or were throttled, and retryAt is when the next may be made.
	failures int
	retryAt  time.Time
	// err is the last call's error, which has stood since failingSince. To be throttled is no error.
	err          error
	failingSince time.Time
}

func (s *callState) underWay() bool { return s.withdraw != nil }

// ready reports whether the next call may be started now. If it must wait for a time, the loop looks again then.
func (s *callState) ready(p *pass) bool {
	if s.underWay() {
		return false
	}
	if p.now.Before(s.retryAt) {
		p.lookAgainAt(s.retryAt)
		return false
	}
	return true
}

func (s *callState) finish(err error) {
	if err == nil {
		*s = callState{}
		return
	}
	s.failures++
	s.retryAt = time.Now().Add(callBackoff.After(s.failures))
	if errors.Is(err, provider.ErrThrottled) {
		return
	}
	if s.err == nil {
		s.failingSince = time.Now()
	}
	s.err = err
}

// call is work for a goroutine of its own.
type call struct {
	state *callState
	// slots is nil for a call of which there is only one at a time.
	slots *slots
	// work must not touch the loop's state. It leaves what it learns in variables that it shares with succeeded.
	work func(ctx context.Context) error
	// succeeded is called by a later pass, unless work failed. Began is when work was called.
	succeeded func(began time.Time)
}

// calls owns a loop's goroutines, and brings their results back to it.
type calls struct {
	wake    func()
	batcher *loop.Batcher
	running sync.WaitGroup

	mu       sync.Mutex
	underWay int
	results  []func()
}

func newCalls(wake func()) *calls {
	return &calls{wake: wake, batcher: loop.NewBatcher(batchWindow, wake)}
}

var errWithdrawn = errors.New("the call was withdrawn before it was made")

// start returns at once. The call's state must be ready.
func (c *calls) start(ctx context.Context, call call) {
	queued, withdraw := context.WithCancel(ctx)
	call.state.withdraw = withdraw
	c.mu.Lock()
	c.underWay++
	c.mu.Unlock()

	c.running.Go(func() {
		defer withdraw()
		began, err := call.run(ctx, queued)
		c.mu.Lock()
		c.underWay--
		c.results = append(c.results, func() { call.finish(began, err) })
		c.mu.Unlock()
		c.wakeLoop()
	})
}

func (c call) run(ctx, queued context.Context) (began time.Time, err error) {
	if c.slots != nil {
		release := c.slots.take(queued)
		if release == nil {
			return began, errWithdrawn
		}
		defer release()
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	began = time.Now()
	return began, panics.Catch(func() error { return c.work(ctx) })
}

func (c call) finish(began time.Time, err error) {
	c.state.withdraw = nil
	if errors.Is(err, errWithdrawn) {
		return
	}
	c.state.finish(err)
	if err == nil {
		c.succeeded(began)
	}
}

// collect hands the results of the finished calls to their owners. It runs on the loop's goroutine.
func (c *calls) collect() {
	// They are taken one by one, so that a panic in one loses no other.
	for {
		c.mu.Lock()
		if len(c.results) == 0 {
			c.results = nil
			c.mu.Unlock()
			return
		}
		result := c.results[0]
		c.results = c.results[1:]
		c.mu.Unlock()
		result()
	}
}

// wakeLoop wakes the loop at once, unless so many calls are under way that more results are about to come.
func (c *calls) wakeLoop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.underWay < loop.Parallelism {
		c.wake()
	} else {
		c.batcher.Send()
	}
}
