package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/server/config"
)

// podsListener is kubernetes.listen, which takes only TLS.
type podsListener struct{ net.Listener }

// podsPort is true in the context of each request that came to it.
type podsPort struct{}

func listenForPods(settings config.Kubernetes, certificate *access.Certificate) (net.Listener, error) {
	own, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", cmp.Or(settings.Listen, podsAddress(settings.Endpoint, own)))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another port in kubernetes.endpoint or kubernetes.listen of %s", err, config.FileName)
	}
	return podsListener{tls.NewListener(listener, &tls.Config{GetCertificate: certificate.Get, MinVersion: tls.VersionTLS13})}, nil
}

// podsAddress is the endpoint's own, unless that is a name or is forwarded: then calls may come to any address.
func podsAddress(endpoint string, own []net.Addr) string {
	parsed, _ := url.Parse(endpoint) // Load has checked it
	if slices.ContainsFunc(own, func(address net.Addr) bool {
		network, ok := address.(*net.IPNet)
		return ok && network.IP.Equal(net.ParseIP(parsed.Hostname()))
	}) {
		return parsed.Host
	}
	return ":" + parsed.Port()
}

func isForPods(listener net.Listener) bool {
	if fair, ok := listener.(*fairListener); ok {
		listener = fair.Listener
	}
	_, ok := listener.(podsListener)
	return ok
}

const notForOperators = "this port is for Pods, and takes no operator's key; " +
	"use the endpoint that `muster env` prints on the server's machine, or the port of tls.listen in " + config.FileName

// screenOperators keeps operators' keys, and their sessions, to the ports that the operator chose for them.
func screenOperators(ctx context.Context, caller wire.Caller) *wire.Refusal {
	if ctx.Value(podsPort{}) == true && caller.InstanceID == "" && caller.Role == nil {
		return &wire.Refusal{Cause: wire.Forbidden, Message: notForOperators}
	}
	return nil
}

// screenScrapers does the same for /metrics, which is sent a key's very secret.
func screenScrapers(apis http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _, hasPassword := r.BasicAuth(); hasPassword && r.Context().Value(podsPort{}) == true {
			http.Error(w, notForOperators, http.StatusForbidden)
		} else {
			apis.ServeHTTP(w, r)
		}
	})
}
