package rig

import (
	"encoding/json"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/muster-hpc/muster/internal/api/apitest"
)

// Role is the one that Permit gives Profile.
const Role = "AWSPCS-test"

// Permit replaces what the nodes of Profile may do, which at first is to read objects, with some policy statements.
func (m *Muster) Permit(statements ...string) {
	m.t.Helper()
	client, ctx := iam.NewFromConfig(m.Config()), m.t.Context()
	const trust = `{"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}`
	_, err := client.CreateRole(ctx, &iam.CreateRoleInput{RoleName: new(Role), AssumeRolePolicyDocument: new(apitest.Policy(trust))})
	if err == nil {
		m.Run("adopt", Profile)
		_, err = client.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: new(path.Base(Profile)), RoleName: new(Role)})
	}
	if err != nil && !strings.Contains(err.Error(), "EntityAlreadyExists") {
		m.Check(err)
	}
	statements = append(statements, apitest.Allow("pcs:RegisterComputeNodeGroupInstance", "*"))
	_, err = client.PutRolePolicy(ctx, &iam.PutRolePolicyInput{RoleName: new(Role), PolicyName: new("test"), PolicyDocument: new(apitest.Policy(statements...))})
	m.Check(err)
}

// RoleConfig returns the SDK's configuration with the key that a command gets on the
// login node or, after a launcher such as srun, in a job. The SDK is quicker than the AWS CLI.
func (c *Cluster) RoleConfig(launcher string) aws.Config {
	c.t.Helper()
	var key struct{ AccessKeyID, SecretAccessKey, SessionToken string }
	c.Check(json.Unmarshal([]byte(c.Sh(launcher+" aws configure export-credentials")), &key))
	config := c.Config()
	config.Credentials = credentials.NewStaticCredentialsProvider(key.AccessKeyID, key.SecretAccessKey, key.SessionToken)
	return config
}
