package source

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/store"
)

func outcome(body []byte, err error) string {
	if err != nil {
		return err.Error()
	}
	return string(body)
}

func TestTheObjectStoreIsReadUnderEveryFormOfAddress(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	check(err)
	defer func() { check(db.Close()) }()
	held, err := s3.Open(s3.Options{DB: db, Dir: t.TempDir()})
	check(err)
	check(held.CreateBucket(t.Context(), "mine", "us-east-1"))
	for key, body := range map[string]string{"a b/t.yaml": "the template", "huge": strings.Repeat("x", template.MaxFileBytes+1)} {
		_, err = held.Put(t.Context(), "mine", key, s3.Bytes([]byte(body)), s3.PutOptions{})
		check(err)
	}
	reader := Reader{Objects: held, Port: "7275", Offline: true}
	for location, want := range map[string]string{
		"s3://mine/a b/t.yaml":                                   "the template",
		"https://mine.s3.amazonaws.com/a+b/t.yaml":               "the template",
		"https://s3.eu-west-1.amazonaws.com/mine/a%20b/t.yaml":   "the template",
		"http://127.0.0.1:9/mine/a%20b/t.yaml":                   "the template",
		"http://mine.localhost:7275/a%20b/t.yaml":                "the template",
		"http://muster.example:7275/mine/a%20b/t.yaml":           "the template",
		"s3://mine/huge":                                         "larger than the limit",
		"s3://mine/gone":                                         "gone",
		"https://theirs.s3.us-east-1.amazonaws.com/cluster.yaml": "--bucket theirs=DIR",
		"https://templates.example/t.yaml":                       "--egress none",
		"http://templates.example/t.yaml":                        "must start with https://",
	} {
		if got := outcome(reader.Read(t.Context(), location)); !strings.Contains(got, want) {
			t.Errorf("%s: got %.200q, want %q", location, got, want)
		}
	}
}

func TestTheWeb(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1); r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/t.yaml", http.StatusFound)
		case "/plain":
			http.Redirect(w, r, "http://"+r.Host+"/t.yaml", http.StatusFound)
		case "/t.yaml":
			_, _ = fmt.Fprint(w, "the template")
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	trusted := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})

	got := outcome(Reader{ExtraCAs: trusted}.Read(t.Context(), server.URL+"/t.yaml"))
	if got != errOwnAddress.Error() || requests.Load() > 0 {
		t.Errorf("a server on loopback had %d requests, and gave %q", requests.Load(), got)
	}
	if got := outcome(Reader{}.download(t.Context(), server.URL+"/t.yaml", nil)); !strings.Contains(got, "boot.caFile") {
		t.Errorf("an unknown CA gave %q", got)
	}
	for path, want := range map[string]string{"/moved": "the template", "/plain": "away from HTTPS", "/gone": "404"} {
		if got := outcome(Reader{ExtraCAs: trusted}.download(t.Context(), server.URL+path, nil)); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

// This judges addresses, and dials none.
func TestWhichAddressesAreElsewhere(t *testing.T) {
	reader := Reader{Instances: netip.MustParsePrefix("10.210.0.0/16")}
	own := []net.Addr{&net.IPNet{IP: net.ParseIP("192.0.2.7"), Mask: net.CIDRMask(24, 32)}}
	for address, want := range map[string]bool{
		"192.0.2.8": true, "10.1.2.3": true, "2001:db8::1": true,
		"192.0.2.7": false, "::ffff:192.0.2.7": false, "10.210.3.4": false, "127.0.0.2": false, "::1": false, "0.0.0.0": false, "169.254.1.1": false, "fe80::1%eth0": false,
	} {
		if got := reader.isElsewhere(netip.MustParseAddr(address), own); got != want {
			t.Errorf("%s: got %v", address, got)
		}
	}
}
