package provider

import (
	"context"
	"errors"
	"time"
)

// TerminateAndWait returns once an instance is gone. It is for callers that may
// wait, such as checks and tests; a cluster's loops never do.
func TerminateAndWait(ctx context.Context, p Provider, id string) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := p.Terminate(ctx, id)
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		if err != nil && !errors.Is(err, ErrThrottled) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
