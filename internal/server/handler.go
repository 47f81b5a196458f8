package server

import (
	"context"
	"net/http"

	"github.com/muster-hpc/muster/internal/server/metrics"
)

// monitored puts the routes of probes in front of the APIs.
func (s *server) monitored(apis http.Handler) http.Handler {
	return metrics.WithHealth(apis, s.ready, &s.problems)
}

// ready says whether the server itself can answer, whatever the state of its clusters.
func (s *server) ready(ctx context.Context) error {
	_, err := s.clusters.AllClusters(ctx)
	if err != nil {
		s.Log.Warn("not ready", "error", err)
	}
	return err
}
