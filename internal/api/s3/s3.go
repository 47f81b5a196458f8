// Package s3 translates between S3's REST API and package objects.
package s3

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/s3"
)

// SigningName is the name by which clients address the service.
const SigningName = "s3"

type service struct {
	store   *s3.Store
	scripts ScriptLocations
	log     *slog.Logger
}

// New returns the service.
func New(store *s3.Store, scripts ScriptLocations, log *slog.Logger) wire.Streamer {
	return &service{store, scripts, log}
}

// call is one request and its reply.
type call struct {
	*service
	*wire.Request
	w           http.ResponseWriter
	bucket, key string
	query       url.Values
	// guarded is the keys in the bucket that the caller may not change.
	guarded map[string]bool
	// begun says that the reply's status has been sent.
	begun bool
}

func (c *call) ctx() context.Context { return c.HTTP.Context() }

func (c *call) header(name string) string { return c.HTTP.Header.Get(name) }

// StreamsBodies implements wire.Streamer.
func (*service) StreamsBodies() {}

// Serve implements wire.Service.
func (s *service) Serve(w http.ResponseWriter, r *wire.Request) {
	w.Header().Set("X-Amz-Request-Id", r.ID)
	c := &call{service: s, Request: r, w: w}
	if err := c.serve(); err != nil {
		c.fail(err)
	}
}

func (c *call) serve() (err error) {
	if c.query, err = url.ParseQuery(c.HTTP.URL.RawQuery); err != nil {
		return errorf(http.StatusBadRequest, "InvalidURI", "the query cannot be read: %v", err)
	}
	c.query.Del("x-id") // the SDKs' name for the operation, which S3 also passes over
	c.bucket, c.key = locate(c.HTTP)
	op, err := c.route()
	if err != nil {
		return err
	}
	if refusal := (wire.Audience{Roles: true}).Admit(c.Caller, op.name); refusal != nil {
		return refusal
	}
	if err := cmp.Or(c.checkParameters(op), c.checkHeaders(op), c.guardScripts(op)); err != nil {
		return err
	}
	c.Operation = op.name
	if err := c.authorize(op); err != nil {
		return err
	}
	return op.run(c)
}

// locate reads BUCKET.localhost and BUCKET.s3.REGION.amazonaws.com as a
// bucket's own host, and any other host as one whose paths start with a bucket.
func locate(r *http.Request) (bucket, key string) {
	path := strings.TrimPrefix(r.URL.Path, "/")
	host, _, _ := strings.Cut(r.Host, ":")
	if bucket, own := strings.CutSuffix(host, ".localhost"); own && bucket != "s3" {
		return strings.TrimSuffix(bucket, ".s3"), path
	}
	if at := strings.LastIndex(host, ".s3."); at > 0 && strings.HasSuffix(host, ".amazonaws.com") {
		return host[:at], path
	}
	bucket, key, _ = strings.Cut(path, "/")
	return bucket, key
}

func (c *call) checkParameters(op operation) error {
	for name, values := range c.query {
		if name != op.selector && !slices.Contains(op.parameters, name) {
			return unsupported("the sub-resource or parameter %.60q in a %s of %s", name, op.method, op.target)
		}
		if len(values) > 1 && name != tagKeysParameter {
			return invalidArgument("the parameter %s is given twice; remove one", name)
		}
	}
	return nil
}

// harmlessValues has the headers that are taken only with values that ask for
// what Muster does anyway.
var harmlessValues = map[string][]string{
	"x-amz-acl":                         {"private", "bucket-owner-full-control"},
	"x-amz-storage-class":               {storageClass},
	"x-amz-object-ownership":            {"BucketOwnerEnforced"},
	"x-amz-bucket-object-lock-enabled":  {"false"},
	"x-amz-bucket-namespace":            {"global"},
	"x-amz-bypass-governance-retention": {"true", "false"},   // nothing is retained
	"x-amz-object-annotation-directive": {"COPY", "EXCLUDE"}, // nothing has annotations
	"x-amz-optional-object-attributes":  {"RestoreStatus"},   // nothing is archived
	"x-amz-request-payer":               {"requester"},       // nothing is charged
}

// transportHeaders are about the request, and not its operation.
var transportHeaders = []string{
	"x-amz-date", "x-amz-content-sha256", "x-amz-decoded-content-length", "x-amz-security-token", "x-amz-user-agent", "x-amz-te", "x-amz-api-version",
}

// checkHeaders refuses every header that would change the operation's meaning if Muster knew it.
func (c *call) checkHeaders(op operation) error {
	for name, values := range c.HTTP.Header {
		name = strings.ToLower(name)
		switch {
		case !strings.HasPrefix(name, "x-amz-") && !strings.HasPrefix(name, "if-"), slices.Contains(transportHeaders, name), op.takesHeader(name):
		case name == "x-amz-expected-bucket-owner" || name == "x-amz-source-expected-bucket-owner":
			if values[0] != account.ID {
				return errorf(http.StatusForbidden, "AccessDenied", "%s is %.40q, but every bucket here is of the account %s", name, values[0], account.ID)
			}
		case name == "x-amz-server-side-encryption" && values[0] == "AES256": // `aws cloudformation package` always sends it
			c.log.Warn("x-amz-server-side-encryption has no effect here: objects are not encrypted", "bucket", c.bucket)
		case harmlessValues[name] == nil:
			return unsupported("the header %.80s in %s; leave it out", name, op.name)
		case !slices.ContainsFunc(harmlessValues[name], func(value string) bool { return strings.EqualFold(value, values[0]) }):
			return unsupported("%s: %.40s; leave it out, or use %s", name, values[0], strings.Join(harmlessValues[name], " or "))
		}
	}
	return nil
}
