package lifecycle

import (
	"cmp"
	"context"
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

	"github.com/muster-hpc/muster/internal/lib/download"
	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/lib/s3url"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

const (
	// maxScriptBytes is PCS's limit on a script.
	maxScriptBytes = 2 << 20
	maxRedirects   = 9
	maxTries       = 3
	tryTimeout     = time.Minute
	emptyBodyHash  = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

var (
	betweenTries = retry.Backoff{First: time.Second, Longest: 4 * time.Second, Factor: 4}
	reachServer  = retry.Backoff{First: 5 * time.Millisecond, Longest: time.Second}
)

// fetch returns a script's stored bytes, by way of the node's own network. Its error gives the cause and the fix.
func (r *Runner) fetch(ctx context.Context, a *Action) ([]byte, error) {
	if a.Content != nil {
		return a.Content, nil
	}
	for tries := 1; ; tries++ {
		saved, err := r.fetchOnce(ctx, a.Script)
		if !download.IsTransient(err) {
			return saved, err
		}
		if tries == maxTries {
			return nil, fmt.Errorf("after %d tries, %w", tries, err)
		}
		r.record(a.step(), link.Entry{Kind: link.EntryInfo, Text: "trying the download again, as " + err.Error()})
		if !betweenTries.Wait(ctx, tries) {
			return nil, err
		}
	}
}

// fetchOnce looks for an address of S3 in Muster's own object store first, and on the web only if the store has no such bucket.
func (r *Runner) fetchOnce(ctx context.Context, s link.Script) ([]byte, error) {
	object, inBucket := s3url.Parse(s.Location)
	if !inBucket {
		return r.fromWeb(ctx, s.Location)
	}
	object.VersionID = cmp.Or(s.VersionID, object.VersionID)
	saved, err := r.fromStore(ctx, object)
	refusal, refused := errors.AsType[*storeError](err)
	if !refused || refusal.Code != "NoSuchBucket" || !strings.HasPrefix(s.Location, "https:") {
		return saved, err
	}
	saved, err = r.fromWeb(ctx, s.Location)
	if err != nil {
		return nil, fmt.Errorf("%w. Muster would serve it from a bucket named %s", err, object.Bucket)
	}
	return saved, nil
}

func (r *Runner) fromWeb(ctx context.Context, address string) ([]byte, error) {
	settings := r.Boot.Node.Scripts
	client := download.Client{What: "script", ExtraCAs: settings.ExtraCAs, Timeout: tryTimeout, MaxRedirects: maxRedirects, Verbatim: true}
	body, err := client.Open(ctx, address)
	if _, unknownName := errors.AsType[*net.DNSError](err); unknownName && settings.Offline {
		return nil, errors.New("nodes cannot reach it under --egress none; " +
			"copy the script to a bucket with `aws s3 cp`, or start Muster with --egress nat")
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	return readScript(body)
}

// storeError is how the object store explains a failure.
type storeError struct{ Code, Message string }

func (e *storeError) Error() string { return e.Code + ": " + e.Message }

func (r *Runner) fromStore(ctx context.Context, object s3url.Object) ([]byte, error) {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}, Timeout: tryTimeout}
	for failures := 1; ; failures++ {
		request, err := r.signedGet(ctx, object)
		if err != nil {
			return nil, err
		}
		response, err := client.Do(request)
		if err == nil {
			saved, err := readObject(response)
			_ = response.Body.Close()
			return saved, err
		}
		// A server that is away says nothing about the script, so this does not count as a try.
		if !reachServer.Wait(ctx, failures) {
			return nil, fmt.Errorf("cannot reach Muster's server: %w", err)
		}
	}
}

// signedGet signs with the key of the instance's role, whose policy decides what the node may read.
func (r *Runner) signedGet(ctx context.Context, object s3url.Object) (*http.Request, error) {
	address := r.Boot.Endpoint + "/" + httpbinding.EscapePath(object.Bucket+"/"+object.Key, false)
	if object.VersionID != "" {
		address += "?versionId=" + url.QueryEscape(object.VersionID)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-Amz-Content-Sha256", emptyBodyHash)
	key := aws.Credentials{AccessKeyID: r.Boot.RoleKeyID, SecretAccessKey: r.Boot.RoleSecret}
	escapeOnce := func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }
	return request, v4.NewSigner(escapeOnce).SignHTTP(ctx, key, request, emptyBodyHash, "s3", r.Boot.Region, time.Now())
}

func readObject(response *http.Response) ([]byte, error) {
	if response.StatusCode == http.StatusOK {
		return readScript(response.Body)
	}
	refusal := &storeError{Code: response.Status}
	_ = xml.NewDecoder(io.LimitReader(response.Body, maxScriptBytes)).Decode(refusal) // Without a body, the status will do.
	return nil, download.ByStatus(response.StatusCode, refusal)
}

func readScript(body io.Reader) ([]byte, error) {
	saved, err := io.ReadAll(io.LimitReader(body, maxScriptBytes+1))
	if err != nil {
		return nil, download.Transient{Err: fmt.Errorf("the download broke off (%w); check the server that has it", err)}
	}
	if len(saved) > maxScriptBytes {
		return nil, fmt.Errorf("it is larger than PCS's limit of %d MiB; have a small script download the rest", maxScriptBytes>>20)
	}
	return saved, nil
}
