// Package relay carries connections from an instance's loopback to the server, over TLS.
package relay

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

const (
	// dialTimeout includes the handshake.
	dialTimeout = 10 * time.Second
	// lingerTime is how long a client may keep a connection that the server has ended.
	lingerTime = 5 * time.Second
	// acceptPause follows a failure to accept, as when the process is out of descriptors.
	acceptPause = 100 * time.Millisecond
)

// Relay copies bytes and does not read them, so signatures and upgraded connections pass unchanged.
type Relay struct {
	server string
	dialer tls.Dialer
	log    *slog.Logger
	// complaint keeps the log to one line, though clients try again and again.
	complaint sync.Once
}

// New returns a Relay to the server at a host and port, which must have a certificate of the given authority.
func New(server, authorityPEM string, log *slog.Logger) (*Relay, error) {
	roots := x509.NewCertPool()
	if server == "" || !roots.AppendCertsFromPEM([]byte(authorityPEM)) {
		return nil, errors.New("the relay needs the server's address and its authority's certificate")
	}
	config := &tls.Config{RootCAs: roots, ServerName: link.ServerName, MinVersion: tls.VersionTLS13}
	return &Relay{server: server, log: log, dialer: tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: config}}, nil
}

// Serve relays the connections of a TCP listener until that is closed.
func (r *Relay) Serve(listener net.Listener) {
	for {
		client, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptPause)
		default:
			go r.carry(client.(*net.TCPConn))
		}
	}
}

// carry has nobody to report to: a client sees any failure as the end of its connection, and tries again.
func (r *Relay) carry(client *net.TCPConn) {
	defer func() { _ = client.Close() }()
	conn, err := r.dialer.Dial("tcp", r.server)
	if err != nil {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			r.complaint.Do(func() { r.log.Warn("the server is not trusted, and is sent nothing", "server", r.server, "error", err) })
		}
		return
	}
	server := conn.(*tls.Conn)
	defer func() { _ = server.Close() }()

	// Each direction ends by itself, as the server may refuse an upload that is still being sent.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(server, client)
		_ = server.CloseWrite()
	}()
	_, _ = io.Copy(client, server)
	_ = client.CloseWrite()
	select {
	case <-sent:
	case <-time.After(lingerTime):
	}
}
