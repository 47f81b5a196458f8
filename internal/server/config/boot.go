package config

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/lib/text"
)

// Boot is how nodes run users' scripts, and what is kept of that.
type Boot struct {
	// ScriptTimeout is a duration, such as 15m.
	ScriptTimeout string `yaml:"scriptTimeout"`
	CAFile        string `yaml:"caFile"`
	EvidenceDays  int    `yaml:"evidenceDays"`
	EvidenceMiB   int    `yaml:"evidenceMiB"`
}

// Timeout returns ScriptTimeout.
func (b Boot) Timeout() (time.Duration, error) {
	limit, err := time.ParseDuration(b.ScriptTimeout)
	if err != nil || limit < time.Second || limit > 30*time.Minute {
		return 0, fmt.Errorf("must be a time from 1s to 30m, with its unit, not %q", b.ScriptTimeout)
	}
	return limit, nil
}

const maxCABytes = 512 << 10

// ExtraCAs returns the certificates of CAFile. Nothing else in it, such as a key, is returned.
func (b Boot) ExtraCAs() (certificates []byte, err error) {
	if b.CAFile == "" {
		return nil, nil
	}
	if !filepath.IsAbs(b.CAFile) {
		return nil, fmt.Errorf("must be an absolute path, not %q", b.CAFile)
	}
	file, err := os.Open(b.CAFile)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxCABytes+1))
	if err != nil {
		return nil, err
	} else if len(content) > maxCABytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB; keep only your own CAs in it", b.CAFile, maxCABytes>>10)
	}
	for block, rest := pem.Decode(text.Decode(content)); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if certificates == nil {
		return nil, errors.New(b.CAFile + " has no certificate in PEM; convert one with `openssl x509 -inform der`")
	}
	return certificates, nil
}
