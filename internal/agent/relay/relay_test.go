package relay_test

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster-hpc/muster/internal/agent/relay"
	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func TestOnlyTheServersOwnAuthorityIsTrusted(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	issue := func(dir, name string) *access.Certificate {
		certificate, err := access.SelfIssued(dir, []string{name}, log)
		if err != nil {
			t.Fatal(err)
		}
		return certificate
	}
	own := t.TempDir()
	pinned := issue(own, link.ServerName).AuthorityPEM
	upload := strings.Repeat("0123456789", 1<<18)

	for name, test := range map[string]struct {
		certificate *access.Certificate
		trusted     bool
	}{
		"a later server":         {issue(own, link.ServerName), true},
		"another installation":   {issue(t.TempDir(), link.ServerName), false},
		"the port for operators": {issue(own, "localhost"), false},
	} {
		var reached atomic.Bool
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			reached.Store(true)
			body, _ := io.ReadAll(r.Body) // the client compares what comes back
			_, _ = w.Write(body)
		}))
		server.TLS, server.Config.ErrorLog = &tls.Config{GetCertificate: test.certificate.Get}, slog.NewLogLogger(log.Handler(), 0)
		server.StartTLS()
		defer server.Close()
		toServer, err := relay.New(server.Listener.Addr().String(), pinned, log)
		if err != nil {
			t.Fatal(err)
		}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		go toServer.Serve(listener)

		var echo []byte
		reply, err := http.Post("http://"+listener.Addr().String(), "text/plain", strings.NewReader(upload))
		if err == nil {
			echo, err = io.ReadAll(reply.Body)
			_ = reply.Body.Close()
		}
		if reached.Load() != test.trusted || (string(echo) == upload) != test.trusted {
			t.Errorf("%s: reached is %v, with %d bytes back and %v", name, reached.Load(), len(echo), err)
		}
	}
}
