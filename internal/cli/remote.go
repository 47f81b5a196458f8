package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/protocol/apiclient"
)

// endpointVariable names a server to use in place of the state folder's. The
// AWS variables alone never do, as they may be for the real AWS.
const endpointVariable = "MUSTER_ENDPOINT"

func connectRemote(ctx context.Context, endpoint string) (connection, error) {
	address, err := url.Parse(endpoint)
	if err != nil || address.Host == "" || strings.Trim(address.Path, "/") != "" || address.Scheme != "http" && address.Scheme != "https" {
		return connection{}, fmt.Errorf("%s: must be a URL such as https://hpc.example.org:7276, not %q", endpointVariable, endpoint)
	}
	if host := address.Hostname(); address.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return connection{}, fmt.Errorf("%s: %s is another machine, so the URL must start with https://", endpointVariable, host)
	}
	c := newConnection(address.Scheme+"://"+address.Host, os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"))
	c.remote = true
	if c.AccessKeyID == "" || c.SecretAccessKey == "" {
		return c, fmt.Errorf("%s needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY too; `muster keys add` on the server prints all three", endpointVariable)
	}
	if bundle := os.Getenv("AWS_CA_BUNDLE"); bundle != "" {
		certificates, err := os.ReadFile(bundle)
		if err != nil {
			return c, fmt.Errorf("AWS_CA_BUNDLE: %w", err)
		}
		c.Roots = x509.NewCertPool()
		if !c.Roots.AppendCertsFromPEM(certificates) {
			return c, fmt.Errorf("AWS_CA_BUNDLE: %s holds no PEM certificate; `muster keys authority` on the server prints one", bundle)
		}
	}
	err = c.greet(ctx)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return c, fmt.Errorf("%w; AWS_CA_BUNDLE must name a file with the output of `muster keys authority`, and the URL one of tls.names", err)
	} else if _, answered := errors.AsType[*apiclient.ReplyError](err); err != nil && !answered {
		return c, fmt.Errorf("the server of %s does not answer: %w", endpointVariable, err)
	}
	return c, err
}

// refuseRemote keeps a command that acts on this machine from seeming to act on another.
func refuseRemote(command string) error {
	if os.Getenv(endpointVariable) == "" {
		return nil
	}
	return fmt.Errorf("`muster %s` acts on this machine, but %s names a server; unset it, or run this there", command, endpointVariable)
}
