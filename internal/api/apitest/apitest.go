// Package apitest serves one API on loopback, for tests that drive it with AWS's SDK.
package apitest

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/lib/s3url"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// The keys that a test's server knows, and their one secret.
const (
	OperatorKey = "AKIAOPERATOR"
	InstanceKey = "ASIAINSTANCE"
	RoleKey     = "ASIAROLE"
	Secret      = "test-secret"
)

// The instance that has InstanceKey and RoleKey, and its cluster.
const (
	InstanceID = "i-0123456789abcdef0"
	ClusterID  = "pcs_0123456789"
)

// Log returns a logger that writes to the test's output.
func Log(t *testing.T) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

// DB returns an empty store.
func DB(t *testing.T) *store.DB {
	t.Helper()
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Serve starts a server, and returns the configuration of an operator's client.
// It is built by hand, so that the SDK looks for no credentials or metadata.
// Its role's policy allows everything, so that only the fixed limits hold.
func Serve(t *testing.T, signingName string, service wire.Service) aws.Config {
	role := new(Role)
	role.Set(t, `{"Effect": "Allow", "Action": "*", "Resource": "*"}`)
	return ServeTo(t, signingName, service, role)
}

// Role is the policies of RoleKey, which a test may change between calls.
type Role struct {
	document atomic.Pointer[policy.Document]
}

// RoleARN is the role's.
const RoleARN = "arn:aws:iam::" + account.ID + ":role/nodes"

// Set gives the role one policy, of some statements in JSON.
func (r *Role) Set(t *testing.T, statements ...string) {
	t.Helper()
	r.document.Store(Call(policy.Parse("its policy", policy.Identity, Policy(statements...))).OK(t))
}

// Policy returns the document of some statements.
func Policy(statements ...string) string {
	return `{"Version": "2012-10-17", "Statement": [` + strings.Join(statements, ", ") + `]}`
}

// Allow returns a statement that allows some actions, which are separated by spaces, on a resource.
func Allow(actions, resource string) string {
	return `{"Effect": "Allow", "Action": ["` + strings.Join(strings.Fields(actions), `", "`) + `"], "Resource": "` + resource + `"}`
}

// Evaluate implements wire.Policies.
func (r *Role) Evaluate(_ context.Context, request policy.Request) error {
	principal := policy.Principal{Account: account.ID, RoleARN: RoleARN, Policies: []*policy.Document{r.document.Load()}}
	if denial := principal.Evaluate(request); denial != nil {
		return denial
	}
	return nil
}

// RunsScript implements wire.Policies.
func (*Role) RunsScript(context.Context, s3url.Object) (bool, error) { return false, nil }

// ServeTo is Serve with a role's policies.
func ServeTo(t *testing.T, signingName string, service wire.Service, role *Role) aws.Config {
	callers := map[string]wire.Caller{
		OperatorKey: {AccessKeyID: OperatorKey},
		InstanceKey: {AccessKeyID: InstanceKey, InstanceID: InstanceID},
		RoleKey:     {AccessKeyID: RoleKey, Role: &wire.Role{Name: "nodes", InstanceID: InstanceID, ClusterID: ClusterID, Policies: role}},
	}
	server := httptest.NewServer(wire.NewRouter(wire.RouterOptions{
		Services: map[string]wire.Service{signingName: service}, Log: Log(t),
		Keys: func(_ context.Context, key string) (string, wire.Caller, error) {
			if caller, ok := callers[key]; ok {
				return Secret, caller, nil
			}
			return "", wire.Caller{}, nil
		},
	}))
	t.Cleanup(server.Close)
	config := aws.Config{Region: account.DefaultRegion, BaseEndpoint: &server.URL, HTTPClient: server.Client(), RetryMaxAttempts: 1}
	return WithKey(config, OperatorKey, Secret)
}

// WithKey returns config with other credentials.
func WithKey(config aws.Config, key, secret string) aws.Config {
	config.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: key, SecretAccessKey: secret}, nil
	})
	return config
}

// Outcome is what a call returned.
type Outcome[T any] struct {
	value T
	err   error
}

// Call wraps a call's two results, as in Call(client.GetRole(ctx, in)).OK(t).
func Call[T any](value T, err error) Outcome[T] { return Outcome[T]{value, err} }

// OK returns the result of a call that must have succeeded.
func (o Outcome[T]) OK(t *testing.T) T {
	t.Helper()
	if o.err != nil {
		t.Fatal(o.err)
	}
	return o.value
}

// Fails checks the error's code, and that its message has each of the words.
func (o Outcome[T]) Fails(t *testing.T, code string, words ...string) {
	t.Helper()
	reply, ok := errors.AsType[smithy.APIError](o.err)
	if !ok || reply.ErrorCode() != code {
		t.Errorf("got error %v, want %s", o.err, code)
		return
	}
	for _, word := range words {
		if !strings.Contains(reply.ErrorMessage(), word) {
			t.Errorf("the message %q lacks %q", reply.ErrorMessage(), word)
		}
	}
}

// Equal checks that two values are deeply equal.
func Equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		gotJSON, _ := json.Marshal(got) // JSON, to see through the SDK's pointers
		wantJSON, _ := json.Marshal(want)
		t.Errorf("%s:\n got %s\nwant %s", what, gotJSON, wantJSON)
	}
}
