package source

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/muster-hpc/muster/internal/lib/download"
)

const (
	timeout      = 20 * time.Second
	maxRedirects = 5
)

var errOwnAddress = errors.New("it is at a loopback or link-local address, or at one of this host's, from which nothing is fetched; " +
	"copy the template to a bucket with `aws s3 cp`")

// fromWeb downloads a template from any machine but this one and its instances.
func (r Reader) fromWeb(ctx context.Context, location string) ([]byte, error) {
	own, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	return r.download(ctx, location, func(address netip.Addr) error {
		if !r.isElsewhere(address, own) {
			return errOwnAddress
		}
		return nil
	})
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

func (r Reader) download(ctx context.Context, location string, guard func(netip.Addr) error) ([]byte, error) {
	client := download.Client{What: "template", ExtraCAs: r.ExtraCAs, Timeout: timeout, MaxRedirects: maxRedirects, Guard: guard}
	body, err := client.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	return readBounded(body)
}
