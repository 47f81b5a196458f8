// Package poll waits for conditions of which the kernel gives no notice.
package poll

import (
	"context"
	"errors"
	"time"
)

// While repeats try for as long as it fails with busy, and returns its last
// result. It gives up after limit or when ctx ends.
func While(ctx context.Context, busy error, limit time.Duration, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for delay := time.Millisecond; ; delay = min(2*delay, 50*time.Millisecond) {
		err := try()
		if !errors.Is(err, busy) {
			return err
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		}
	}
}
