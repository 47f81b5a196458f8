package server

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/muster-hpc/muster/internal/lib/panics"
	"github.com/muster-hpc/muster/internal/lib/retry"
)

// inBackground has serve run work until the server stops. An error of the work's stops the server.
func (s *server) inBackground(work func(context.Context) error) {
	s.background = append(s.background, work)
}

// chore is upkeep that is repeated, and whose failure stops nothing else.
type chore struct {
	// failure is what the log says if a turn fails.
	failure string
	every   time.Duration
	// waitFirst delays the first turn by one interval.
	waitFirst bool
	turn      func(context.Context) error
}

func (s *server) addChore(c chore) {
	s.inBackground(func(ctx context.Context) error {
		c.repeat(ctx, s.Log)
		return nil
	})
}

// repeat takes a panic for a failed turn, as one cluster's records may be all that a chore trips over.
func (c chore) repeat(ctx context.Context, log *slog.Logger) {
	if c.waitFirst && !retry.Sleep(ctx, c.every) {
		return
	}
	for {
		err := panics.Catch(func() error { return c.turn(ctx) })
		if caught, ok := errors.AsType[*panics.Error](err); ok {
			log.Error(c.failure, "error", err, "stack", caught.Stack)
		} else if err != nil && ctx.Err() == nil {
			log.Warn(c.failure, "error", err)
		}
		if !retry.Sleep(ctx, c.every) {
			return
		}
	}
}
