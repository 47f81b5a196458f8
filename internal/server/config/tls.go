package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"strconv"
)

// TLS serves the API to other machines, on a port of its own.
type TLS struct {
	Listen string `yaml:"listen"`
	// Names are the host names and addresses that clients use, the usual one
	// first. Without CertFile, Muster issues a certificate for them.
	Names    []string `yaml:"names"`
	CertFile string   `yaml:"certFile"`
	KeyFile  string   `yaml:"keyFile"`
}

func (t TLS) check() (path string, err error) {
	if t.Listen == "" {
		if len(t.Names) > 0 || t.CertFile != "" || t.KeyFile != "" {
			return "tls", errors.New("has no effect without listen; add one such as listen: 0.0.0.0:7276")
		}
		return "", nil
	}
	_, port, err := net.SplitHostPort(t.Listen)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "tls.listen", fmt.Errorf("must be an address and a port such as 0.0.0.0:7276, not %q", t.Listen)
	}
	if len(t.Names) == 0 {
		return "tls", errors.New("needs names: the host names or addresses by which clients reach this machine")
	}
	hostName := regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]{0,251}[a-zA-Z0-9])?$`)
	for i, name := range t.Names {
		if net.ParseIP(name) == nil && !hostName.MatchString(name) {
			return fmt.Sprintf("tls.names[%d]", i), fmt.Errorf("must be a host name or an address, with no port, not %q", name)
		}
	}
	switch {
	case t.CertFile == "" && t.KeyFile == "":
		return "", nil
	case !filepath.IsAbs(t.CertFile) || !filepath.IsAbs(t.KeyFile):
		return "tls", errors.New("needs both certFile and keyFile, as absolute paths, or neither")
	}
	pair, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
	if err != nil {
		return "tls.certFile", fmt.Errorf("must be a PEM certificate chain whose key is in keyFile: %w", err)
	}
	for i, name := range t.Names {
		if err := pair.Leaf.VerifyHostname(name); err != nil {
			return fmt.Sprintf("tls.names[%d]", i), fmt.Errorf("%w; remove the name, or use another certificate", err)
		}
	}
	return "", nil
}
