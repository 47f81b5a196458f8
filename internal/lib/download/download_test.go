package download

import (
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// serve starts an HTTPS server on loopback, and returns a client that trusts it.
func serve(t *testing.T, handler http.HandlerFunc) (*httptest.Server, Client) {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	trusted := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return server, Client{What: "script", ExtraCAs: trusted, Timeout: time.Minute, MaxRedirects: 2}
}

func get(t *testing.T, c Client, address string) (string, error) {
	body, err := c.Open(t.Context(), address)
	if err != nil {
		return err.Error(), err
	}
	defer func() { _ = body.Close() }()
	content, err := io.ReadAll(body)
	return string(content), err
}

func TestRedirectsAndStatuses(t *testing.T) {
	server, client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch n, _ := strconv.Atoi(r.URL.RawQuery); {
		case r.URL.Path == "/status":
			w.WriteHeader(n)
		case r.URL.Path == "/plain":
			http.Redirect(w, r, "http://"+r.Host, http.StatusFound)
		case n > 0:
			http.Redirect(w, r, "/hops?"+strconv.Itoa(n-1), http.StatusFound)
		default:
			_, _ = io.WriteString(w, "the file")
		}
	})
	for _, c := range []struct {
		path, want string
		transient  bool
	}{
		{"/hops?2", "the file", false},
		{"/hops?3", "redirects too often", false},
		{"/plain", "away from HTTPS", false},
		{"/status?404", "answered 404 Not Found; check the address", false},
		{"/status?429", "answered 429", true},
		{"/status?503", "answered 503", true},
		{"/%zz", "not a URL", false},
	} {
		if got, err := get(t, client, server.URL+c.path); !strings.Contains(got, c.want) || IsTransient(err) != c.transient {
			t.Errorf("%s: got %q (transient: %v), want %q", c.path, got, IsTransient(err), c.want)
		}
	}
}

func TestNoRequestIsSentUnsafely(t *testing.T) {
	var requests atomic.Int32
	server, client := serve(t, func(http.ResponseWriter, *http.Request) { requests.Add(1) })
	guarded, untrusting := client, client
	guarded.Guard = func(to netip.Addr) error { return errors.New("not " + to.String()) }
	untrusting.ExtraCAs = nil

	if got, err := get(t, guarded, server.URL); got != "not 127.0.0.1" || IsTransient(err) {
		t.Errorf("the guard gave %q", got)
	}
	if got, err := get(t, untrusting, server.URL); !strings.Contains(got, "boot.caFile") || IsTransient(err) {
		t.Errorf("an unknown CA gave %q", got)
	}
	if got, _ := get(t, client, "http://"+server.Listener.Addr().String()); !strings.Contains(got, "must start with https://") {
		t.Errorf("plain HTTP gave %q", got)
	}
	if requests.Load() > 0 {
		t.Errorf("the server had %d requests", requests.Load())
	}
}

func TestAServerThatHangsUpIsWorthAnotherTry(t *testing.T) {
	server, client := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	got, err := get(t, client, server.URL)
	if !IsTransient(err) || !strings.Contains(got, "copy the script to a bucket") || strings.Contains(got, server.URL) {
		t.Errorf("got %q (transient: %v)", got, IsTransient(err))
	}
}

func TestVerbatimKeepsTheStoredBytes(t *testing.T) {
	var stored bytes.Buffer
	zipper := gzip.NewWriter(&stored)
	_, _ = io.WriteString(zipper, "the file")
	_ = zipper.Close()
	server, client := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(stored.Bytes())
	})
	for verbatim, want := range map[bool]string{false: "the file", true: stored.String()} {
		client.Verbatim = verbatim
		if got, _ := get(t, client, server.URL); got != want {
			t.Errorf("verbatim %v: got %q, want %q", verbatim, got, want)
		}
	}
}
