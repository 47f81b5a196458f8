package server

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/server/inventory"
)

// addInventory adds the account of what holds disk space. It comes before file systems' shares are ensured.
func (s *server) addInventory(ctx context.Context) {
	s.inventory = inventory.New(inventory.Options{
		Home: s.home, Cache: s.Paths.Cache, DB: s.db, Providers: s.backends.byName(),
		Clusters: s.clusters, Fleet: s.fleet, FileSystems: s.storage(), Objects: s.objects, Log: s.Log,
		Machine: func(id string) inventory.Machine { return s.hub.Machine(id) },
	})
	s.background = append(s.background, s.expireKeptData)
	if err := s.inventory.ReclaimShares(ctx); err != nil {
		s.Log.Warn("cannot give file systems the files that they had; `muster storage list` shows those as strays", "error", err)
	}
}

func (s *server) expireKeptData(ctx context.Context) error {
	// The first wait lets an operator who has just started the server restore what expired while it was down.
	for ticks := time.Tick(10 * time.Minute); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
		if err := s.inventory.Expire(ctx, time.Now()); err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot erase expired data yet", "error", err)
		}
	}
}
