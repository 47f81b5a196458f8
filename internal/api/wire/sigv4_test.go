package wire

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"pgregory.net/rapid"
)

const testSecret = "secret"

// echo replies with the body that it was given, or with status 400 plus the cause of a refusal.
type echo struct{}

func (e echo) Serve(w http.ResponseWriter, r *Request) {
	body := r.Body
	if r.Payload != nil {
		var err error
		body, err = io.ReadAll(r.Payload)
		if refusal, refused := errors.AsType[*Refusal](err); refused {
			e.Refuse(w, r.ID, *refusal)
			return
		}
	}
	Reply(w, http.StatusOK, "text/plain", body)
}

func (echo) Refuse(w http.ResponseWriter, _ string, refusal Refusal) {
	Reply(w, http.StatusBadRequest+int(refusal.Cause), "text/plain", []byte(refusal.Message))
}

type streamingEcho struct{ echo }

func (streamingEcho) StreamsBodies() {}

func testRouter(perSecond int) *Router {
	callers := map[string]Caller{
		"OPERATOR": {AccessKeyID: "OPERATOR"}, "NODE": {AccessKeyID: "NODE", InstanceID: "i-1"},
		"ROLE1": {AccessKeyID: "ROLE1", Role: &Role{InstanceID: "i-1"}}, "ROLE2": {AccessKeyID: "ROLE2", Role: &Role{InstanceID: "i-2"}},
	}
	return NewRouter(RouterOptions{
		Services: map[string]Service{"pcs": echo{}, "s3": streamingEcho{}}, RequestsPerSecond: perSecond, Log: slog.New(slog.DiscardHandler),
		Keys: func(_ context.Context, id string) (string, Caller, error) {
			if caller, known := callers[id]; known {
				return testSecret, caller, nil
			}
			return "", Caller{}, nil
		},
	})
}

// draft is a request that the SDK has yet to sign.
type draft struct {
	service, target, body string
	header                http.Header
	key                   aws.Credentials
	payloadHash           string
	at                    time.Time
}

func newDraft(service string) draft {
	return draft{
		service: service, target: "/a/b?c=d", body: "body", header: http.Header{"X-Amz-Target": {"Get"}},
		key: aws.Credentials{AccessKeyID: "OPERATOR", SecretAccessKey: testSecret}, at: time.Now(),
	}
}

func (d draft) sign(t *testing.T) *http.Request {
	r := httptest.NewRequest(http.MethodPut, "http://127.0.0.1:7275"+d.target, strings.NewReader(d.body))
	r.Header = d.header.Clone()
	if d.payloadHash == "" {
		d.payloadHash = hashHex([]byte(d.body))
	}
	if d.service == "s3" || d.payloadHash == unsignedPayload {
		r.Header.Set("X-Amz-Content-Sha256", d.payloadHash)
	}
	query := r.URL.RawQuery
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = d.service == "s3" })
	if err := signer.SignHTTP(t.Context(), d.key, r, d.payloadHash, d.service, "eu-west-1", d.at); err != nil {
		t.Fatal(err)
	}
	r.URL.RawQuery = query // the signer sorts it, and other clients do not
	return r
}

// ask returns the cause of the refusal, or 0, and the reply's body.
func ask(router *Router, r *http.Request) (Cause, string) {
	w := httptest.NewRecorder()
	router.ServeHTTP(w, r)
	return Cause(max(0, w.Code-http.StatusBadRequest)), w.Body.String()
}

func TestAcceptsWhatTheSDKSigns(t *testing.T) {
	router := testRouter(0)
	rapid.Check(t, func(rt *rapid.T) {
		d := newDraft(rapid.SampledFrom([]string{"pcs", "s3"}).Draw(rt, "service"))
		query := url.Values(rapid.MapOf(rapid.StringMatching(`[a-zA-Z0-9._-]{1,4}`), rapid.SliceOfN(rapid.String(), 1, 1)).Draw(rt, "query"))
		d.target = "/" + httpbinding.EscapePath(rapid.String().Draw(rt, "path"), false) + "?zz=1&" + query.Encode()
		d.header["X-Amz-Meta-A"] = rapid.SliceOfN(rapid.StringMatching(`[!-~]+( {1,3}[!-~]+)*`), 1, 3).Draw(rt, "header")
		d.key.SessionToken = rapid.StringMatching(`[a-z]*`).Draw(rt, "token")
		d.body = rapid.String().Draw(rt, "body")
		if cause, reply := ask(router, d.sign(t)); cause != 0 || reply != d.body {
			rt.Fatalf("got cause %d and %q", cause, reply)
		}
	})
}

func TestRefusesWhatChangedAfterSigning(t *testing.T) {
	for name, change := range map[string]func(*http.Request){
		"method": func(r *http.Request) { r.Method = http.MethodDelete },
		"path":   func(r *http.Request) { r.URL.Path = "/a/c" },
		"query":  func(r *http.Request) { r.URL.RawQuery += "&e" },
		"host":   func(r *http.Request) { r.Host = "localhost" },
		"header": func(r *http.Request) { r.Header.Set("X-Amz-Target", "Delete") },
		"region": func(r *http.Request) {
			r.Header.Set("Authorization", strings.Replace(r.Header.Get("Authorization"), "eu-west-1", "eu-west-2", 1))
		},
	} {
		for _, service := range []string{"pcs", "s3"} {
			r := newDraft(service).sign(t)
			change(r)
			if cause, reply := ask(testRouter(0), r); cause != WrongSignature {
				t.Errorf("%s with another %s: got cause %d and %q", service, name, cause, reply)
			}
		}
	}
}

func TestCausesOfRefusal(t *testing.T) {
	otherBody := func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader("BODY")) }
	large := func(d *draft) { d.body = strings.Repeat("x", MaxBodyBytes+1) }
	for _, c := range []struct {
		name         string
		before       func(*draft)
		after        func(*http.Request)
		plain, forS3 Cause
	}{
		{name: "unknown key", before: func(d *draft) { d.key.AccessKeyID = "OTHER" }, plain: UnknownKey, forS3: UnknownKey},
		{name: "wrong secret", before: func(d *draft) { d.key.SecretAccessKey = "other" }, plain: WrongSignature, forS3: WrongSignature},
		{name: "old", before: func(d *draft) { d.at = d.at.Add(-2 * MaxClockSkew) }, plain: ClockSkew, forS3: ClockSkew},
		{name: "early", before: func(d *draft) { d.at = d.at.Add(2 * MaxClockSkew) }, plain: ClockSkew, forS3: ClockSkew},
		{name: "large body", before: large, plain: TooLarge},
		{name: "unsigned body", before: func(d *draft) { d.payloadHash = unsignedPayload }, plain: WrongSignature},
		{name: "unknown kind of body", before: func(d *draft) { d.payloadHash = "STREAMING-OTHER" }, plain: WrongSignature, forS3: MalformedSignature},
		{name: "other body", after: otherBody, plain: WrongSignature, forS3: WrongPayloadHash},
		{name: "added header", after: func(r *http.Request) { r.Header.Set("X-Amz-Copy-Source", "a/b") }, forS3: Forbidden},
		{name: "no date", after: func(r *http.Request) { r.Header.Del("X-Amz-Date") }, plain: MalformedSignature, forS3: MalformedSignature},
	} {
		for service, want := range map[string]Cause{"pcs": c.plain, "s3": c.forS3} {
			d := newDraft(service)
			if c.before != nil {
				c.before(&d)
			}
			r := d.sign(t)
			if c.after != nil {
				c.after(r)
			}
			if cause, reply := ask(testRouter(0), r); cause != want {
				t.Errorf("%s, %s: got cause %d and %.200q, want %d", service, c.name, cause, reply, want)
			}
		}
	}
}

func TestUnsignedRequestsAreToldWhy(t *testing.T) {
	for target, want := range map[string]string{"/b/k": "muster env", "/b/k?X-Amz-Signature=00": "presigned"} {
		r := httptest.NewRequest(http.MethodGet, target, nil)
		r.Header.Set("User-Agent", "aws-cli/2 md/command#s3.cp")
		if cause, reply := ask(testRouter(0), r); cause != Unsigned || !strings.Contains(reply, want) {
			t.Errorf("%s: got cause %d and %q", target, cause, reply)
		}
	}
}

func TestEachKeyIsThrottledApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // time stands still, so no limit refills
		router := testRouter(3)
		for _, c := range []struct {
			key  string
			want int
		}{{"ROLE1", RoleRequestsPerSecond}, {"ROLE2", RoleRequestsPerSecond}, {"OPERATOR", 3}, {"NODE", RoleRequestsPerSecond + 10}} {
			d, served := newDraft("pcs"), 0
			d.key.AccessKeyID = c.key
			for range RoleRequestsPerSecond + 10 {
				if cause, _ := ask(router, d.sign(t)); cause != Throttled {
					served++
				}
			}
			if served != c.want {
				t.Errorf("%s was served %d times, want %d", c.key, served, c.want)
			}
		}
	})
}
