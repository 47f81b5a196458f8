package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/provider/local"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/internal/server/statedir"
)

// listen opens the loopback port, and settles the egress. What is not asked for stays as it last was,
// so that a restart neither moves the endpoint nor lets closed-in nodes out.
func (s *server) listen(context.Context) (io.Closer, error) {
	last, err := s.dir.LastServer()
	if err != nil {
		return nil, err
	}
	s.listener, err = net.Listen("tcp", cmp.Or(s.Config.Listen, last.Listen, "127.0.0.1:7275"))
	if err != nil && s.Config.Listen == "" { // another installation has the port
		s.listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	s.settings = statedir.Server{Listen: s.listener.Addr().String(), Egress: cmp.Or(s.Config.Egress, last.Egress, string(local.EgressNAT))}
	return s.listener, nil
}

// endpoint is the URL of the loopback port.
func (s *server) endpoint() string { return "http://" + s.settings.Listen }

// isOffline is true if instances may not reach the world. The server then fetches nothing for them either.
func (s *server) isOffline() bool { return s.settings.Egress == string(local.EgressNone) }

// listenTLS opens the port for other machines, if muster.yaml asks for one.
func (s *server) listenTLS(context.Context) (_ io.Closer, err error) {
	settings := s.Config.TLS
	if settings.Listen == "" {
		return io.NopCloser(nil), nil
	}
	var certificate *access.Certificate
	if settings.CertFile != "" {
		certificate, err = access.FromFiles(settings.CertFile, settings.KeyFile, s.Log)
	} else {
		certificate, err = access.SelfIssued(s.dir.TLSDir(), settings.Names, s.Log)
	}
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", settings.Listen)
	if err != nil {
		return nil, fmt.Errorf("%s: tls.listen: %w; choose another address", config.FileName, err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String()) // a TCP address has both
	s.secureEndpoint = client.SecureEndpoint{
		URL: "https://" + net.JoinHostPort(settings.Names[0], port), Authority: certificate.AuthorityPEM,
	}
	// Streams upgrade their connections, which HTTP/2 cannot do.
	s.secure = tls.NewListener(newFairListener(listener, connectionsPerAddress), &tls.Config{
		GetCertificate: certificate.Get, NextProtos: []string{"http/1.1"},
	})
	return s.secure, nil
}

// listeners returns the ports for operators, and then those at which instances reach the server.
func (s *server) listeners() []net.Listener {
	all := []net.Listener{s.listener}
	if s.secure != nil {
		all = append(all, s.secure)
	}
	for _, b := range s.backends {
		if b.listener != nil {
			all = append(all, newFairListener(b.listener, connectionsPerAddress))
		}
	}
	return all
}

// operatorsPort is in the context of each request that came to a port for people, and not to one for instances.
type operatorsPort struct{}

// contextOf marks each request with the kind of port that it came to.
func (s *server) contextOf(listener net.Listener) context.Context {
	ctx := context.WithValue(context.Background(), podsPort{}, isForPods(listener))
	return context.WithValue(ctx, operatorsPort{}, listener == s.listener || listener == s.secure)
}
