package wire

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// MaxClockSkew is how far a signature's time may be from the server's.
const MaxClockSkew = 5 * time.Minute

const (
	algorithm  = "AWS4-HMAC-SHA256"
	timeLayout = "20060102T150405Z"
)

// The region goes into ARNs and store keys, so its form is checked.
var regionForm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z][a-z0-9-]{1,30}$`) })

// signature is a request's Signature Version 4 headers, read but not verified.
type signature struct {
	accessKeyID, day, region, service string

	signedHeaders []string
	value         string
	time          time.Time
}

// parseSignature returns as much as it could read even when it refuses, so
// that the refusal can be in the service's protocol.
func parseSignature(r *http.Request) (signature, *Refusal) {
	var s signature
	header := r.Header.Get("Authorization")
	if query := r.URL.Query(); header == "" && (query.Has("X-Amz-Signature") || query.Has("Signature")) {
		return s, &Refusal{Unsigned, "Muster does not support presigned URLs; have a client sign the request, as `aws s3 cp` does"}
	}
	if header == "" {
		return s, &Refusal{Unsigned, "the request is not signed; run `eval \"$(muster env)\"` to give your client the key"}
	}
	malformed := func(what string) (signature, *Refusal) { return s, &Refusal{MalformedSignature, what} }

	rest, ok := strings.CutPrefix(header, algorithm+" ")
	if !ok {
		return malformed("the Authorization header must use " + algorithm)
	}
	parts := map[string]string{}
	for part := range strings.SplitSeq(rest, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(part), "=")
		parts[name] = value
	}
	scope := strings.Split(parts["Credential"], "/")
	if len(scope) != 5 || scope[4] != "aws4_request" {
		return malformed("the Authorization header's Credential must be KEY/DATE/REGION/SERVICE/aws4_request")
	}
	s.accessKeyID, s.day, s.region, s.service = scope[0], scope[1], scope[2], scope[3]
	s.signedHeaders, s.value = strings.Split(parts["SignedHeaders"], ";"), parts["Signature"]
	if !regionForm().MatchString(s.region) {
		return malformed(fmt.Sprintf("%.40q is not a region name; use one such as us-east-1", s.region))
	}
	// An unsigned target would let a captured request be replayed as another operation.
	if !slices.Contains(s.signedHeaders, "host") ||
		r.Header.Get("X-Amz-Target") != "" && !slices.Contains(s.signedHeaders, "x-amz-target") {
		return malformed("SignedHeaders must include host, and x-amz-target if that is sent")
	}
	var err error
	if s.time, err = time.Parse(timeLayout, r.Header.Get("X-Amz-Date")); err != nil {
		return malformed("the X-Amz-Date header must be a time such as " + timeLayout)
	}
	if s.day != s.time.Format("20060102") {
		return malformed("the date in Credential must be the day of X-Amz-Date")
	}
	return s, nil
}

func (s signature) checkTime(now time.Time) *Refusal {
	if now.Sub(s.time).Abs() <= MaxClockSkew {
		return nil
	}
	// The SDKs correct their clock and retry when they see these opening words.
	opening := "Signature expired"
	if s.time.After(now) {
		opening = "Signature not yet current"
	}
	return &Refusal{ClockSkew, fmt.Sprintf("%s: it was made at %s, more than %s from the server's time of %s; set the client's clock",
		opening, s.time.Format(timeLayout), MaxClockSkew, now.UTC().Format(timeLayout))}
}

func (s signature) verify(r *http.Request, body []byte, secret string) *Refusal {
	payloadHash := hashHex(body)
	if claimed := r.Header.Get("X-Amz-Content-Sha256"); claimed != "" && claimed != payloadHash {
		return &Refusal{WrongSignature, "X-Amz-Content-Sha256 is not the SHA-256 of the body that arrived; the payload must be signed"}
	}
	// Every service but S3 escapes the already escaped path once more.
	path := strings.ReplaceAll(escape(r.URL.EscapedPath()), "%2F", "/")
	return s.check(s.signingKey(secret), canonicalRequest(r, path, s.signedHeaders, payloadHash))
}

func (s signature) check(key []byte, canonical string) *Refusal {
	if !hmac.Equal([]byte(s.signText(key, algorithm, hashHex([]byte(canonical)))), []byte(s.value)) {
		return &Refusal{WrongSignature, "the signature does not match the request; check the secret key against `muster env`"}
	}
	return nil
}

func (s signature) scope() []string { return []string{s.day, s.region, s.service, "aws4_request"} }

func (s signature) signingKey(secret string) []byte {
	key := []byte("AWS4" + secret)
	for _, part := range s.scope() {
		key = sign(key, part)
	}
	return key
}

// signText returns the signature, at this one's time and in its scope, of a text of some kind.
func (s signature) signText(key []byte, kind, text string) string {
	return hex.EncodeToString(sign(key, strings.Join([]string{kind, s.time.Format(timeLayout), strings.Join(s.scope(), "/"), text}, "\n")))
}

func canonicalRequest(r *http.Request, path string, signedHeaders []string, payloadHash string) string {
	lines := []string{r.Method, path, canonicalQuery(r.URL.Query())}
	for _, name := range signedHeaders {
		lines = append(lines, name+":"+canonicalHeader(r, name))
	}
	return strings.Join(append(lines, "", strings.Join(signedHeaders, ";"), payloadHash), "\n")
}

func canonicalQuery(query url.Values) string {
	var pairs [][]string
	for name, values := range query {
		for _, value := range values {
			pairs = append(pairs, []string{escape(name), escape(value)})
		}
	}
	slices.SortFunc(pairs, slices.Compare)
	joined := make([]string, len(pairs))
	for i, pair := range pairs {
		joined[i] = strings.Join(pair, "=")
	}
	return strings.Join(joined, "&")
}

func canonicalHeader(r *http.Request, name string) string {
	switch name { // net/http moves these out of the header map
	case "host":
		return r.Host
	case "content-length":
		return strconv.FormatInt(r.ContentLength, 10)
	case "transfer-encoding":
		return strings.Join(r.TransferEncoding, ",")
	}
	var values []string
	for _, value := range r.Header.Values(name) {
		values = append(values, strings.Join(strings.Fields(value), " "))
	}
	return strings.Join(values, ",")
}

func escape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

func hashHex(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func sign(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}
