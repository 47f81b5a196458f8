package server

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/server/guard"
)

// settleStore waits for the strays of an accepted store to end, after which the guard minds strays again.
func (s *server) settleStore(ctx context.Context) error {
	for retry := time.Tick(5 * time.Second); ; {
		settled, err := guard.Settle(ctx, s.db, s.backends.byName())
		if settled {
			return nil
		}
		if err != nil {
			s.Log.Debug("cannot tell whether the store knows every instance", "error", err)
		}
		select {
		case <-retry:
		case <-ctx.Done():
			return nil
		}
	}
}
