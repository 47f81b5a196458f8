package secrets_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/secrets"
	"github.com/muster-hpc/muster/internal/aws/account"
	secretsrecords "github.com/muster-hpc/muster/internal/aws/secrets"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// serve starts the service with secrets of the given names, and returns the first.
func serve(t *testing.T, names ...string) (aws.Config, *secretsrecords.Secret) {
	db := apitest.DB(t)
	var made []*secretsrecords.Secret
	for _, name := range names {
		made = append(made, apitest.Call(store.Write(t.Context(), db, func(tx *store.Tx) (*secretsrecords.Secret, error) {
			return secretsrecords.PutManagedSecret(tx, account.DefaultRegion, name, "Slurm key", "a2V5")
		})).OK(t))
	}
	return apitest.Serve(t, "secretsmanager", secrets.New(db, nil, apitest.Log(t))), made[0]
}

func TestRead(t *testing.T) {
	config, secret := serve(t, "pcs!slurm-secret-pcs_abc")
	client, ctx := sdk.NewFromConfig(config), t.Context()

	for _, id := range []string{secret.Name, secret.ARN, secret.ARN[:len(secret.ARN)-len("-abcdef")]} {
		got := apitest.Call(client.GetSecretValue(ctx, &sdk.GetSecretValueInput{SecretId: &id, VersionId: &secret.VersionID, VersionStage: new("AWSCURRENT")})).OK(t)
		apitest.Equal(t, id, []string{*got.ARN, *got.SecretString, *got.VersionId}, []string{secret.ARN, "a2V5", secret.VersionID})
	}
	described := apitest.Call(client.DescribeSecret(ctx, &sdk.DescribeSecretInput{SecretId: &secret.Name})).OK(t)
	apitest.Equal(t, "owner", *described.OwningService, "pcs")
	apitest.Equal(t, "created", described.CreatedDate.Unix(), secret.CreatedAt.Unix())
	apitest.Equal(t, "stages", described.VersionIdsToStages, map[string][]string{secret.VersionID: {"AWSCURRENT"}})

	const notFound = "ResourceNotFoundException"
	in := &sdk.GetSecretValueInput{SecretId: &secret.Name}
	apitest.Call(client.GetSecretValue(ctx, in, func(o *sdk.Options) { o.Region = "eu-west-1" })).Fails(t, notFound, secret.Name)
	apitest.Call(client.GetSecretValue(ctx, &sdk.GetSecretValueInput{SecretId: &secret.Name, VersionStage: new("AWSPREVIOUS")})).Fails(t, notFound, "AWSPREVIOUS")
	apitest.Call(client.GetSecretValue(ctx, &sdk.GetSecretValueInput{SecretId: &secret.Name, VersionId: new("other")})).Fails(t, notFound, "other")
	instance := sdk.NewFromConfig(apitest.WithKey(config, apitest.InstanceKey, apitest.Secret))
	apitest.Call(instance.GetSecretValue(ctx, in)).Fails(t, "AccessDeniedException")
}

func TestChangesAreRefused(t *testing.T) {
	config, secret := serve(t, "pcs!key")
	client, ctx, id := sdk.NewFromConfig(config), t.Context(), &secret.ARN
	const code, why = "InvalidRequestException", "managed by PCS"

	apitest.Call(client.DeleteSecret(ctx, &sdk.DeleteSecretInput{SecretId: id, ForceDeleteWithoutRecovery: new(true)})).Fails(t, code, why)
	apitest.Call(client.PutSecretValue(ctx, &sdk.PutSecretValueInput{SecretId: id, SecretString: new("x")})).Fails(t, code, why)
	apitest.Call(client.UpdateSecret(ctx, &sdk.UpdateSecretInput{SecretId: id, SecretBinary: []byte("x")})).Fails(t, code, why)
	apitest.Call(client.TagResource(ctx, &sdk.TagResourceInput{SecretId: id, Tags: []types.Tag{{Key: new("a"), Value: new("b")}}})).Fails(t, code, why)
	apitest.Call(client.DeleteSecret(ctx, &sdk.DeleteSecretInput{SecretId: new("other")})).Fails(t, "ResourceNotFoundException")
	apitest.Call(client.CreateSecret(ctx, &sdk.CreateSecretInput{Name: new("pcs!mine")})).Fails(t, "InvalidParameterException", "Name")
	apitest.Equal(t, "value", *apitest.Call(client.GetSecretValue(ctx, &sdk.GetSecretValueInput{SecretId: id})).OK(t).SecretString, "a2V5")
}

func TestList(t *testing.T) {
	config, _ := serve(t, "pcs!a1", "pcs!a2", "pcs!b1")
	client := sdk.NewFromConfig(config)
	list := func(key types.FilterNameStringType, values ...string) (names []string) {
		in := &sdk.ListSecretsInput{MaxResults: new(int32(2)), Filters: []types.Filter{{Key: key, Values: values}}}
		for pages := sdk.NewListSecretsPaginator(client, in); pages.HasMorePages(); {
			for _, entry := range apitest.Call(pages.NextPage(t.Context())).OK(t).SecretList {
				names = append(names, *entry.Name)
			}
		}
		slices.Sort(names)
		return names
	}
	apitest.Equal(t, "owner", list("owning-service", "pcs"), []string{"pcs!a1", "pcs!a2", "pcs!b1"})
	apitest.Equal(t, "prefix", list("name", "pcs!a", "!pcs!a2"), []string{"pcs!a1"})
	apitest.Equal(t, "negation", list("name", "!pcs!a"), []string{"pcs!b1"})
	apitest.Equal(t, "case of a name", list("name", "PCS"), nil)
	apitest.Equal(t, "any word", len(list("all", "KEY")), 3)

	apitest.Call(client.ListSecrets(t.Context(), &sdk.ListSecretsInput{NextToken: new("x")})).Fails(t, "InvalidNextTokenException")
	apitest.Call(client.ListSecrets(t.Context(), &sdk.ListSecretsInput{Filters: []types.Filter{{Key: "primary-region", Values: []string{"x"}}}})).
		Fails(t, "InvalidParameterException", "primary-region")
}

func TestUsersSecrets(t *testing.T) {
	config, _ := serve(t, "pcs!key")
	client, ctx, id := sdk.NewFromConfig(config), t.Context(), new("site/licence")
	get := func() apitest.Outcome[*sdk.GetSecretValueOutput] {
		return apitest.Call(client.GetSecretValue(ctx, &sdk.GetSecretValueInput{SecretId: id}))
	}
	create := &sdk.CreateSecretInput{Name: id, SecretString: new("one"), ClientRequestToken: new(strings.Repeat("t", 32))}
	first := apitest.Call(client.CreateSecret(ctx, create)).OK(t)
	apitest.Equal(t, "a repeat", apitest.Call(client.CreateSecret(ctx, create)).OK(t).ARN, first.ARN)
	apitest.Call(client.CreateSecret(ctx, &sdk.CreateSecretInput{Name: id})).Fails(t, "ResourceExistsException", *id)
	apitest.Call(client.PutSecretValue(ctx, &sdk.PutSecretValueInput{SecretId: id, SecretString: new("two"), ClientRequestToken: create.ClientRequestToken})).
		Fails(t, "ResourceExistsException", "ClientRequestToken")
	apitest.Call(client.PutSecretValue(ctx, &sdk.PutSecretValueInput{SecretId: id, SecretString: new(strings.Repeat("x", 65537))})).
		Fails(t, "InvalidParameterException", "65536")
	apitest.Call(client.DeleteSecret(ctx, &sdk.DeleteSecretInput{SecretId: id})).Fails(t, "InvalidParameterException", "--force-delete-without-recovery")
	apitest.Call(client.UpdateSecretVersionStage(ctx, &sdk.UpdateSecretVersionStageInput{SecretId: id, VersionStage: new("old")})).Fails(t, "InvalidRequestException", "one version")
	apitest.Equal(t, "value", *get().OK(t).SecretString, "one")

	apitest.Call(client.PutSecretValue(ctx, &sdk.PutSecretValueInput{SecretId: id, SecretBinary: []byte{0, 255}})).OK(t)
	binary := get().OK(t)
	apitest.Equal(t, "binary value", []any{binary.SecretBinary, binary.SecretString}, []any{[]byte{0, 255}, (*string)(nil)})

	apitest.Call(client.DeleteSecret(ctx, &sdk.DeleteSecretInput{SecretId: id, ForceDeleteWithoutRecovery: new(true)})).OK(t)
	get().Fails(t, "ResourceNotFoundException", "does not exist")
	apitest.Call(client.CreateSecret(ctx, &sdk.CreateSecretInput{Name: id})).OK(t)
	get().Fails(t, "ResourceNotFoundException", "no value yet")
}

func TestRoleReadsOnlyUsersSecrets(t *testing.T) {
	config, key := serve(t, "pcs!key")
	role, ctx, id := sdk.NewFromConfig(apitest.WithKey(config, apitest.RoleKey, apitest.Secret)), t.Context(), new("licence")
	apitest.Call(sdk.NewFromConfig(config).CreateSecret(ctx, &sdk.CreateSecretInput{Name: id, SecretString: new("one")})).OK(t)

	apitest.Equal(t, "value", *apitest.Call(role.GetSecretValue(ctx, &sdk.GetSecretValueInput{SecretId: id})).OK(t).SecretString, "one")
	listed := apitest.Call(role.ListSecrets(ctx, nil)).OK(t).SecretList
	apitest.Equal(t, "listed", []any{len(listed), listed[0].Name}, []any{1, id})

	const denied = "AccessDeniedException"
	for _, name := range []string{key.Name, key.ARN} {
		apitest.Call(role.GetSecretValue(ctx, &sdk.GetSecretValueInput{SecretId: &name})).Fails(t, denied, "Slurm key")
		apitest.Call(role.DescribeSecret(ctx, &sdk.DescribeSecretInput{SecretId: &name})).Fails(t, denied, "Slurm key")
	}
	apitest.Call(role.CreateSecret(ctx, &sdk.CreateSecretInput{Name: new("new")})).Fails(t, denied, "CreateSecret")
	apitest.Call(role.PutSecretValue(ctx, &sdk.PutSecretValueInput{SecretId: id, SecretString: new("two")})).Fails(t, denied, "PutSecretValue")
	apitest.Call(role.DeleteSecret(ctx, &sdk.DeleteSecretInput{SecretId: id, ForceDeleteWithoutRecovery: new(true)})).Fails(t, denied, "DeleteSecret")
}

func TestUpdateAndTags(t *testing.T) {
	config, _ := serve(t, "pcs!slurm-secret-pcs_abc")
	client, ctx, id := sdk.NewFromConfig(config), t.Context(), new("ldap")
	tags := []types.Tag{{Key: new("a"), Value: new("1")}, {Key: new("b"), Value: new("2")}}
	apitest.Call(client.CreateSecret(ctx, &sdk.CreateSecretInput{Name: id, SecretString: new("one"), Tags: tags[:1]})).OK(t)
	apitest.Call(client.UpdateSecret(ctx, &sdk.UpdateSecretInput{SecretId: id, Description: new("bind password")})).OK(t)
	apitest.Call(client.UpdateSecret(ctx, &sdk.UpdateSecretInput{SecretId: id, SecretString: new("two")})).OK(t)
	apitest.Call(client.TagResource(ctx, &sdk.TagResourceInput{SecretId: id, Tags: tags[1:]})).OK(t)
	describe := func() *sdk.DescribeSecretOutput {
		return apitest.Call(client.DescribeSecret(ctx, &sdk.DescribeSecretInput{SecretId: id})).OK(t)
	}
	apitest.Equal(t, "tags", describe().Tags, tags)
	apitest.Call(client.UntagResource(ctx, &sdk.UntagResourceInput{SecretId: id, TagKeys: []string{"a"}})).OK(t)
	apitest.Equal(t, "tags left", describe().Tags, tags[1:])
	apitest.Equal(t, "description", *describe().Description, "bind password")
	apitest.Equal(t, "value", *apitest.Call(client.GetSecretValue(ctx, &sdk.GetSecretValueInput{SecretId: id})).OK(t).SecretString, "two")
}
