package provider

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

// TerminateAndWait returns once an instance is gone. It is for callers that may
// wait, such as checks and tests; a cluster's loops never do.
func TerminateAndWait(ctx context.Context, p Provider, id string) error {
	errStillThere := errors.New("the instance " + id + " has not ended yet")
	mayEndLater := func(err error) bool { return errors.Is(err, errStillThere) || errors.Is(err, ErrThrottled) }
	return retry.Backoff{First: time.Millisecond, Longest: 250 * time.Millisecond}.DoIf(ctx, mayEndLater, func() error {
		err := p.Terminate(ctx, id)
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		return cmp.Or(err, errStillThere)
	})
}
