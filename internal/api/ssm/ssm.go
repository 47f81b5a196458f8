// Package ssm serves the Parameter Store of AWS Systems Manager.
package ssm

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ssm"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// SigningName is the service's name in signatures.
const SigningName = "ssm"

const maxNames = 10

type service struct{ ssm.Parameters }

// New returns the service.
func New(parameters ssm.Parameters, log *slog.Logger) wire.Service {
	s := service{parameters}
	return &awsjson.Service{
		Target: "AmazonSSM", Version: "1.1", Fault: wireError, Log: log,
		Operations: map[string]awsjson.Operation{
			"GetParameter":           awsjson.OpOn(s.onParameter, s.getParameter).ForRoles(),
			"GetParameters":          awsjson.OpOn(s.onParameters, s.getParameters).ForRoles(),
			"GetParametersByPath":    awsjson.OpOn(onPath, s.getParametersByPath).ForRoles(),
			"GetParameterHistory":    awsjson.OpOn(s.onHistory, s.getParameterHistory).ForRoles(),
			"DescribeParameters":     awsjson.OpOn(onAll, s.describeParameters).ForRoles(),
			"PutParameter":           awsjson.Op(s.putParameter),
			"DeleteParameter":        awsjson.Op(s.deleteParameter),
			"DeleteParameters":       awsjson.Op(s.deleteParameters),
			"ListTagsForResource":    awsjson.Op(s.listTags),
			"AddTagsToResource":      awsjson.Op(s.addTags),
			"RemoveTagsFromResource": awsjson.Op(s.removeTags),
		},
	}
}

// typeTagTarget is the Resource.Type of a missing parameter in the tag operations, which have their own code for it.
const typeTagTarget = "tag-target"

func wireError(f *fault.Error) awsjson.Error {
	code := "ValidationException"
	switch {
	case f.Kind == fault.KindDenied:
		code = "AccessDeniedException"
	case f.Kind == fault.KindExists:
		code = "ParameterAlreadyExists"
	case f.Resource.Type == account.TypeTags:
		code = "TooManyTagsError"
	case f.Kind == fault.KindQuota:
		code = "ParameterLimitExceeded"
	case f.Resource.Type == typeTagTarget:
		code = "InvalidResourceId"
	case f.Resource.Type == ssm.TypeParameterVersion:
		code = "ParameterVersionNotFound"
	case f.Kind == fault.KindNotFound:
		code = "ParameterNotFound"
	case f.Kind == fault.KindInvalid && f.Fields[0].Name == "NextToken":
		code = "InvalidNextToken"
	}
	return awsjson.Error{Status: http.StatusBadRequest, Body: awsjson.ErrorBody{Type: code, Message: f.Message}}
}

// hidden keeps key pairs' private halves from jobs: with one, a user could log in as an administrator.
func hidden(p *ssm.Parameter, caller wire.Caller) bool {
	return caller.Role != nil && p.HoldsPrivateKey()
}

func (s service) find(tx *store.Tx, r *wire.Request, reference string) (*ssm.Parameter, error) {
	// The name is judged before the look-up, so that the reply does not say which keys exist.
	if name, _ := ssm.SplitParameterReference(r.Region, reference); hidden(&ssm.Parameter{Name: name}, r.Caller) {
		return nil, fault.Denied("an instance's role may read users' parameters, but not a key pair's private key; read it on the host, with the key from `muster env`")
	}
	return s.Find(tx, r.Region, reference)
}

type parameter struct {
	Name, Type, Value, ARN, DataType string
	Version                          int
	Selector                         string `json:",omitempty"`
	LastModifiedDate                 float64
}

func toParameter(p *ssm.Parameter, decrypt bool) parameter {
	return parameter{
		Name: p.Name, Type: p.Type, Value: shownValue(p, decrypt), ARN: p.ARN(), DataType: p.DataType,
		Version: p.Version, LastModifiedDate: awsjson.Epoch(p.ChangedAt),
	}
}

// shownValue gives, where AWS gives ciphertext, an opaque text that owes nothing to the value.
func shownValue(p *ssm.Parameter, decrypt bool) string {
	if decrypt || p.Type != ssm.ParameterSecureString {
		return p.Value
	}
	sum := sha256.Sum256(fmt.Append(nil, p.ARN(), p.Version))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func (s service) read(tx *store.Tx, r *wire.Request, reference string, decrypt bool) (parameter, error) {
	p, err := s.find(tx, r, reference)
	if err != nil {
		return parameter{}, err
	}
	out := toParameter(p, decrypt)
	_, out.Selector = ssm.SplitParameterReference(r.Region, reference)
	return out, nil
}

// checkDecryption keeps SecureStrings from read-only keys, as secrets are.
func checkDecryption(r *wire.Request, asked bool) error {
	if asked && r.Caller.ReadOnly {
		return fault.Denied("WithDecryption: this key is read-only, and may not read secrets; leave it out, or use a full key")
	}
	return nil
}

type getInput struct {
	Name           string `wire:"required"`
	WithDecryption bool
}

func (s service) getParameter(ctx context.Context, r *wire.Request, in getInput) (out struct{ Parameter parameter }, err error) {
	if err := checkDecryption(r, in.WithDecryption); err != nil {
		return out, err
	}
	out.Parameter, err = store.Read(ctx, s.DB, func(tx *store.Tx) (parameter, error) { return s.read(tx, r, in.Name, in.WithDecryption) })
	return out, err
}

type names struct {
	Names []string `wire:"required"`
}

func (in names) check() error {
	if len(in.Names) < 1 || len(in.Names) > maxNames {
		return fault.Invalid("Names", "must have 1 to %d names, not %d", maxNames, len(in.Names))
	}
	return nil
}

// each calls do once for each name, in order of name, and returns those that it did not find.
func (in names) each(do func(name string) error) (missing []string, err error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	missing = []string{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(in.Names))) {
		if err := do(name); fault.Is(err, fault.KindNotFound) {
			missing = append(missing, name)
		} else if err != nil {
			return nil, err
		}
	}
	return missing, nil
}

type getManyInput struct {
	names
	WithDecryption bool
}

type getManyOutput struct {
	Parameters        []parameter
	InvalidParameters []string
}

func (s service) getParameters(ctx context.Context, r *wire.Request, in getManyInput) (out getManyOutput, err error) {
	if err := checkDecryption(r, in.WithDecryption); err != nil {
		return out, err
	}
	out.Parameters = []parameter{}
	out.InvalidParameters, err = store.Read(ctx, s.DB, func(tx *store.Tx) ([]string, error) {
		return in.each(func(name string) error {
			p, err := s.read(tx, r, name, in.WithDecryption)
			if err == nil {
				out.Parameters = append(out.Parameters, p)
			}
			return err
		})
	})
	return out, err
}
