package server

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/downtime"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
	"github.com/muster-hpc/muster/internal/slurm"
)

type downtimeParts struct{ downtime *downtime.Service }

// addDowntime comes before the ledger, whose budgets must not count the time for which Muster was down.
func (s *server) addDowntime(ctx context.Context) error {
	providerDir, err := supervisor.ResolveDir(s.home.ProviderDir())
	if err != nil {
		return err
	}
	s.downtime = downtime.Open(ctx, downtime.Options{
		Home: s.home, Clusters: s.clusters, Providers: s.backends.byName(), LastAlive: supervisor.LastAlive(providerDir), Log: s.Log,
		Controller:  func(id string) *slurm.Controller { return slurm.NewController(s.hub.Machine(id)) },
		LastWatched: func(ctx context.Context, id string) (time.Time, error) { return history.LastSampled(ctx, s.db, id) },
	})
	s.background = append(s.background, s.downtime.Run)
	return nil
}
