package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/efs"
	"github.com/aws/aws-sdk-go-v2/service/fsx"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/test/rig"
)

const surroundingsTemplate = `
Parameters:
  Greeting: {Type: String}
Resources:
  Vpc: {Type: AWS::EC2::VPC, Properties: {CidrBlock: 10.0.0.0/16}}
  Range: {Type: AWS::EC2::VPCCidrBlock, Properties: {VpcId: !Ref Vpc, CidrBlock: 10.1.0.0/16}}
  Subnet: {Type: AWS::EC2::Subnet, DependsOn: Range, Properties: {VpcId: !Ref Vpc, CidrBlock: 10.1.0.0/18}}
  Gateway: {Type: AWS::EC2::InternetGateway}
  Attached: {Type: AWS::EC2::VPCGatewayAttachment, Properties: {VpcId: !Ref Vpc, InternetGatewayId: !Ref Gateway}}
  Table: {Type: AWS::EC2::RouteTable, Properties: {VpcId: !Ref Vpc}}
  Route: {Type: AWS::EC2::Route, Properties: {RouteTableId: !Ref Table, DestinationCidrBlock: 0.0.0.0/0, GatewayId: !Ref Gateway}}
  Routed: {Type: AWS::EC2::SubnetRouteTableAssociation, Properties: {RouteTableId: !Ref Table, SubnetId: !Ref Subnet}}
  Group: {Type: AWS::EC2::SecurityGroup, Properties: {VpcId: !Ref Vpc, GroupDescription: nodes}}
  Peers: {Type: AWS::EC2::SecurityGroupIngress, Properties: {GroupId: !Ref Group, IpProtocol: -1, SourceSecurityGroupId: !Ref Group}}
  Role:
    Type: AWS::IAM::Role
    Properties:
      Path: /aws-pcs/
      ManagedPolicyArns: ["arn:aws:iam::aws:policy/AmazonSSMReadOnlyAccess"]
      AssumeRolePolicyDocument: {Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}]}
  Profile: {Type: AWS::IAM::InstanceProfile, Properties: {Roles: [!Ref Role]}}
  Key: {Type: AWS::EC2::KeyPair, Properties: {KeyName: admin}}
  KeyId: {Type: AWS::SSM::Parameter, Properties: {Name: /lab/key, Type: String, Value: !GetAtt Key.KeyPairId}}
  Words: {Type: AWS::SSM::Parameter, Properties: {Name: /lab/greeting, Type: String, Value: !Ref Greeting}}
  Password: {Type: AWS::SecretsManager::Secret, Properties: {Name: ldap, Description: !Ref Greeting, GenerateSecretString: {PasswordLength: 20}}}
  Bucket: {Type: AWS::S3::Bucket, Properties: {BucketName: results}}
  Data: {Type: AWS::EFS::FileSystem, Properties: {Encrypted: true}}
  Target: {Type: AWS::EFS::MountTarget, Properties: {FileSystemId: !Ref Data, SubnetId: !Ref Subnet, SecurityGroups: [!Ref Group]}}
  Scratch:
    Type: AWS::FSx::FileSystem
    Properties: {FileSystemType: LUSTRE, StorageCapacity: 1200, SubnetIds: [!Ref Subnet], LustreConfiguration: {DeploymentType: SCRATCH_2}}
  Template:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        KeyName: !Ref Key
        SecurityGroupIds: [!Ref Group]
        UserData:
          Fn::Base64: !Sub |
            #!/bin/sh -e
            mkdir /data /scratch
            mount -t efs ${Data}:/ /data
            mount -t lustre ${Scratch.DNSName}@tcp:/${Scratch.LustreMountName} /scratch
  Cluster:
    Type: AWS::PCS::Cluster
    Properties:
      Name: lab
      Size: SMALL
      Scheduler: {Type: SLURM, Version: "24.11"}
      Networking: {SubnetIds: [!Ref Subnet], SecurityGroupIds: [!Ref Group]}
  Compute:
    Type: AWS::PCS::ComputeNodeGroup
    Properties:
      Name: compute
      ClusterId: !GetAtt Cluster.Id
      AmiId: "{{resolve:ssm:/aws/service/pcs/ami/dlami-base-ubuntu2404/x86_64/latest/ami-id}}"
      CustomLaunchTemplate: {TemplateId: !Ref Template, Version: !GetAtt Template.LatestVersionNumber}
      IamInstanceProfileArn: !GetAtt Profile.Arn
      InstanceConfigs: [{InstanceType: c6i.large}]
      ScalingConfiguration: {MinInstanceCount: 1, MaxInstanceCount: 1}
      SubnetIds: [!Ref Subnet]
`

// accountCensus counts what each service's own API shows.
func accountCensus(t *testing.T, m *rig.Muster) map[string]int {
	ctx, config := t.Context(), m.Config()
	compute, identity := ec2.NewFromConfig(config), iam.NewFromConfig(config)
	return map[string]int{
		"VPCs":         len(apitest.Call(compute.DescribeVpcs(ctx, nil)).OK(t).Vpcs),
		"subnets":      len(apitest.Call(compute.DescribeSubnets(ctx, nil)).OK(t).Subnets),
		"gateways":     len(apitest.Call(compute.DescribeInternetGateways(ctx, nil)).OK(t).InternetGateways),
		"route tables": len(apitest.Call(compute.DescribeRouteTables(ctx, nil)).OK(t).RouteTables),
		"groups":       len(apitest.Call(compute.DescribeSecurityGroups(ctx, nil)).OK(t).SecurityGroups),
		"keys":         len(apitest.Call(compute.DescribeKeyPairs(ctx, nil)).OK(t).KeyPairs),
		"templates":    len(apitest.Call(compute.DescribeLaunchTemplates(ctx, nil)).OK(t).LaunchTemplates),
		"roles":        len(apitest.Call(identity.ListRoles(ctx, nil)).OK(t).Roles),
		"profiles":     len(apitest.Call(identity.ListInstanceProfiles(ctx, nil)).OK(t).InstanceProfiles),
		"EFS":          len(apitest.Call(efs.NewFromConfig(config).DescribeFileSystems(ctx, nil)).OK(t).FileSystems),
		"FSx":          len(apitest.Call(fsx.NewFromConfig(config).DescribeFileSystems(ctx, nil)).OK(t).FileSystems),
		"buckets":      len(apitest.Call(s3.NewFromConfig(config).ListBuckets(ctx, nil)).OK(t).Buckets),
		"parameters":   len(apitest.Call(ssm.NewFromConfig(config).DescribeParameters(ctx, nil)).OK(t).Parameters),
		"secrets":      len(apitest.Call(secretsmanager.NewFromConfig(config).ListSecrets(ctx, nil)).OK(t).SecretList),
	}
}

func TestWhatAStackPutsAroundAClusterWorksAndGoes(t *testing.T) {
	t.Parallel()
	c, ctx := &rig.Cluster{Muster: rig.Start(t, ""), Name: "lab"}, t.Context()
	file := filepath.Join(t.TempDir(), "lab.yaml")
	c.Check(os.WriteFile(file, []byte(surroundingsTemplate), 0o644))
	parameter := func(name string) string {
		return *apitest.Call(ssm.NewFromConfig(c.Config()).GetParameter(ctx, &ssm.GetParameterInput{Name: &name, WithDecryption: new(true)})).OK(t).Parameter.Value
	}
	password := func() string {
		return *apitest.Call(secretsmanager.NewFromConfig(c.Config()).GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: new("ldap")})).OK(t).SecretString
	}

	before := accountCensus(t, c.Muster)
	contains(t, c.Run("deploy", file, "--stack", "s", "-p", "Greeting=hello"), "enforces nothing", "Encrypted")
	added := accountCensus(t, c.Muster)
	for what, count := range before {
		added[what] -= count
	}
	// A VPC brings a route table and a group, a key a parameter, and a cluster a secret.
	apitest.Equal(t, "what the APIs show", added, map[string]int{
		"VPCs": 1, "subnets": 1, "gateways": 1, "route tables": 2, "groups": 2, "keys": 1, "templates": 1, "roles": 1, "profiles": 1,
		"EFS": 1, "FSx": 1, "buckets": 1, "parameters": 3, "secrets": 2,
	})

	first := password()
	c.Run("deploy", file, "--stack", "s", "-p", "Greeting=goodbye")
	apitest.Equal(t, "the password after an update", []any{password(), len(first)}, []any{first, 20})

	privateKey := "/ec2/keypair/" + parameter("/lab/key")
	c.UntilRunning("compute-1")
	contains(t, c.RootSh("compute-1", `
		mountpoint /data; mountpoint /scratch
		(umask 077; cat >/tmp/key <<<'`+parameter(privateKey)+`')
		ssh -i /tmp/key -o IdentitiesOnly=yes -o PreferredAuthentications=publickey -o StrictHostKeyChecking=no ec2-user@localhost 'echo "I am $USER"'
		aws ssm get-parameters-by-path --path /lab --query 'Parameters[].Value' --output text
		aws ssm get-parameter --with-decryption --name `+privateKey+` 2>&1 || true`),
		"/data is a mountpoint", "/scratch is a mountpoint", "I am ec2-user", "goodbye", "not a key pair's private key")

	c.Run("destroy", "s")
	apitest.Equal(t, "what the APIs show afterwards", accountCensus(t, c.Muster), before)
}
