// Package download fetches a user's file over HTTPS. Its errors give the cause and the fix, and leave it to the
// caller to name the address.
package download

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
	"time"
)

// Client says how to download. It uses no proxy and keeps no connection.
type Client struct {
	// What names the file in errors, such as "script".
	What string
	// ExtraCAs are trusted besides the system's. They are in PEM.
	ExtraCAs []byte
	// Timeout covers a whole download, the reading of the body included.
	Timeout      time.Duration
	MaxRedirects int
	// Verbatim leaves a file that is served with "Content-Encoding: gzip" compressed, as a checksum of it expects.
	Verbatim bool
	// Guard, if set, may refuse an address, and Open then returns its error unchanged.
	// It is asked as each connection is dialled, so that neither DNS nor a redirect can get round it.
	Guard func(netip.Addr) error
}

// Transient is a failure that another try may not meet.
type Transient struct{ Err error }

func (t Transient) Error() string { return t.Err.Error() }
func (t Transient) Unwrap() error { return t.Err }

// IsTransient reports whether a download is worth trying again.
func IsTransient(err error) bool {
	_, ok := errors.AsType[Transient](err)
	return ok
}

// ByStatus returns err, marked as Transient if the HTTP status says that the server may do better later.
func ByStatus(status int, err error) error {
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		return Transient{err}
	}
	return err
}

var errRedirect = errors.New("it redirects too often, or away from HTTPS; give the final address")

// refusal carries the guard's error through those that the dialler and the HTTP client wrap around it.
type refusal struct{ error }

// Open returns the content of the file at an https:// address. The caller limits how much of it is read, and closes it.
func (c Client) Open(ctx context.Context, address string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("it is not a URL")
	}
	if request.URL.Scheme != "https" {
		return nil, errors.New("it must start with https://")
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	roots.AppendCertsFromPEM(c.ExtraCAs)
	client := &http.Client{
		Transport: &http.Transport{
			DialContext:        (&net.Dialer{Control: c.checkAddress}).DialContext,
			TLSClientConfig:    &tls.Config{RootCAs: roots},
			DisableKeepAlives:  true,
			DisableCompression: c.Verbatim,
		},
		Timeout:       c.Timeout,
		CheckRedirect: c.checkRedirect,
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, c.explain(err)
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		err = fmt.Errorf("the server answered %s; check the address, which must need no sign-in", response.Status)
		return nil, ByStatus(response.StatusCode, err)
	}
	return response.Body, nil
}

func (c Client) checkAddress(_, address string, _ syscall.RawConn) error {
	if c.Guard == nil {
		return nil
	}
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	if err := c.Guard(to.Addr()); err != nil {
		return refusal{err}
	}
	return nil
}

func (c Client) checkRedirect(next *http.Request, via []*http.Request) error {
	if next.URL.Scheme != "https" || len(via) > c.MaxRedirects {
		return errRedirect
	}
	return nil
}

func (c Client) explain(err error) error {
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		err = withAddress.Err
	}
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.error
	}
	if errors.Is(err, errRedirect) {
		return err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the server's certificate is not trusted (%w); if your own CA signed it, set boot.caFile in muster.yaml", err)
	}
	return Transient{
		fmt.Errorf("the server cannot be reached (%w); check the address, or copy the %s to a bucket with `aws s3 cp`", err, c.What),
	}
}
