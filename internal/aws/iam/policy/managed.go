package policy

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// grant allows some actions on one resource, or on all if that is empty.
type grant struct{ actions, resource string }

const (
	readObjects      = "s3:Get* s3:List* s3:Describe*"
	lookUpNetworks   = "ec2:DescribeSecurityGroups ec2:DescribeSubnets ec2:DescribeVpcs"
	lookUpEFSNetwork = lookUpNetworks + " ec2:DescribeAvailabilityZones ec2:DescribeNetworkInterfaces ec2:DescribeVpcAttribute"
	readEFS          = "elasticfilesystem:Describe* elasticfilesystem:ListTagsForResource"
	readParameters   = "ssm:Describe* ssm:Get* ssm:List*"
	readStacks       = "cloudformation:Describe* cloudformation:Get* cloudformation:List*"
	readIAM          = "iam:Get* iam:List*"
	agentsParameters = "arn:*:ssm:*:*:parameter/AmazonCloudWatch-*"
)

// managed is our own wording of AWS's common managed policies, by path and name.
// Each has only what bears on calls that Muster serves a role, which may be nothing.
func managed() map[string][]grant {
	all := func(actions ...string) []grant { return []grant{{actions: strings.Join(actions, " ")}} }
	return map[string][]grant{
		"AdministratorAccess": all("*"),
		"PowerUserAccess":     all("cloudformation:* ec2:* elasticfilesystem:* fsx:* pcs:* s3:* secretsmanager:* ssm:* iam:ListRoles"),
		"ReadOnlyAccess": all(readObjects, readEFS, readParameters, readStacks, readIAM,
			"ec2:Describe* fsx:Describe* fsx:List* pcs:Get* pcs:List* secretsmanager:Describe* secretsmanager:List*"),

		"AWSPCSComputeNodePolicy": all("pcs:RegisterComputeNodeGroupInstance"),

		"AmazonS3FullAccess":     all("s3:*"),
		"AmazonS3ReadOnlyAccess": all(readObjects),

		"AmazonEC2FullAccess":     all("ec2:*"),
		"AmazonEC2ReadOnlyAccess": all("ec2:Describe*"),

		"AmazonSSMFullAccess":             all("ssm:*"),
		"AmazonSSMReadOnlyAccess":         all(readParameters),
		"AmazonSSMManagedInstanceCore":    all("ssm:GetParameter ssm:GetParameters"),
		"AmazonSSMDirectoryServiceAccess": nil,
		"AmazonSSMPatchAssociation":       nil,
		"service-role/AmazonEC2RoleforSSM": all("ssm:GetParameters s3:GetObject s3:PutObject s3:GetBucketLocation s3:GetEncryptionConfiguration",
			"s3:ListBucket s3:ListBucketMultipartUploads s3:ListMultipartUploadParts s3:AbortMultipartUpload"),

		"SecretsManagerReadWrite":               all("secretsmanager:* cloudformation:DescribeStacks cloudformation:DescribeStackResource", lookUpNetworks),
		"AWSSecretsManagerClientReadOnlyAccess": all("secretsmanager:GetSecretValue secretsmanager:DescribeSecret"),

		"AmazonElasticFileSystemFullAccess":            all("elasticfilesystem:*", lookUpEFSNetwork),
		"AmazonElasticFileSystemReadOnlyAccess":        all(readEFS, lookUpEFSNetwork),
		"AmazonElasticFileSystemClientFullAccess":      all("elasticfilesystem:DescribeMountTargets"),
		"AmazonElasticFileSystemClientReadOnlyAccess":  all("elasticfilesystem:DescribeMountTargets"),
		"AmazonElasticFileSystemClientReadWriteAccess": all("elasticfilesystem:DescribeMountTargets"),
		"AmazonElasticFileSystemsUtils":                all("elasticfilesystem:DescribeMountTargets ec2:DescribeAvailabilityZones ssm:GetParameter ssm:GetParameters"),
		"AmazonFSxFullAccess":                          all("fsx:*"),
		"AmazonFSxReadOnlyAccess":                      all("fsx:Describe* fsx:ListTagsForResource"),

		"CloudWatchAgentServerPolicy": {{actions: "ec2:DescribeTags"}, {"ssm:GetParameter", agentsParameters}},
		"CloudWatchAgentAdminPolicy":  {{actions: "ec2:DescribeTags"}, {"ssm:GetParameter", agentsParameters}},
		"CloudWatchLogsFullAccess":    nil,
		"CloudWatchReadOnlyAccess":    nil,

		"AmazonEC2ContainerRegistryPowerUser": nil,
		"AmazonEC2ContainerRegistryPullOnly":  nil,
		"AmazonEC2ContainerRegistryReadOnly":  nil,
		"AmazonPrometheusRemoteWriteAccess":   nil,
		"AWSXRayDaemonWriteAccess":            nil,
		"EC2InstanceProfileForImageBuilder":   {{"s3:GetObject", "arn:*:s3:::ec2imagebuilder*"}},

		"AWSCloudFormationReadOnlyAccess":              all(readStacks),
		"IAMReadOnlyAccess":                            all(readIAM),
		"AWSLambdaExecute":                             all("s3:GetObject s3:PutObject"),
		"service-role/AWSLambdaBasicExecutionRole":     nil,
		"service-role/AWSLambdaVPCAccessExecutionRole": all("ec2:DescribeNetworkInterfaces ec2:DescribeSubnets"),
	}
}

// ManagedNames returns the names, with their paths, of the managed policies that Muster has a wording for.
func ManagedNames() []string { return slices.Sorted(maps.Keys(managed())) }

// Managed returns the document of one of AWS's managed policies, named as after "policy/" in its ARN.
// One that is not known has no statements.
func Managed(name string) (document string, known bool) {
	type allow struct {
		Effect   string
		Action   []string
		Resource string
	}
	grants, known := managed()[name]
	statements := []allow{}
	for _, g := range grants {
		if g.resource == "" {
			g.resource = "*"
		}
		statements = append(statements, allow{"Allow", strings.Fields(g.actions), g.resource})
	}
	text, _ := json.Marshal(struct { // it is plain data
		Version   string
		Statement []allow
	}{currentVersion, statements})
	return string(text), known
}
