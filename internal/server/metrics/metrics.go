package metrics

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/history"
)

// Options configures WithMetrics.
type Options struct {
	Version string
	// Services are the signing names of the APIs.
	Services []string
	Readings func() []history.Reading
	Problems *problem.Board
	Disks    Disks
	// IsReadOnlyKey reports whether an id and a secret are those of a read-only access key.
	IsReadOnlyKey func(id, secret string) bool
}

// WithMetrics answers /metrics, and times every other request on its way to next.
func WithMetrics(next http.Handler, options Options) http.Handler {
	latency := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "muster_api_request_duration_seconds", Help: "Time taken to answer API requests, without those that become streams.",
		Buckets: []float64{0.001, 0.005, 0.025, 0.1, 0.25, 1, 5, 30},
	}, []string{"service", "code"})
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "muster_build_info", Help: "Always 1, with the server's version.", ConstLabels: prometheus.Labels{"version": options.Version},
	})
	build.Set(1)
	registry := prometheus.NewRegistry()
	registry.MustRegister(latency, build, newClusterMetrics(options.Readings), newProblemMetrics(options.Problems),
		newDiskMetrics(options.Disks), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	// A label's values come from this list alone, never from a request.
	timed := map[string]http.Handler{}
	for _, service := range append([]string{otherService}, options.Services...) {
		timed[service] = promhttp.InstrumentHandlerDuration(latency.MustCurryWith(prometheus.Labels{"service": service}), next)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch handler, known := timed[serviceOf(r)]; {
		case asksFor(r, "/metrics") && options.admits(r):
			metrics.ServeHTTP(w, r)
		case asksFor(r, "/metrics"):
			w.Header().Set("WWW-Authenticate", `Basic realm="Muster's metrics"`)
			say(w, http.StatusUnauthorized, "Metrics are open only on the server's own machine. From elsewhere use its TLS port, with the id and the "+
				"secret of a read-only key as the user and the password; `muster keys add NAME --read-only` makes one.")
		case r.Header.Get("Upgrade") != "":
			next.ServeHTTP(w, r)
		case known:
			handler.ServeHTTP(w, r)
		default:
			timed[otherService].ServeHTTP(w, r)
		}
	})
}

const otherService = "other"

// serviceOf reads "Credential=KEY/DATE/REGION/SERVICE/aws4_request" in a signature.
func serviceOf(r *http.Request) string {
	scope, _, _ := strings.Cut(r.Header.Get("Authorization"), "/aws4_request")
	return scope[strings.LastIndexByte(scope, '/')+1:]
}

// admits takes no key that can change anything, so that none ends up in a scraper's files.
func (o Options) admits(r *http.Request) bool {
	if id, secret, given := r.BasicAuth(); given {
		return o.IsReadOnlyKey(id, secret)
	}
	return fromThisMachine(r)
}

// fromThisMachine is false for every instance, as those have networks of their
// own. It is false too for what a proxy says it passes on, and for a web page
// whose name has been made to resolve to loopback.
func fromThisMachine(r *http.Request) bool {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // an invalid address is not loopback
	host := (&url.URL{Host: r.Host}).Hostname()
	return local != nil && local.IP.IsLoopback() && peer.Addr().IsLoopback() && (host == "localhost" || net.ParseIP(host).IsLoopback()) &&
		r.Header.Get("Forwarded") == "" && r.Header.Get("X-Forwarded-For") == ""
}
