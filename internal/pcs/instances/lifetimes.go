package instances

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// ErrEnded is the cause of a context that WhileAlive has ended.
var ErrEnded = errors.New("the instance has ended")

// WhileAlive returns a context that ends when a stored instance dies or begins to be terminated.
// A command waits for an agent to connect again, and without this would go on
// waiting for a dead controller while its replacement stood ready.
func (l *Loop) WhileAlive(ctx context.Context, instanceID string) (_ context.Context, stop func()) {
	lifetime, isNew := l.lifetimes.of(instanceID)
	if isNew { // It may have ended already.
		l.options.Wake()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	unwatch := context.AfterFunc(lifetime, func() { cancel(ErrEnded) })
	return ctx, func() {
		unwatch()
		cancel(nil)
	}
}

// endLifetimes ends those of the given instances that are no longer alive.
func (l *Loop) endLifetimes(ids []string) {
	for _, id := range ids {
		i := l.tracked[id]
		if i == nil || i.record == nil || i.record.State == cluster.Terminating || i.status().Death != "" {
			l.lifetimes.end(id)
		}
	}
}

// lifetimes has a context for each instance that someone has waited on.
type lifetimes struct {
	mu   sync.Mutex
	byID map[string]lifetime
}

type lifetime struct {
	ctx context.Context //nolint:containedctx // It stands for the instance's life, not for a call.
	end context.CancelFunc
}

func (l *lifetimes) of(id string) (_ context.Context, isNew bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known, ok := l.byID[id]; ok {
		return known.ctx, false
	}
	if l.byID == nil {
		l.byID = map[string]lifetime{}
	}
	ctx, end := context.WithCancel(context.Background())
	l.byID[id] = lifetime{ctx, end}
	return ctx, true
}

func (l *lifetimes) ids() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.byID))
}

func (l *lifetimes) end(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byID[id].end()
	delete(l.byID, id)
}
