package kubernetes

import (
	"context"
	"sync"
)

// keyedLock is a mutex for each key, whose waiters give up when their context ends. Its zero value is ready.
type keyedLock struct {
	// held has a channel for each locked key, which is closed when that is unlocked.
	held sync.Map
}

func (l *keyedLock) lock(ctx context.Context, key string) (unlock func(), err error) {
	released := make(chan struct{})
	for {
		other, taken := l.held.LoadOrStore(key, released)
		if !taken {
			return func() {
				l.held.Delete(key)
				close(released)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
