package sts_test

import (
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/sts"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam"
	"github.com/muster-hpc/muster/internal/lib/store"
)

func keyring(t *testing.T, id, secret string) *access.Keyring {
	return apitest.Call(access.Open(t.Context(), apitest.DB(t), id, secret)).OK(t)
}

func TestSTS(t *testing.T) {
	config := apitest.Serve(t, "sts", sts.New(apitest.DB(t), keyring(t, apitest.OperatorKey, apitest.Secret), apitest.Log(t)))
	client := sdk.NewFromConfig(config)

	who := apitest.Call(client.GetCallerIdentity(t.Context(), nil)).OK(t)
	apitest.Equal(t, "identity", []string{*who.Account, *who.UserId, *who.Arn}, []string{"000000000000", "000000000000", "arn:aws:iam::000000000000:root"})
	apitest.Call(client.GetSessionToken(t.Context(), nil)).Fails(t, "InvalidAction", "Muster does not support", "GetSessionToken")

	job := apitest.Call(sdk.NewFromConfig(apitest.WithKey(config, apitest.RoleKey, apitest.Secret)).GetCallerIdentity(t.Context(), nil)).OK(t)
	apitest.Equal(t, "a job's identity", *job.Arn, "arn:aws:sts::000000000000:assumed-role/nodes/"+apitest.InstanceID)

	for _, c := range []struct{ key, secret, code string }{
		{apitest.InstanceKey, apitest.Secret, "AccessDenied"},
		{apitest.OperatorKey, "wrong", "SignatureDoesNotMatch"},
		{"AKIAUNKNOWN", apitest.Secret, "InvalidClientTokenId"},
	} {
		apitest.Call(sdk.NewFromConfig(apitest.WithKey(config, c.key, c.secret)).GetCallerIdentity(t.Context(), nil)).Fails(t, c.code)
	}
}

func TestAssumeRole(t *testing.T) {
	const roles = "arn:aws:iam::000000000000:role/"
	db := apitest.DB(t)
	apitest.Call(store.Write(t.Context(), db, func(tx *store.Tx) (*iam.Role, error) {
		return iam.CreateRole(tx, account.DefaultRegion, iam.RoleSpec{Name: "long", Path: "/a/", TrustPolicy: `{"Statement":[]}`, MaxSessionSeconds: new(7200)})
	})).OK(t)
	sessions := keyring(t, apitest.OperatorKey, apitest.Secret)
	config := apitest.Serve(t, "sts", sts.New(db, sessions, apitest.Log(t)))
	assume := func(arn string, in sdk.AssumeRoleInput) apitest.Outcome[*sdk.AssumeRoleOutput] {
		in.RoleArn, in.RoleSessionName = &arn, new("me")
		return apitest.Call(sdk.NewFromConfig(config).AssumeRole(t.Context(), &in))
	}

	out := assume(roles+"cdk-hnb659fds-deploy-role", sdk.AssumeRoleInput{}).OK(t)
	apitest.Equal(t, "user", *out.AssumedRoleUser.Arn, "arn:aws:sts::000000000000:assumed-role/cdk-hnb659fds-deploy-role/me")
	key := out.Credentials
	secretAt := func(keys *access.Keyring, at time.Time) string {
		grant, _ := keys.Find(*key.AccessKeyId, at)
		return grant.Secret
	}
	apitest.Equal(t, "secret until expiry", secretAt(sessions, key.Expiration.Add(-time.Second)), *key.SecretAccessKey)
	apitest.Equal(t, "secret at expiry", secretAt(sessions, *key.Expiration), "")
	if secretAt(keyring(t, apitest.OperatorKey, "other"), time.Now()) == *key.SecretAccessKey {
		t.Error("the key would work with another installation")
	}

	assume(roles+"a/long", sdk.AssumeRoleInput{DurationSeconds: new(int32(7200))}).OK(t)
	assume(roles+"a/long", sdk.AssumeRoleInput{DurationSeconds: new(int32(7201))}).Fails(t, "ValidationError", "DurationSeconds", "7200")
	assume(roles+"a/long", sdk.AssumeRoleInput{Policy: new("{}")}).Fails(t, "ValidationError", "Policy")
	assume(roles+"absent", sdk.AssumeRoleInput{}).Fails(t, "AccessDenied", "absent", "does not exist")
	assume("arn:aws:iam::111122223333:role/cdk-x", sdk.AssumeRoleInput{}).Fails(t, "AccessDenied", "111122223333")
	assume("long", sdk.AssumeRoleInput{}).Fails(t, "ValidationError", "RoleArn")
	config = apitest.WithKey(config, apitest.RoleKey, apitest.Secret)
	assume(roles+"a/long", sdk.AssumeRoleInput{}).Fails(t, "AccessDenied")

	// To this service the test's key is not the operator's own, as a temporary key is not.
	config = apitest.Serve(t, "sts", sts.New(db, keyring(t, "OTHER", "other"), apitest.Log(t)))
	assume(roles+"a/long", sdk.AssumeRoleInput{}).Fails(t, "AccessDenied", "temporary key")
}
