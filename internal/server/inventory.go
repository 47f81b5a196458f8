package server

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/server/inventory"
)

// addInventory adds the list of what holds disk space, and the erasing of deleted data once it has been kept long enough.
func (s *server) addInventory(ctx context.Context) error {
	var nodeDisks []string
	for _, b := range s.backends {
		nodeDisks = append(nodeDisks, b.nodeDisks...)
	}
	s.inventory = inventory.New(inventory.Options{
		StateDir: s.dir, Cache: s.Paths.Cache, NodeDisks: nodeDisks, DB: s.db, Providers: s.backends.byName(),
		Clusters: s.clusters, Fleet: s.fleet, FileSystems: s.fileSystems(), Objects: s.objects, Log: s.Log,
		UserName: s.userName, Usage: s.usage,
		Machine: func(id string) inventory.Machine { return s.agents.Machine(id) },
	})
	// The first wait lets an operator who has just started the server restore what expired while it was down.
	s.addChore(chore{
		failure: "cannot erase expired data yet", every: 10 * time.Minute, waitFirst: true,
		turn: func(ctx context.Context) error { return s.inventory.Expire(ctx, time.Now()) },
	})
	if err := s.inventory.ReclaimShares(ctx); err != nil {
		s.Log.Warn("cannot give file systems the files that they had; `muster storage list` shows those as strays", "error", err)
	}
	return nil
}
