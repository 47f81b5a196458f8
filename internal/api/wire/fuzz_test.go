package wire

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

// FuzzSignedRequest reads arbitrary signature headers, and an arbitrary body as aws-chunked.
func FuzzSignedRequest(f *testing.F) {
	const authorization = algorithm + " Credential=KEY/20130524/us-east-1/s3/aws4_request, SignedHeaders=host;x-amz-date;x-amz-decoded-content-length, Signature=00"
	f.Add(authorization, "20130524T000000Z", unsignedChunksTrailer, "a=1&b=%20", []byte("2\r\nhi\r\n0\r\nx-amz-checksum-crc32:AAAA\r\n\r\n"))
	f.Add(authorization, "20130524T000000Z", signedChunksWithTrailer, "X-Amz-Signature=1", []byte("1;chunk-signature=00\r\na\r\n0;chunk-signature=00\r\nx-amz-trailer-signature:00\r\n"))
	f.Add(authorization, "20130524T000000Z", hashHex(nil), "", []byte{})
	f.Fuzz(func(t *testing.T, authorization, date, payloadHash, query string, body []byte) {
		r := &http.Request{Method: http.MethodPut, Host: "localhost", URL: &url.URL{Path: "/a", RawQuery: query}, ContentLength: int64(len(body)), Header: http.Header{
			"Authorization": {authorization}, "X-Amz-Date": {date}, "X-Amz-Content-Sha256": {payloadHash}, "X-Amz-Decoded-Content-Length": {"2"},
		}}
		sig, refusal := parseSignature(r)
		if refusal == nil {
			checkForgeryFails(t, sig, r, body)
		}
		checkChunks(t, sig, body)
	})
}

func checkForgeryFails(t *testing.T, sig signature, r *http.Request, body []byte) {
	if !regionForm().MatchString(sig.region) || sig.checkTime(sig.time.Add(time.Hour)) == nil {
		t.Fatalf("took the region %q, or an old signature", sig.region)
	}
	if _, refusal := sig.openPayload(r, bytes.NewReader(body), testSecret); refusal == nil || sig.verify(r, body, testSecret) == nil {
		t.Fatal("a signature that was made without the key was verified")
	}
}

func checkChunks(t *testing.T, sig signature, body []byte) {
	read := func(from io.Reader, chain *signatureChain) ([]byte, error) {
		return io.ReadAll(&chunkReader{from: bufio.NewReader(from), chain: chain, trailer: http.Header{}})
	}
	whole, err := read(bytes.NewReader(body), nil)
	if _, refused := errors.AsType[*Refusal](err); err != nil && !refused {
		t.Fatalf("%v is not a refusal", err)
	}
	if slow, slowErr := read(iotest.OneByteReader(bytes.NewReader(body)), nil); !bytes.Equal(whole, slow) || (err == nil) != (slowErr == nil) {
		t.Fatalf("read at once it is %q (%v), and byte by byte %q (%v)", whole, err, slow, slowErr)
	}
	if _, err := read(bytes.NewReader(body), &signatureChain{signature: sig, key: []byte(testSecret), content: sha256.New()}); err == nil {
		t.Fatal("chunks that were signed without the key were verified")
	}
	framed := fmt.Sprintf("%x\r\n%s.\r\n0\r\n\r\n", len(body)+1, body)
	if got, err := read(strings.NewReader(framed), nil); err != nil || string(got) != string(body)+"." {
		t.Fatalf("%q was read as %q (%v)", framed, got, err)
	}
}
