// Package source reads the template that a TemplateURL names: from Muster's
// object store, or else over HTTPS from another machine.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/s3url"
)

// Reader reads templates.
type Reader struct {
	Objects *s3.Store
	// Port is the one at which Muster's API listens.
	Port string
	// Offline says that nothing may be fetched from outside.
	Offline bool
	// ExtraCAs are trusted besides the host's. They are in PEM.
	ExtraCAs []byte
	// Instances is the range of the instances' addresses, which count as the host's.
	Instances netip.Prefix
}

// Read returns the template at a location. Its error gives the cause and the
// fix, and leaves it to the caller to name the location.
func (r Reader) Read(ctx context.Context, location string) ([]byte, error) {
	object, isObject, onlyHere := r.objectAt(location)
	if isObject {
		body, err := r.fromStore(ctx, object)
		if !errors.Is(err, errNoBucket) {
			return body, err
		}
		if onlyHere || r.Offline {
			return nil, fmt.Errorf("there is no bucket %q here; give its files with `muster deploy --bucket %s=DIR`, or upload them with `aws s3 cp`",
				object.Bucket, object.Bucket)
		}
	}
	switch {
	case !strings.HasPrefix(strings.ToLower(location), "https://"):
		return nil, errors.New("it must start with https:// or s3://")
	case r.Offline:
		return nil, errors.New("nothing is fetched under --egress none; copy the template to a bucket with `aws s3 cp`, or start Muster with --egress nat")
	}
	return r.fromWeb(ctx, location)
}

// objectAt also says whether no other machine could have the object.
func (r Reader) objectAt(location string) (object s3url.Object, found, onlyHere bool) {
	if object, found = s3url.Parse(location); found {
		return object, true, strings.HasPrefix(location, "s3://")
	}
	address, err := url.Parse(location)
	if err != nil {
		return object, false, false
	}
	// A client writes the endpoint as it knows it, perhaps through a tunnel.
	host := strings.ToLower(address.Hostname())
	bucket, isSubdomain := strings.CutSuffix(host, ".localhost")
	if !isSubdomain {
		bucket = ""
	}
	plainlyHere := address.Scheme == "http" && (isSubdomain || host == "localhost" || net.ParseIP(host).IsLoopback())
	if !plainlyHere && address.Port() != r.Port {
		return object, false, false
	}
	object, found = s3url.In(bucket, address)
	return object, found, address.Scheme == "http"
}

var errNoBucket = errors.New("no such bucket")

func (r Reader) fromStore(ctx context.Context, object s3url.Object) ([]byte, error) {
	_, content, err := r.Objects.Get(ctx, s3.Ref(object))
	if f, ok := errors.AsType[*fault.Error](err); ok && f.Resource.Type == s3.TypeBucket {
		return nil, errNoBucket
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = content.Close() }()
	return readBounded(content)
}

func readBounded(from io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(from, template.MaxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("it could not be read to its end (%w); try again", err)
	}
	if len(body) > template.MaxFileBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d bytes; split it into nested stacks", template.MaxBytes)
	}
	return body, nil
}
