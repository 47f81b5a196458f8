// Package retry spaces out repeated tries, and waits for conditions that nothing announces.
package retry

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"
)

// Backoff is a series of pauses that grow from First to Longest. It holds no state, so one value serves any number of loops.
type Backoff struct {
	First, Longest time.Duration
	// Factor is how much longer each pause is than the one before. Zero means 2.
	Factor float64
}

// After returns the pause that follows so many failures in a row. It is First after one failure, or none.
func (b Backoff) After(failures int) time.Duration {
	growth := math.Pow(cmp.Or(b.Factor, 2), float64(max(failures-1, 0)))
	return time.Duration(min(float64(b.First)*growth, float64(b.Longest)))
}

// Wait sleeps for the pause that follows so many failures. It reports false if ctx ended first.
func (b Backoff) Wait(ctx context.Context, failures int) bool {
	return Sleep(ctx, b.After(failures))
}

// Do calls try, at once and then after each pause, until it succeeds.
// If ctx ends first, it returns the last error joined with that of ctx.
func (b Backoff) Do(ctx context.Context, try func() error) error {
	return b.DoIf(ctx, func(error) bool { return true }, try)
}

// DoIf is Do for the errors that transient accepts. It returns any other error at once.
func (b Backoff) DoIf(ctx context.Context, transient func(error) bool, try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		if err == nil || !transient(err) {
			return err
		}
		if !b.Wait(ctx, failures) {
			return errors.Join(err, ctx.Err())
		}
	}
}

// Until calls done, at once and then after each pause, until it reports true. Until reports false if ctx ended first.
func (b Backoff) Until(ctx context.Context, done func() bool) bool {
	for failures := 1; !done(); failures++ {
		if !b.Wait(ctx, failures) {
			return false
		}
	}
	return true
}

// While repeats try for as long as it fails with busy, and gives up after limit or when ctx ends.
// Its pauses are short: it is meant for the kernel, which says EBUSY and gives no sign when that is over.
func While(ctx context.Context, busy error, limit time.Duration, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	quick := Backoff{First: time.Millisecond, Longest: 50 * time.Millisecond}
	return quick.DoIf(ctx, func(err error) bool { return errors.Is(err, busy) }, try)
}

// Sleep waits for d. It reports false if ctx ended first, so `for retry.Sleep(ctx, d)` runs a body periodically.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
