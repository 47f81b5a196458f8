package access

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"
)

const (
	authorityLifetime = 20 * 365 * 24 * time.Hour
	leafLifetime      = 90 * 24 * time.Hour
	// clockSlack lets a client whose clock is behind accept a new certificate.
	clockSlack = time.Hour
)

// Certificate is a server's, and is renewed while the server runs.
type Certificate struct {
	// AuthorityPEM is what clients must trust, or is empty if the certificate is the operator's.
	AuthorityPEM string

	load     func() (tls.Certificate, error)
	interval time.Duration
	log      *slog.Logger

	mu       sync.Mutex
	current  tls.Certificate
	loadedAt time.Time
}

// FromFiles serves the operator's certificate, and takes up a renewed one within seconds.
func FromFiles(certFile, keyFile string, log *slog.Logger) (*Certificate, error) {
	c := &Certificate{interval: 5 * time.Second, log: log, load: func() (tls.Certificate, error) { return tls.LoadX509KeyPair(certFile, keyFile) }}
	return c, c.renew()
}

// SelfIssued serves certificates for names from an authority that it keeps in dir.
func SelfIssued(dir string, names []string, log *slog.Logger) (*Certificate, error) {
	authority, err := ensureAuthority(filepath.Join(dir, "authority.pem"))
	if err != nil {
		return nil, err
	}
	c := &Certificate{AuthorityPEM: string(certificatePEM(authority)), interval: leafLifetime / 3, log: log}
	c.load = func() (tls.Certificate, error) {
		leaf := &x509.Certificate{
			Subject: pkix.Name{CommonName: "Muster"}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}
		for _, name := range names {
			if address := net.ParseIP(name); address != nil {
				leaf.IPAddresses = append(leaf.IPAddresses, address)
			} else {
				leaf.DNSNames = append(leaf.DNSNames, name)
			}
		}
		return issue(leaf, leafLifetime, &authority)
	}
	return c, c.renew()
}

func (c *Certificate) renew() error {
	c.loadedAt = time.Now()
	loaded, err := c.load()
	if err == nil {
		c.current = loaded
	}
	return err
}

// Get is a tls.Config's GetCertificate.
func (c *Certificate) Get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.loadedAt) > c.interval {
		if err := c.renew(); err != nil { // one of the two files may be newer than the other just now
			c.log.Warn("cannot renew the TLS certificate; the last one is still served", "error", err)
		}
	}
	return new(c.current), nil
}

// ensureAuthority keeps the certificate and its key in one file, so that neither is ever without the other.
func ensureAuthority(path string) (tls.Certificate, error) {
	authority, err := tls.LoadX509KeyPair(path, path)
	if err == nil {
		return authority, nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return authority, fmt.Errorf("%s is damaged (%w); delete it for a new authority, which clients must then be given", path, err)
	}
	authority, err = issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Muster authority"}, KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}, authorityLifetime, nil)
	if err != nil {
		return authority, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(authority.PrivateKey)
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return authority, err
	}
	return authority, renameio.WriteFile(path, append(certificatePEM(authority), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600)
}

func certificatePEM(c tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate[0]})
}

// issue has the new certificate sign itself if authority is nil.
func issue(template *x509.Certificate, lifetime time.Duration, authority *tls.Certificate) (issued tls.Certificate, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return issued, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSlack), time.Now().Add(lifetime)
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return issued, err
	}
	issued = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	issued.Leaf, err = x509.ParseCertificate(der)
	return issued, err
}
