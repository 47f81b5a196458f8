package local

import (
	"context"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// Terminate implements provider.Provider. The termination goes on in the background until
// the instance is gone or the provider is closed. A repeat returns why the last attempt failed, if one has.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	running, lastErr := p.terminations.status(id)
	if running {
		return lastErr
	}
	instance, err := p.Get(ctx, id)
	if err != nil {
		return err
	}
	isNew := p.terminations.begin(id)
	if isNew {
		go p.terminate(context.WithoutCancel(ctx), instance)
	}
	return nil
}

// terminate asks the supervisor until it has removed an instance. The supervisor replies only when an attempt
// is over, which takes a minute if a process cannot be killed. Nothing but this goroutine waits for that.
func (p *Provider) terminate(ctx context.Context, instance provider.Instance) {
	ctx, cancel := p.untilClosed(ctx)
	defer cancel()
	backoff := retry.Backoff{First: 100 * time.Millisecond, Longest: 10 * time.Second}
	err := backoff.Do(ctx, func() error {
		err := p.withSupervisor(ctx, func(session *supervisor.Session) error { return session.Terminate(ctx, instance.ID) })
		p.terminations.note(instance.ID, err)
		return err
	})
	// The entry goes before the hint, so that a Terminate which follows the hint finds the instance gone.
	p.terminations.end(instance.ID)
	if err == nil {
		p.Announce(instance.ClusterID)
	}
}

// terminations is the set of those in progress.
type terminations struct {
	mu sync.Mutex
	// lastErr has, by instance id, the error of the last attempt that is over, or nil.
	lastErr map[string]error
}

// begin reports false if the instance's termination has begun already.
func (t *terminations) begin(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, running := t.lastErr[id]
	if !running {
		t.lastErr[id] = nil
	}
	return !running
}

func (t *terminations) status(id string) (running bool, lastErr error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	lastErr, running = t.lastErr[id]
	return running, lastErr
}

func (t *terminations) note(id string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastErr[id] = err
}

func (t *terminations) end(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.lastErr, id)
}
