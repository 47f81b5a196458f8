package stack

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/mask"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Options configures an Engine.
type Options struct {
	DB       *store.DB
	Registry *resource.Registry
	// Fetch returns the template at a URL. Its error is for the user, and does not name the URL.
	Fetch func(ctx context.Context, url string) ([]byte, error)
	// Environment answers a template's look-ups in a region. It is not asked about resources or exports.
	Environment func(region string) template.Environment
	// Sensitive, if set, is given every NoEcho value and resolved secret, for others to mask.
	Sensitive *mask.Set
	Log       *slog.Logger
}

// Engine holds every stack. Its methods are safe to call at once.
type Engine struct {
	Options
	wakeUp chan struct{}
	// remembering keeps resources that are made at once from storing one sensitive value twice.
	remembering sync.Mutex

	mu sync.Mutex
	// drivers has one for each outermost stack that may have work.
	drivers map[string]*driver
	// written is closed, and replaced, after each write.
	written chan struct{}
}

// driver is the goroutine that works on one tree of stacks.
type driver struct {
	started bool
	// woken says that a request has come since the driver last read its stack.
	woken bool
	// interrupt stops the present phase, if that is a creation or an update.
	interrupt context.CancelFunc
}

// New returns an Engine, which takes no step until Run is called.
func New(options Options) *Engine {
	if options.Sensitive == nil {
		options.Sensitive = new(mask.Set)
	}
	return &Engine{Options: options, wakeUp: make(chan struct{}, 1), drivers: map[string]*driver{}, written: make(chan struct{})}
}

// Run carries out operations, first those that a restart cut short, until the context ends.
func (e *Engine) Run(ctx context.Context) error {
	all, err := store.Read(ctx, e.DB, stacks.All)
	if err != nil && ctx.Err() == nil {
		return err
	}
	for _, s := range all {
		if s.Status.Busy() && !s.Nested() {
			e.wake(s.ID, false)
		}
	}
	var running sync.WaitGroup
	defer running.Wait()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-e.wakeUp:
		}
		e.mu.Lock()
		for id, d := range e.drivers {
			if !d.started {
				d.started = true
				running.Go(func() { e.drive(ctx, id, d) })
			}
		}
		e.mu.Unlock()
	}
}

// wake is called after a request is stored. With interrupt, what the stack was doing goes no further.
func (e *Engine) wake(rootID string, interrupt bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	d := e.drivers[rootID]
	if d == nil {
		d = &driver{}
		e.drivers[rootID] = d
	}
	d.woken = true
	if interrupt && d.interrupt != nil {
		d.interrupt()
	}
	select {
	case e.wakeUp <- struct{}{}:
	default:
	}
}

// drive runs phases until the stack is at rest. What fails here is the store,
// not a resource, so it tries again for as long as the server runs.
func (e *Engine) drive(ctx context.Context, rootID string, d *driver) {
	backoff := retry.Backoff{First: 100 * time.Millisecond, Longest: 30 * time.Second}
	failures := 0
	for ctx.Err() == nil {
		busy, err := e.runPhase(ctx, rootID, d)
		if err != nil && ctx.Err() == nil {
			e.Log.Error("cannot work on a stack; will try again", "stack", nameIn(rootID), "error", err)
			failures++
			backoff.Wait(ctx, failures)
			continue
		}
		failures = 0
		if err == nil && !busy && e.retire(rootID, d) {
			return
		}
	}
}

// retire reports whether the driver may end, which it may not if a request has come meanwhile.
func (e *Engine) retire(rootID string, d *driver) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if d.woken {
		d.woken = false
		return false
	}
	delete(e.drivers, rootID)
	return true
}

// write is DB.Update, and tells those who follow stacks.
func (e *Engine) write(ctx context.Context, change func(*store.Tx) error) error {
	if err := e.DB.Update(ctx, change); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	close(e.written)
	e.written = make(chan struct{})
	return nil
}

func (e *Engine) nextWrite() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.written
}
