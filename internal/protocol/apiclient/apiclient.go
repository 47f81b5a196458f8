// Package apiclient calls the JSON services of a Muster server, for the agent, the command line and the console.
package apiclient

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Access is where a Muster server is and how to sign for it.
type Access struct {
	Endpoint        string `json:"endpoint"`
	Region          string `json:"region"`
	AccessKeyID     string `json:"accessKeyId"`
	SecretAccessKey string `json:"secretAccessKey"`
}

// Client calls one JSON service of a Muster server. An SDK would make the agent far larger.
type Client struct {
	Access
	SigningName string
	Target      string
	// Roots are the authorities to trust at an https endpoint, or nil for the system's.
	Roots *x509.CertPool
}

// ReplyError is an error that the server answered with.
type ReplyError struct {
	Status  int    `json:"-"`
	Type    string `json:"__type"`
	Message string `json:"message"`
}

func (e *ReplyError) Error() string { return e.Message }

// IsType reports whether err is a ReplyError of the given type.
func IsType(err error, errorType string) bool {
	reply, ok := errors.AsType[*ReplyError](err)
	return ok && reply.Type == errorType
}

// dial goes straight to the server, which is never behind the environment's proxy.
func (c Client) dial(ctx context.Context, endpoint *url.URL) (net.Conn, error) {
	if endpoint.Scheme != "https" {
		return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(endpoint.Hostname(), cmp.Or(endpoint.Port(), "80")))
	}
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: c.Roots}}
	return dialer.DialContext(ctx, "tcp", net.JoinHostPort(endpoint.Hostname(), cmp.Or(endpoint.Port(), "443")))
}

// Call runs an operation and decodes its reply into out, unless out is nil.
func (c Client) Call(ctx context.Context, operation string, in, out any) error {
	request, err := c.request(ctx, operation, in)
	if err != nil {
		return err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx, request.URL) }
	direct := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: dial, DialTLSContext: dial}, Timeout: time.Minute}
	response, err := direct.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return replyError(response)
	}
	if out == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(out)
}

// Upgrade runs an operation that turns the connection into a two-way stream of
// the named protocol. The context bounds the handshake alone.
func (c Client) Upgrade(ctx context.Context, operation string, in any, protocol string) (net.Conn, error) {
	request, err := c.request(ctx, operation, in)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", protocol)
	conn, err := c.dial(ctx, request.URL)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	reader := bufio.NewReader(conn)
	if err := handshake(conn, reader, request); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return link.BufferedConn{Conn: conn, Reader: reader}, nil
}

func handshake(conn net.Conn, reader *bufio.Reader, request *http.Request) error {
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(reader, request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusSwitchingProtocols {
		return replyError(response)
	}
	return nil
}

func (c Client) request(ctx context.Context, operation string, in any) (*http.Request, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Endpoint+"/", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.0")
	request.Header.Set("X-Amz-Target", c.Target+"."+operation)
	sum := sha256.Sum256(body)
	key := aws.Credentials{AccessKeyID: c.AccessKeyID, SecretAccessKey: c.SecretAccessKey}
	return request, v4.NewSigner().SignHTTP(ctx, key, request, hex.EncodeToString(sum[:]), c.SigningName, c.Region, time.Now())
}

const maxErrorBytes = 1 << 20

func replyError(response *http.Response) error {
	reply := &ReplyError{Status: response.StatusCode}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(reply); err != nil {
		return fmt.Errorf("the server answered %s", response.Status)
	}
	return reply
}
