package server

import (
	"context"
	"crypto/subtle"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/cloudformation/function"
	"github.com/muster-hpc/muster/internal/lib/disk"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/server/metrics"
)

// handler answers on every port. A request passes through the layers from the last to the first.
func (s *server) handler() http.Handler {
	handler := s.router()
	handler = withUrgentDeletions(handler)
	handler = s.withMetrics(handler)
	handler = metrics.WithHealth(handler, s.ready, &s.problems)
	return s.withConsole(handler)
}

// router checks each request's signature, and passes it to the service that the signature names.
// The only unsigned requests are the replies of custom resources' functions.
func (s *server) router() http.Handler {
	signed := wire.NewRouter(wire.RouterOptions{
		Keys: s.findKey, Screen: screenOperators,
		Services: s.services, RequestsPerSecond: s.Config.RequestsPerSecond, Sensitive: &s.sensitive, Log: s.Log,
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// On a bucket's own host, a signed request's path may be any object's key.
		if strings.HasPrefix(r.URL.Path, function.Path) && r.Header.Get("Authorization") == "" && r.URL.RawQuery == "" {
			s.functions.ServeHTTP(w, r)
		} else {
			signed.ServeHTTP(w, r)
		}
	})
}

// withUrgentDeletions lets a request that deletes one thing use the store's reserve, so that room can be made
// on a full disk. A stack's deletion is left out, as it is a long series of writes that could stop half way.
func withUrgentDeletions(apis http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
		deletesObjects := r.Method == http.MethodDelete || r.URL.Query().Has("delete")
		if deletesObjects || slices.Contains(urgentOperations, operation) {
			r = r.WithContext(store.Urgent(r.Context()))
		}
		apis.ServeHTTP(w, r)
	})
}

var urgentOperations = []string{"DeleteCluster", "DeleteComputeNodeGroup", "DeleteQueue", "RemoveStorage"}

// withMetrics adds /metrics to the APIs, and times them.
func (s *server) withMetrics(apis http.Handler) http.Handler {
	return metrics.WithMetrics(apis, metrics.Options{
		Disks:   metrics.Disks{Free: func() (int64, error) { return disk.Free(string(s.dir)) }, OfNodes: s.nodeDisks, Largest: s.largestItems},
		Version: s.Version, Services: slices.Collect(maps.Keys(s.services)), Readings: s.history.Readings, Problems: &s.problems,
		IsReadOnlyKey: func(id, secret string) bool {
			grant, found := s.keys.Find(id, time.Now())
			return found && subtle.ConstantTimeCompare([]byte(secret), []byte(grant.Secret)) == 1 && grant.ReadOnly
		},
	})
}

// ready says whether the server itself can answer, whatever the state of its clusters.
func (s *server) ready(ctx context.Context) error {
	_, err := s.clusters.AllClusters(ctx)
	if err != nil {
		s.Log.Warn("not ready", "error", err)
	}
	return err
}

// withConsole serves no part of the console to instances.
func (s *server) withConsole(apis http.Handler) http.Handler {
	both, screened := s.console.Before(apis), screenScrapers(apis)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(operatorsPort{}) == true {
			both.ServeHTTP(w, r)
		} else {
			screened.ServeHTTP(w, r)
		}
	})
}
