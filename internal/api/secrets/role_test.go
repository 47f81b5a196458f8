package secrets_test

import (
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/secrets"
)

func TestARoleReadsTheSecretsThatItsPolicyNames(t *testing.T) {
	const denied = "AccessDeniedException"
	role, ctx := new(apitest.Role), t.Context()
	config := apitest.ServeTo(t, "secretsmanager", secrets.New(apitest.DB(t), nil, apitest.Log(t)), role)
	job := sdk.NewFromConfig(apitest.WithKey(config, apitest.RoleKey, apitest.Secret))
	for _, name := range []string{"lab/licence", "tagged", "other"} {
		in := &sdk.CreateSecretInput{Name: &name, SecretString: &name, Tags: []types.Tag{{Key: new("Kind"), Value: &name}}}
		apitest.Call(sdk.NewFromConfig(config).CreateSecret(ctx, in)).OK(t)
	}
	role.Set(t, apitest.Allow("secretsmanager:GetSecretValue", "arn:aws:secretsmanager:*:*:secret:lab/*"),
		`{"Effect": "Allow", "Action": "secretsmanager:Get*", "Resource": "*", "Condition": {"StringEquals": {"secretsmanager:ResourceTag/Kind": "tagged"}}}`)
	get := func(name string) apitest.Outcome[*sdk.GetSecretValueOutput] {
		return apitest.Call(job.GetSecretValue(ctx, &sdk.GetSecretValueInput{SecretId: &name}))
	}
	get("lab/licence").OK(t)
	get("tagged").OK(t)
	get("other").Fails(t, denied, "secretsmanager:GetSecretValue", ":secret:other-")
	get("lab/none").Fails(t, "ResourceNotFoundException")
	get("none").Fails(t, denied)
	apitest.Call(job.DescribeSecret(ctx, &sdk.DescribeSecretInput{SecretId: new("tagged")})).Fails(t, denied, "secretsmanager:DescribeSecret")
	apitest.Call(job.ListSecrets(ctx, nil)).Fails(t, denied, "secretsmanager:ListSecrets on resource: *")
}
