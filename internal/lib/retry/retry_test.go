package retry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var (
	errBusy = errors.New("busy")
	seconds = Backoff{First: time.Second, Longest: 5 * time.Second}
)

func TestPausesGrowToTheLongest(t *testing.T) {
	for failures, want := range map[int]time.Duration{0: 1, 1: 1, 2: 2, 3: 4, 4: 5, 64: 5, math.MaxInt: 5} {
		if got := seconds.After(failures); got != want*time.Second {
			t.Errorf("after %d failures: got %v, want %d s", failures, got, want)
		}
	}
	if got := (Backoff{First: 4 * time.Second, Longest: time.Hour, Factor: 1.5}).After(3); got != 9*time.Second {
		t.Errorf("with a factor of 1.5: got %v", got)
	}
}

func TestDoTriesAtOnceAndAfterEachPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var tries []float64
		err := seconds.Do(t.Context(), func() error {
			tries = append(tries, time.Since(began).Seconds())
			if len(tries) < 5 {
				return errBusy
			}
			return nil
		})
		if want := []float64{0, 1, 3, 7, 12}; err != nil || !slices.Equal(tries, want) {
			t.Errorf("tried at %v s and gave %v; want %v", tries, err, want)
		}
	})
}

func TestWhileEndsAtAnotherErrorOrAtItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := errors.New("broken")
		results := []error{errBusy, fmt.Errorf("still %w", errBusy), broken, nil}
		err := While(t.Context(), errBusy, time.Minute, func() error {
			next := results[0]
			results = results[1:]
			return next
		})
		if !errors.Is(err, broken) {
			t.Errorf("got %v, want the first error that is not busy", err)
		}

		began := time.Now()
		err = While(t.Context(), errBusy, time.Minute, func() error { return errBusy })
		if !errors.Is(err, errBusy) || !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Minute {
			t.Errorf("gave up after %v with %v", time.Since(began), err)
		}
	})
}

func TestUntilEndsWithTheConditionOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		if !seconds.Until(ctx, func() bool { return time.Since(began) > 2*time.Second }) || time.Since(began) != 3*time.Second {
			t.Errorf("the condition was seen after %v", time.Since(began))
		}
		if seconds.Until(ctx, func() bool { return false }) || time.Since(began) != time.Minute {
			t.Errorf("the wait ended after %v", time.Since(began))
		}
		if Sleep(ctx, 0) {
			t.Error("a sleep of no length missed that the context had ended")
		}
	})
}
