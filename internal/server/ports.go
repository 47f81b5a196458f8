package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/server/config"
)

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
		certificate, err = access.SelfIssued(s.home.TLSDir(), settings.Names, s.Log)
	}
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", settings.Listen)
	if err != nil {
		return nil, fmt.Errorf("%s: tls.listen: %w; choose another address", config.FileName, err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String()) // a TCP address has both
	s.secureEndpoint = client.SecureEndpoint{URL: "https://" + net.JoinHostPort(settings.Names[0], port), Authority: certificate.AuthorityPEM}
	// Streams upgrade their connections, which HTTP/2 cannot do.
	s.secure = tls.NewListener(newFairListener(listener, connectionsPerAddress), &tls.Config{GetCertificate: certificate.Get, NextProtos: []string{"http/1.1"}})
	return s.secure, nil
}
