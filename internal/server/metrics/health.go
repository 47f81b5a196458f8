// Package metrics is the routes for machines that watch the server: health,
// readiness and Prometheus's metrics.
package metrics

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/problem"
)

const readyTimeout = 3 * time.Second

// WithHealth answers /healthz and /readyz for anyone, and leaves the rest to
// next. Ready returns an error while the server could not answer a request.
func WithHealth(next http.Handler, ready func(context.Context) error, problems *problem.Board) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case asksFor(r, "/healthz"):
			say(w, http.StatusOK, "ok")
		case asksFor(r, "/readyz"):
			status, line := readiness(r, ready, problems)
			say(w, status, line)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// readiness gives no cause, which may name the host's files, as the caller is a stranger.
//
// With scope=server it leaves problems out. That is for whatever routes requests
// by the answer: an operator must reach the server to mend a cluster.
func readiness(r *http.Request, ready func(context.Context) error, problems *problem.Board) (status int, line string) {
	scope := r.URL.Query().Get("scope")
	if scope != "" && scope != "server" {
		return http.StatusBadRequest, "scope must be server, or be left out"
	}
	ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
	defer cancel()
	if ready(ctx) != nil {
		return http.StatusServiceUnavailable, "the server cannot read its state; its log says why"
	}
	var codes []string
	for _, p := range problem.Stopping(problems.All()) {
		codes = append(codes, string(p.Code))
	}
	if scope == "server" || len(codes) == 0 {
		return http.StatusOK, "ok"
	}
	slices.Sort(codes)
	return http.StatusServiceUnavailable, strings.Join(slices.Compact(codes), ", ") + ": `muster status` has the cause and the fix"
}

// asksFor is false of a signed request, whose path may be a bucket's name or an object's key.
func asksFor(r *http.Request, path string) bool {
	return r.URL.Path == path && (r.Method == http.MethodGet || r.Method == http.MethodHead) &&
		!strings.HasPrefix(r.Header.Get("Authorization"), "AWS") && !strings.Contains(r.URL.RawQuery, "Signature=")
}

func say(w http.ResponseWriter, status int, line string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(line + "\n")) // a caller that has gone needs no reply
}
