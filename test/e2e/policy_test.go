package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

func TestAnInstancesRoleMeansWhatItSays(t *testing.T) {
	t.Parallel()
	const denied, secretDenied = "AccessDenied", "AccessDeniedException"
	m, ctx := rig.Start(t, ""), t.Context()
	c := m.CreateCluster("rights")
	bucket, fetched := new(rig.Bucket), new("fetched-by-user-data.sh")
	version := m.Upload(*fetched, "true")
	apitest.Call(secretsmanager.NewFromConfig(m.Config()).CreateSecret(ctx, &secretsmanager.CreateSecretInput{Name: new("licence"), SecretString: new("27000")})).OK(t)
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 1, 1, rig.Stages([]rig.Action{c.Script("setup", "touch /etc/set-up", "TERMINATE")}, nil)))
	c.UntilRunning("compute-1")
	instance := c.Nodes()[0].InstanceID

	job, login := c.RoleConfig("srun"), c.RoleConfig("")
	objects, secrets, identities := s3.NewFromConfig(job), secretsmanager.NewFromConfig(job), iam.NewFromConfig(m.Config())
	get := func(key string) apitest.Outcome[*s3.HeadObjectOutput] {
		return apitest.Call(objects.HeadObject(ctx, &s3.HeadObjectInput{Bucket: bucket, Key: &key}))
	}
	put := func(client *s3.Client, key string) apitest.Outcome[*s3.PutObjectOutput] {
		return apitest.Call(client.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: &key}))
	}
	readSecret := func() apitest.Outcome[*secretsmanager.GetSecretValueOutput] {
		return apitest.Call(secrets.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: new("licence")}))
	}
	attach := func(name string) {
		apitest.Call(identities.AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{RoleName: new(rig.Role), PolicyArn: new("arn:aws:iam::aws:policy/" + name)})).OK(t)
	}
	notices := func() string { return strings.Join(c.Resource("compute").Notices, "\n") }

	t.Run("an adopted profile only reads objects", func(t *testing.T) {
		get(*fetched).OK(t)
		fails(t, c.Try("", "exec", c.Name, "--", "srun", "aws", "s3", "cp", "/etc/hostname", "s3://scripts/"+*fetched), "(AccessDenied)",
			"assumed-role/AWSPCS-test/"+instance+" is not authorized to perform: s3:PutObject on resource: arn:aws:s3:::scripts/"+*fetched, "add-role-to-instance-profile")
		put(s3.NewFromConfig(login), *fetched).Fails(t, denied, "s3:PutObject")
		apitest.Call(objects.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: fetched, VersionId: &version})).Fails(t, denied, "s3:DeleteObjectVersion")
		readSecret().Fails(t, secretDenied, "secretsmanager:GetSecretValue", ":secret:licence-")
	})

	t.Run("a role with no permission", func(t *testing.T) {
		m.Permit()
		get(*fetched).Fails(t, "Forbidden")
		contains(t, string(apitest.Call(os.ReadFile(statedir.Dir(m.Home).LogPath())).OK(t)), "action=s3:GetObject resource=arn:aws:s3:::scripts/"+*fetched)
		apitest.Call(pcs.NewFromConfig(job).GetCluster(ctx, &pcs.GetClusterInput{ClusterIdentifier: &c.Name})).Fails(t, secretDenied, "pcs:GetCluster", ":cluster/pcs_")
		apitest.Call(sts.NewFromConfig(job).GetCallerIdentity(ctx, nil)).OK(t)

		contains(t, notices(), `could not fetch the script "setup"`, "s3:GetObject on arn:aws:s3:::scripts/setup")
		contains(t, m.Run("rehearse", c.Name, "compute"), "nodeBootstrapped/setup")
	})

	t.Run("changes reach the running node", func(t *testing.T) {
		m.Permit(apitest.Allow("s3:PutObject", "arn:aws:s3:::scripts/results/*"), apitest.Allow("secretsmanager:Get*", "arn:aws:secretsmanager:*:*:secret:licence-??????"))
		put(objects, "results/1").OK(t)
		put(s3.NewFromConfig(login), "results/2").OK(t)
		put(objects, *fetched).Fails(t, denied, "no identity-based policy allows the s3:PutObject action")
		equal(t, "the secret", *readSecret().OK(t).SecretString, "27000")

		attach("AmazonS3ReadOnlyAccess")
		attach("AmazonNonesuchAccess")
		get(*fetched).OK(t)
		contains(t, notices(), "does not have the statements of arn:aws:iam::aws:policy/AmazonNonesuchAccess")
		equal(t, "the script's notice is left", strings.Contains(notices(), "could not fetch"), false)
	})

	t.Run("a stack's bucket policy and a boundary", func(t *testing.T) {
		const template = `
Resources:
  Policy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: scripts
      PolicyDocument:
        Statement:
          - {Effect: Deny, Principal: "*", Action: "s3:*", Resource: "arn:aws:s3:::scripts/results/final"}
          - {Effect: Deny, Principal: "*", Action: "s3:*", Resource: "arn:aws:s3:::scripts/*", Condition: {Bool: {"aws:SecureTransport": false}}}
`
		m.Run("deploy", deployFolder(t, "policy.yaml", template)+"/policy.yaml", "--stack", "policy")
		put(objects, "results/final").Fails(t, denied, "explicit deny in a resource-based policy")
		put(objects, "results/3").OK(t)
		m.Run("destroy", "policy")
		put(objects, "results/final").OK(t)

		apitest.Call(identities.PutRolePermissionsBoundary(ctx, &iam.PutRolePermissionsBoundaryInput{
			RoleName: new(rig.Role), PermissionsBoundary: new("arn:aws:iam::aws:policy/AmazonS3FullAccess"),
		})).OK(t)
		put(objects, "results/4").OK(t)
		readSecret().Fails(t, secretDenied, "no permissions boundary allows")
	})

	t.Run("the login node has only what every group has", func(t *testing.T) {
		const other = "arn:aws:iam::111122223333:instance-profile/AWSPCS-other"
		m.Run("adopt", other)
		c.CreateGroup("other", 0, 1, func(in *pcs.CreateComputeNodeGroupInput) { in.IamInstanceProfileArn = new(other) })
		put(objects, "results/5").OK(t)
		put(s3.NewFromConfig(login), "results/5").Fails(t, denied, "AWSPCS-other")
	})
	equal(t, "the node's instance", c.Nodes()[0].InstanceID, instance)
}
