package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/muster-hpc/muster/internal/lib/s3url"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/stockscripts"
)

// MaxBytes is PCS's limit on a script.
const MaxBytes = 2 << 20

const (
	attemptTimeout = time.Minute
	emptyBodyHash  = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

// Fetcher downloads scripts, from the node's own network.
type Fetcher struct {
	// Endpoint, Region and Key are for Muster's object store.
	Endpoint, Region string
	Key              aws.Credentials
	Settings         link.ScriptSettings
	// Pauses come between the tries of a download, so there is one try more than pauses.
	Pauses []time.Duration
	// Retrying is told of each failure that is followed by another try.
	Retrying func(error)
}

// passing is a failure that another try may not meet.
type passing struct{ error }

// Fetch returns a script's stored bytes, and a notice or "". Its error gives the defect and the fix.
func (f Fetcher) Fetch(ctx context.Context, s link.Script) (text []byte, notice string, err error) {
	for try := 0; ; try++ {
		text, notice, err = f.try(ctx, s)
		if _, mayPass := errors.AsType[passing](err); !mayPass {
			return text, notice, err
		}
		if try == len(f.Pauses) {
			return nil, "", fmt.Errorf("after %d tries, %w", try+1, err)
		}
		f.Retrying(err)
		if !pause(ctx, f.Pauses[try]) {
			return nil, "", err
		}
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (f Fetcher) try(ctx context.Context, s link.Script) (text []byte, notice string, err error) {
	object, inBucket := s3url.Parse(s.Location)
	object.VersionID = cmp.Or(s.VersionID, object.VersionID)
	if text = s.Content; text != nil {
		return text, "", check(text, "")
	}
	if inBucket {
		text, err = f.fromStore(ctx, object)
	}
	if stored, ok := errors.AsType[*storeError](err); !inBucket || ok && stored.Code == "NoSuchBucket" && strings.HasPrefix(s.Location, "https:") {
		if text, err = f.fromWeb(ctx, s.Location); err != nil && inBucket {
			err = fmt.Errorf("%w. Muster would serve it from a bucket named %s", err, object.Bucket)
		}
	}
	if err != nil {
		return nil, "", err
	}
	if inBucket && stockscripts.IsBucket(object.Bucket) && s.Checksum != "" {
		return text, "Its checksum has no effect: Muster runs its own version of AWS's script.", nil
	}
	return text, "", check(text, s.Checksum)
}

func check(text []byte, checksum string) error {
	// This comes first, as it explains a wrong checksum.
	if start := bytes.TrimPrefix(text, []byte("\ufeff")); strings.HasPrefix(http.DetectContentType(start), "text/html") || bytes.HasPrefix(start, []byte("<?xml")) {
		return errors.New("it is an HTML or XML page, not a script; give the address of the raw file, which must need no sign-in")
	}
	if sum := sha256.Sum256(text); checksum != "" && !strings.EqualFold(checksum, hex.EncodeToString(sum[:])) {
		return fmt.Errorf("its checksum is %x, not the expected %s; update the checksum, or put back the script that it is for", sum, checksum)
	}
	return nil
}

// storeError is the object store's own account of a failure.
type storeError struct{ Code, Message string }

func (e *storeError) Error() string { return e.Code + ": " + e.Message }

// fromStore waits for a server that is away, which says nothing about the script.
func (f Fetcher) fromStore(ctx context.Context, o s3url.Object) ([]byte, error) {
	address := f.Endpoint + "/" + httpbinding.EscapePath(o.Bucket+"/"+o.Key, false)
	if o.VersionID != "" {
		address += "?versionId=" + url.QueryEscape(o.VersionID)
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}, Timeout: attemptTimeout}
	for wait := 5 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return nil, err
		}
		request.Header.Set("X-Amz-Content-Sha256", emptyBodyHash)
		escapeOnce := func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }
		if err := v4.NewSigner(escapeOnce).SignHTTP(ctx, f.Key, request, emptyBodyHash, "s3", f.Region, time.Now()); err != nil {
			return nil, err
		}
		response, err := client.Do(request)
		if err == nil {
			defer func() { _ = response.Body.Close() }()
			return readObject(response)
		}
		if !pause(ctx, wait) {
			return nil, fmt.Errorf("cannot reach Muster's server: %w", err)
		}
	}
}

func readObject(response *http.Response) ([]byte, error) {
	if response.StatusCode == http.StatusOK {
		return readScript(response)
	}
	stored := &storeError{Code: response.Status}
	_ = xml.NewDecoder(io.LimitReader(response.Body, MaxBytes)).Decode(stored) // the status will do
	return nil, byStatus(response.StatusCode, stored)
}

func byStatus(status int, err error) error {
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		return passing{err}
	}
	return err
}

func readScript(response *http.Response) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(response.Body, MaxBytes+1))
	if err != nil {
		return nil, passing{fmt.Errorf("the download broke off (%w); check the server that has it", err)}
	}
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("it is larger than PCS's limit of %d MiB; have a small script download the rest", MaxBytes>>20)
	}
	return text, nil
}

func (f Fetcher) fromWeb(ctx context.Context, address string) ([]byte, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	roots.AppendCertsFromPEM(f.Settings.ExtraCAs)
	client := &http.Client{
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true, TLSClientConfig: &tls.Config{RootCAs: roots}},
		Timeout:   attemptTimeout, CheckRedirect: checkRedirect,
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, f.explain(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, byStatus(response.StatusCode, fmt.Errorf("the server answered %s; check the address, which must need no sign-in", response.Status))
	}
	return readScript(response)
}

var errRedirect = errors.New("it redirects too often, or away from HTTPS; give the final address")

func checkRedirect(next *http.Request, via []*http.Request) error {
	if next.URL.Scheme != "https" || len(via) >= 10 {
		return errRedirect
	}
	return nil
}

func (f Fetcher) explain(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the caller gives the address
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, unknownName := errors.AsType[*net.DNSError](err)
	switch {
	case errors.Is(err, errRedirect):
		return err
	case badCertificate:
		return fmt.Errorf("the server's certificate is not trusted (%w); if your own CA signed it, set boot.caFile in muster.yaml", err)
	case unknownName && f.Settings.Offline:
		return errors.New("nodes cannot reach it under --egress none; copy the script to a bucket with `aws s3 cp`, or start Muster with --egress nat")
	default:
		return passing{fmt.Errorf("the server cannot be reached (%w); check the address, or copy the script to a bucket with `aws s3 cp`", err)}
	}
}
