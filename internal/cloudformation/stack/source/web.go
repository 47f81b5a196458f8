package source

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
	"time"
)

const (
	timeout      = 20 * time.Second
	maxRedirects = 5
)

var (
	errRedirect   = errors.New("it redirects too often, or away from HTTPS; give the final address")
	errOwnAddress = errors.New("it is at a loopback or link-local address, or at one of this host's, from which nothing is fetched; copy the template to a bucket with `aws s3 cp`")
)

func (r Reader) fromWeb(ctx context.Context, location string) ([]byte, error) {
	own, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	// The address is judged as it is dialled, so that neither DNS nor a redirect can change it afterwards.
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !r.isElsewhere(to.Addr(), own) {
			return errOwnAddress
		}
		return nil
	}}
	return download(ctx, location, dialer, r.ExtraCAs)
}

// awsMetadataV6 is the one metadata address that is not link-local.
const awsMetadataV6 = "fd00:ec2::254"

func (r Reader) isElsewhere(address netip.Addr, own []net.Addr) bool {
	address = address.Unmap().WithZone("")
	for _, a := range own {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr().Unmap() == address {
			return false
		}
	}
	return address.IsGlobalUnicast() && !r.Instances.Contains(address) && address.String() != awsMetadataV6
}

func download(ctx context.Context, location string, dialer *net.Dialer, extraCAs []byte) ([]byte, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	roots.AppendCertsFromPEM(extraCAs)
	client := &http.Client{
		Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}},
		Timeout:   timeout,
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Scheme != "https" || len(via) > maxRedirects {
				return errRedirect
			}
			return nil
		},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, errors.New("it is not a URL")
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, explain(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %s; check the address, which must need no sign-in", response.Status)
	}
	return readBounded(response.Body)
}

func explain(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the caller gives the address
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, errOwnAddress):
		return errOwnAddress
	case errors.Is(err, errRedirect):
		return err
	case badCertificate:
		return fmt.Errorf("the server's certificate is not trusted (%w); if your own CA signed it, set boot.caFile in muster.yaml", err)
	default:
		return fmt.Errorf("the server cannot be reached (%w); check the address, or copy the template to a bucket with `aws s3 cp`", err)
	}
}
