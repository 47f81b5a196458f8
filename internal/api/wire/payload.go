package wire

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// StallTimeout is how long a streamed body may make no progress.
const StallTimeout = time.Minute

// What X-Amz-Content-Sha256 may be besides a hash.
const (
	unsignedPayload         = "UNSIGNED-PAYLOAD"
	unsignedChunksTrailer   = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
	signedChunks            = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
	signedChunksWithTrailer = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER"
)

// Payload is a body that is verified as it is read, so nothing read from it may
// be kept until it has returned io.EOF. Any other error is a *Refusal.
type Payload struct {
	io.Reader
	// Size is what the request announces, without any framing, or -1.
	Size int64
	// Trailer has the headers that follow the body, once that has been read.
	Trailer http.Header
}

// openPayload verifies a request's signature as S3 does: from its headers alone.
func (s signature) openPayload(r *http.Request, body io.Reader, secret string) (*Payload, *Refusal) {
	claimed := r.Header.Get("X-Amz-Content-Sha256")
	if claimed == "" && r.ContentLength == 0 {
		claimed = hashHex(nil)
	}
	p := &Payload{Reader: body, Size: r.ContentLength, Trailer: http.Header{}}
	key := s.signingKey(secret)
	switch claimed {
	case unsignedPayload:
	case unsignedChunksTrailer, signedChunks, signedChunksWithTrailer:
		size, err := strconv.ParseUint(r.Header.Get("X-Amz-Decoded-Content-Length"), 10, 63)
		if err != nil {
			return nil, &Refusal{Unreadable, "a body in chunks needs its size in X-Amz-Decoded-Content-Length"}
		}
		chunks := &chunkReader{from: bufio.NewReader(body), trailer: p.Trailer}
		if claimed != unsignedChunksTrailer {
			chunks.chain = &signatureChain{signature: s, key: key, content: sha256.New(), signsTrailer: claimed == signedChunksWithTrailer}
		}
		p.Reader, p.Size = chunks, int64(size)
	default:
		if raw, err := hex.DecodeString(claimed); err != nil || len(raw) != sha256.Size {
			return nil, &Refusal{MalformedSignature, fmt.Sprintf("X-Amz-Content-Sha256 must be the body's SHA-256 or %s, not %.80q", unsignedPayload, claimed)}
		}
		p.Reader = &hashedReader{body, sha256.New(), strings.ToLower(claimed)}
	}
	if refusal := s.checkAllSigned(r); refusal != nil {
		return nil, refusal
	}
	if refusal := s.check(key, canonicalRequest(r, r.URL.EscapedPath(), s.signedHeaders, claimed)); refusal != nil {
		return nil, refusal
	}
	return p, nil
}

// checkAllSigned matters because S3's parameters are headers.
func (s signature) checkAllSigned(r *http.Request) *Refusal {
	harmless := []string{"x-amz-content-sha256", "x-amz-date", "x-amz-security-token", "x-amz-user-agent"}
	for name := range r.Header {
		name = strings.ToLower(name)
		if strings.HasPrefix(name, "x-amz-") && !slices.Contains(s.signedHeaders, name) && !slices.Contains(harmless, name) {
			return &Refusal{Forbidden, fmt.Sprintf("the header %.80s is not signed; add it to SignedHeaders", name)}
		}
	}
	return nil
}

// hashedReader fails at its end unless what it read has the SHA-256 that was signed.
type hashedReader struct {
	from io.Reader
	hash hash.Hash
	want string
}

func (h *hashedReader) Read(p []byte) (int, error) {
	n, err := h.from.Read(p)
	h.hash.Write(p[:n])
	if errors.Is(err, io.EOF) && hex.EncodeToString(h.hash.Sum(nil)) != h.want {
		return n, &Refusal{WrongPayloadHash, "X-Amz-Content-Sha256 is not the SHA-256 of the body that arrived; send it again"}
	}
	return n, err
}

// patientBody replaces the server's deadline for a whole request with one for each read.
type patientBody struct {
	w     http.ResponseWriter
	r     *http.Request
	begun bool
	// end is the error that ended the body. After it the server watches the
	// connection, and a deadline would cancel the request.
	end error
}

func (b *patientBody) Read(p []byte) (int, error) {
	if b.r.ContentLength == 0 {
		return 0, io.EOF
	}
	if b.end != nil {
		return 0, b.end
	}
	b.begun = true
	_ = http.NewResponseController(b.w).SetReadDeadline(time.Now().Add(StallTimeout)) // if it fails, so does the read
	n, err := b.r.Body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = &Refusal{Unreadable, "the request body did not arrive whole: " + err.Error()}
	}
	b.end = err
	return n, err
}

func expectsContinue(r *http.Request) bool {
	return strings.EqualFold(r.Header.Get("Expect"), "100-continue")
}

// greet says to continue with an empty body, as net/http does with any other when
// it is first read. Without that, botocore misreads the connection's next reply.
func (b *patientBody) greet() {
	if b.r.ContentLength == 0 && expectsContinue(b.r) {
		b.w.WriteHeader(http.StatusContinue)
	}
}

// drain lets a client that is still sending see the reply, and not a reset.
func (b *patientBody) drain() {
	if b.begun || !expectsContinue(b.r) {
		_, _ = io.CopyN(io.Discard, b, drainBytes)
	}
}
