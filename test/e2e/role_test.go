package e2e

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/protocol/apiclient"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/test/rig"
)

// However much its policies allow, a role stays within these limits.
func TestJobsHaveTheInstancesRole(t *testing.T) {
	t.Parallel()
	m, ctx := rig.Start(t, ""), t.Context()
	m.Permit(apitest.Allow("*", "*"))
	c, other := m.Elastic("own", 1, 1), m.CreateCluster("other")
	c.UntilRunning("compute-1")
	instance := c.Nodes()[0].InstanceID
	_, err := secretsmanager.NewFromConfig(m.Config()).CreateSecret(ctx, &secretsmanager.CreateSecretInput{Name: new("licence"), SecretString: new("27000@server")})
	m.Check(err)

	job := c.Sh(`srun bash -ec '
		aws sts get-caller-identity --query Arn --output text
		aws secretsmanager get-secret-value --secret-id licence --query SecretString --output text
		aws ec2 create-tags --resources ` + instance + ` --tags Key=Name,Value=mine'`)
	apitest.Equal(t, "the job's output", job, "arn:aws:sts::000000000000:assumed-role/AWSPCS-test/"+instance+"\n27000@server")
	apitest.Equal(t, "the tagged instance", m.AWS("ec2", "describe-tags", "--filters", "Name=value,Values=mine", "--query", "Tags[].ResourceId"), instance)

	config := c.RoleConfig("srun")
	key := apitest.Call(config.Credentials.Retrieve(ctx)).OK(t)
	role, secrets := pcs.NewFromConfig(config), secretsmanager.NewFromConfig(config)

	own := apitest.Call(role.GetCluster(ctx, &pcs.GetClusterInput{ClusterIdentifier: &c.Name})).OK(t).Cluster
	group := apitest.Call(role.ListComputeNodeGroups(ctx, &pcs.ListComputeNodeGroupsInput{ClusterIdentifier: own.Id})).OK(t).ComputeNodeGroups[0]
	apitest.Call(role.ListTagsForResource(ctx, &pcs.ListTagsForResourceInput{ResourceArn: group.Arn})).OK(t)
	listed := apitest.Call(role.ListClusters(ctx, nil)).OK(t).Clusters
	apitest.Equal(t, "clusters", []any{len(listed), listed[0].Id}, []any{1, own.Id})

	const denied = "AccessDeniedException"
	otherARN := apitest.Call(m.PCS().GetCluster(ctx, &pcs.GetClusterInput{ClusterIdentifier: &other.Name})).OK(t).Cluster.Arn
	apitest.Call(role.GetCluster(ctx, &pcs.GetClusterInput{ClusterIdentifier: &other.Name})).Fails(t, denied, "its own cluster")
	apitest.Call(role.ListQueues(ctx, &pcs.ListQueuesInput{ClusterIdentifier: &other.Name})).Fails(t, denied, "its own cluster")
	apitest.Call(role.ListTagsForResource(ctx, &pcs.ListTagsForResourceInput{ResourceArn: otherARN})).Fails(t, denied, "its own cluster")
	apitest.Call(role.DeleteQueue(ctx, &pcs.DeleteQueueInput{ClusterIdentifier: &c.Name, QueueIdentifier: new("batch")})).Fails(t, denied, "DeleteQueue")
	apitest.Call(role.RegisterComputeNodeGroupInstance(ctx, &pcs.RegisterComputeNodeGroupInstanceInput{ClusterIdentifier: &c.Name, BootstrapId: &instance})).
		Fails(t, denied, "RegisterComputeNodeGroupInstance")
	apitest.Call(secrets.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: own.SlurmConfiguration.AuthKey.SecretArn})).Fails(t, denied, "Slurm key")
	apitest.Equal(t, "secrets", len(apitest.Call(secrets.ListSecrets(ctx, nil)).OK(t).SecretList), 1)

	makeKeptObject(t, m, "true")
	apitest.Call(m.PCS().TagResource(ctx, &pcs.TagResourceInput{ResourceArn: group.Arn, Tags: map[string]string{"muster:on-shutdown": "s3://kept/note"}})).OK(t)
	objects := s3.NewFromConfig(config, func(o *s3.Options) { o.UsePathStyle = true })
	apitest.Call(objects.PutObject(ctx, &s3.PutObjectInput{Bucket: new("kept"), Key: new("result")})).OK(t)
	apitest.Call(objects.PutObject(ctx, &s3.PutObjectInput{Bucket: new("kept"), Key: new("note")})).Fails(t, "AccessDenied", "as root")
	apitest.Call(m.PCS().UntagResource(ctx, &pcs.UntagResourceInput{ResourceArn: group.Arn, TagKeys: []string{"muster:on-shutdown"}})).OK(t)

	musterAPI := apiclient.Client{SigningName: link.SigningName, Target: link.Target, Access: apiclient.Access{
		Endpoint: *config.BaseEndpoint, Region: config.Region, AccessKeyID: key.AccessKeyID, SecretAccessKey: key.SecretAccessKey,
	}}
	for _, operation := range []string{link.Operation, "Exec", "GetStatus"} {
		if err := musterAPI.Call(ctx, operation, struct{}{}, nil); !apiclient.IsType(err, denied) {
			t.Errorf("%s gave %v, want %s", operation, err, denied)
		}
	}

	m.AWS("ec2", "terminate-instances", "--instance-ids", instance)
	apitest.Call(sts.NewFromConfig(config).GetCallerIdentity(ctx, nil)).Fails(t, "InvalidClientTokenId")
}
