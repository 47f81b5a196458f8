package server

import (
	"cmp"
	"context"
	"crypto/subtle"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/pcs/fleet"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/server/metrics"
)

type ledgerParts struct{ ledger *history.Recorder }

func (s *server) addLedger(ctx context.Context) (err error) {
	s.ledger, err = history.Open(ctx, history.Options{
		DB: s.db, Clusters: s.clusters, Wake: s.fleet.Wake, Log: s.Log,
		Machine: func(id string) history.Machine { return s.hub.Machine(id) },
	})
	s.background = append(s.background, s.ledger.Run)
	return err
}

// launchBar is for the fleet, which is made before the ledger and runs after it is open.
func (s *server) launchBar(c *cluster.Cluster, g *cluster.Group) string {
	if s.problems.Has("", fleet.CodeDiskFull) { // or else the boots would fail, and pause the group for good
		return "the server's disk is full"
	}
	return cmp.Or(s.imageBar(c, g), s.ledger.LaunchBar(c, g))
}

// measured adds /metrics to the APIs, and times them.
func (s *server) measured(apis http.Handler) http.Handler {
	return metrics.WithMetrics(apis, metrics.MetricsOptions{
		Version: s.Version, Services: slices.Collect(maps.Keys(s.services)), Readings: s.ledger.Readings, Problems: &s.problems,
		IsReadOnlyKey: func(id, secret string) bool {
			grant, found := s.keys.Find(id, time.Now())
			return found && subtle.ConstantTimeCompare([]byte(secret), []byte(grant.Secret)) == 1 && grant.ReadOnly
		},
	})
}
