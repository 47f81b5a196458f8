package access

import (
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOneAuthorityOutlastsChangesOfName(t *testing.T) {
	dir := t.TempDir()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(must(SelfIssued(dir, []string{"old.example"}, quiet)).AuthorityPEM))
	leaf := must(must(SelfIssued(dir, []string{"new.example", "192.0.2.1"}, quiet)).Get(nil)).Leaf
	for name, valid := range map[string]bool{"new.example": true, "192.0.2.1": true, "old.example": false} {
		if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name}); (err == nil) != valid {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRenewedFilesAreTakenUpOnlyWhenWhole(t *testing.T) {
	certFile, keyFile := filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	write := func(name string, keyToo bool) {
		pair := must(issue(&x509.Certificate{DNSNames: []string{name}}, time.Hour, nil))
		must(0, os.WriteFile(certFile, certificatePEM(pair), 0o600))
		if keyToo {
			must(0, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))}), 0o600))
		}
	}
	write("first", true)
	c := must(FromFiles(certFile, keyFile, quiet))
	c.interval = -1
	for _, step := range []struct {
		name   string
		keyToo bool
		want   string
	}{{"half", false, "first"}, {"second", true, "second"}} {
		write(step.name, step.keyToo)
		if got := must(c.Get(nil)).Leaf.DNSNames[0]; got != step.want {
			t.Errorf("after writing %s, %s is served", step.name, got)
		}
	}
}
