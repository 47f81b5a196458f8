package awstypes_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/resource/awstypes"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

const (
	allowAll = `{"Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}`
	denyAll  = `{"Statement": [{"Effect": "Deny", "Action": "*", "Resource": "*"}]}`
	retag    = `{"Tags": [{"Key": "Name", "Value": "new"}]}`
)

// everyType has each type at least once, after what it refers to. A change is made in place.
var everyType = []struct{ name, typ, properties, change string }{
	{"Vpc", "EC2::VPC", `{"CidrBlock": "10.0.0.0/16", "Tags": [{"Key": "old", "Value": "x"}]}`, `{"EnableDnsHostnames": true, "Tags": null}`},
	{"Range", "EC2::VPCCidrBlock", `{"VpcId": "${Vpc}", "CidrBlock": "10.1.0.0/16"}`, ""},
	{"Range6", "EC2::VPCCidrBlock", `{"VpcId": "${Vpc}", "AmazonProvidedIpv6CidrBlock": true}`, ""},
	{"Subnet", "EC2::Subnet", `{"VpcId": "${Vpc}", "CidrBlock": "10.1.0.0/18"}`, `{"MapPublicIpOnLaunch": true, "Ipv6CidrBlock": "2001:db8::/64"}`},
	{"Subnet6", "EC2::SubnetCidrBlock", `{"SubnetId": "${Subnet}", "Ipv6CidrBlock": "${Range6.Ipv6CidrBlock}"}`, ""},
	{"Gateway", "EC2::InternetGateway", `{}`, retag},
	{"Spare", "EC2::InternetGateway", `{}`, ""},
	{"Attached", "EC2::VPCGatewayAttachment", `{"VpcId": "${Vpc}", "InternetGatewayId": "${Spare}"}`, `{"InternetGatewayId": "${Gateway}"}`},
	{"Gateway6", "EC2::EgressOnlyInternetGateway", `{"VpcId": "${Vpc}"}`, retag},
	{"Address", "EC2::EIP", `{"Domain": "vpc"}`, retag},
	{"Nat", "EC2::NatGateway", `{"SubnetId": "${Subnet}", "AllocationId": "${Address.AllocationId}"}`, retag},
	{"Table", "EC2::RouteTable", `{"VpcId": "${Vpc}"}`, retag},
	{"OtherTable", "EC2::RouteTable", `{"VpcId": "${Vpc}"}`, ""},
	{"Route", "EC2::Route", `{"RouteTableId": "${Table}", "DestinationCidrBlock": "0.0.0.0/0", "GatewayId": "${Gateway}"}`, `{"GatewayId": null, "NatGatewayId": "${Nat}"}`},
	{"Routed", "EC2::SubnetRouteTableAssociation", `{"SubnetId": "${Subnet}", "RouteTableId": "${OtherTable}"}`, `{"RouteTableId": "${Table}"}`},
	{"Endpoint", "EC2::VPCEndpoint", `{"VpcId": "${Vpc}", "ServiceName": "com.amazonaws.eu-west-1.pcs", "VpcEndpointType": "Interface"}`, `{"SubnetIds": ["${Subnet}"]}`},
	{"Group", "EC2::SecurityGroup", `{"VpcId": "${Vpc}", "GroupDescription": "nodes", "SecurityGroupIngress": [{"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "CidrIp": "10.0.0.0/8"}]}`,
		`{"SecurityGroupIngress": [{"IpProtocol": "-1", "SourceSecurityGroupId": "${Vpc.DefaultSecurityGroup}"}]}`},
	{"In", "EC2::SecurityGroupIngress", `{"GroupId": "${Group}", "IpProtocol": "-1", "SourceSecurityGroupId": "${Group.GroupId}"}`, `{"Description": "peers"}`},
	{"Out", "EC2::SecurityGroupEgress", `{"GroupId": "${Group}", "IpProtocol": "-1", "CidrIp": "0.0.0.0/0"}`, `{"Description": "world"}`},
	{"Placement", "EC2::PlacementGroup", `{"Strategy": "cluster"}`, retag},
	{"Logs", "Logs::LogGroup", `{}`, `{"RetentionInDays": 7}`},
	{"Flow", "EC2::FlowLog", `{"ResourceId": "${Vpc}", "ResourceType": "VPC", "LogGroupName": "${Logs}"}`, retag},
	{"Source", "Logs::DeliverySource", `{"Name": "slurm", "ResourceArn": "arn:aws:pcs:eu-west-1:000000000000:cluster/a"}`, `{"LogType": "PCS_JOBCOMP_LOGS"}`},
	{"Sink", "Logs::DeliveryDestination", `{"Name": "slurm", "DestinationResourceArn": "${Logs.Arn}"}`, retag},
	{"Delivery", "Logs::Delivery", `{"DeliverySourceName": "${Source}", "DeliveryDestinationArn": "${Sink.Arn}"}`, retag},
	{"Managed", "IAM::ManagedPolicy", `{"PolicyDocument": ` + allowAll + `}`, `{"PolicyDocument": ` + denyAll + `}`},
	{"Role", "IAM::Role", `{"AssumeRolePolicyDocument": ` + allowAll + `, "ManagedPolicyArns": ["${Managed}"], "Policies": [{"PolicyName": "a", "PolicyDocument": ` + allowAll + `}]}`,
		`{"Description": "nodes", "ManagedPolicyArns": ["arn:aws:iam::aws:policy/ReadOnlyAccess"], "Policies": [{"PolicyName": "b", "PolicyDocument": ` + denyAll + `}]}`},
	{"Attaching", "IAM::ManagedPolicy", `{"PolicyDocument": ` + allowAll + `}`, `{"Roles": ["${Role}"]}`},
	{"Policy", "IAM::Policy", `{"PolicyName": "c", "PolicyDocument": ` + allowAll + `, "Roles": ["${Role}"]}`, `{"PolicyName": "d"}`},
	{"RolePolicy", "IAM::RolePolicy", `{"PolicyName": "e", "PolicyDocument": ` + allowAll + `, "RoleName": "${Role}"}`, `{"PolicyDocument": ` + denyAll + `}`},
	{"Spot", "IAM::ServiceLinkedRole", `{"AWSServiceName": "spot.amazonaws.com"}`, `{"Description": "spot"}`},
	{"Profile", "IAM::InstanceProfile", `{"Roles": ["${Spot}"]}`, `{"Roles": ["${Role}"]}`},
	{"Key", "EC2::KeyPair", `{"KeyName": "admin", "KeyType": "ed25519"}`, retag},
	{"Template", "EC2::LaunchTemplate", `{"LaunchTemplateData": {"KeyName": "${Key}"}, "TagSpecifications": [{"ResourceType": "launch-template", "Tags": [{"Key": "a"}]}]}`,
		`{"VersionDescription": "second"}`},
	{"Home", "EFS::FileSystem", `{"Encrypted": true}`, `{"ThroughputMode": "elastic", "BackupPolicy": {"Status": "ENABLED"}}`},
	{"Target", "EFS::MountTarget", `{"FileSystemId": "${Home}", "SubnetId": "${Subnet}", "SecurityGroups": []}`, `{"SecurityGroups": ["${Group}"]}`},
	{"Scratch", "FSx::FileSystem", `{"FileSystemType": "LUSTRE", "SubnetIds": ["${Subnet}"], "StorageCapacity": 1200, "LustreConfiguration": {"DeploymentType": "PERSISTENT_2"}}`,
		`{"StorageCapacity": 2400}`},
	{"Zfs", "FSx::FileSystem", `{"FileSystemType": "OPENZFS", "SubnetIds": ["${Subnet}"], "StorageCapacity": 64, "SecurityGroupIds": ["${Group}"],
		"OpenZFSConfiguration": {"DeploymentType": "SINGLE_AZ_1", "ThroughputCapacity": 64, "Options": ["DELETE_CHILD_VOLUMES_AND_SNAPSHOTS"]}}`, retag},
	{"Bucket", "S3::Bucket", `{}`, `{"VersioningConfiguration": {"Status": "Enabled"}}`},
	{"BucketPolicy", "S3::BucketPolicy", `{"Bucket": "${Bucket}", "PolicyDocument": ` + toAll(allowAll) + `}`, `{"PolicyDocument": ` + toAll(denyAll) + `}`},
	{"Parameter", "SSM::Parameter", `{"Type": "String", "Value": "${Scratch.LustreMountName} ${Zfs.RootVolumeId} ${Target.IpAddress}"}`, `{"Value": "two"}`},
	{"Document", "SSM::Document", `{"Content": {"schemaVersion": "2.2"}}`, `{"Content": "schemaVersion: '1.0'"}`},
	{"Secret", "SecretsManager::Secret", `{"GenerateSecretString": {}}`, `{"Description": "LDAP"}`},
	{"Permission", "Lambda::Permission", `{"FunctionName": "f", "Action": "lambda:InvokeFunction", "Principal": "s3.amazonaws.com"}`, ""},
	{"Metadata", "CDK::Metadata", `{"Analytics": "v2:a"}`, `{"Analytics": "v2:b"}`},
	{"Handle", "CloudFormation::WaitConditionHandle", `{}`, ""},
}

// readsAsWritten checks that a read has the last result, and in it each property that was written.
func (f *fixture) readsAsWritten(m *made) {
	f.t.Helper()
	read := apitest.Call(f.Read(f.t.Context(), region, m.typ, m.Identifier)).OK(f.t)
	apitest.Equal(f.t, m.typ+" read", []any{read.Ref, read.Attributes}, []any{m.Ref, m.Attributes})
	got, written := apitest.Call(schema.Decode(read.Properties)).OK(f.t), apitest.Call(schema.Decode(m.properties)).OK(f.t)
	for name, value := range written {
		writeOnly := name == "LaunchTemplateData" || name == "GenerateSecretString"
		if writeOnly {
			value = nil
		}
		if !strings.HasSuffix(name, "Tags") { // these have the stack's too
			apitest.Equal(f.t, m.typ+" "+name, got[name], value)
		}
	}
	if listed := apitest.Call(f.List(f.t.Context(), region, m.typ, nil)).OK(f.t); !slices.Contains(listed, m.Identifier) {
		f.t.Errorf("%s: %s is not among %q", m.typ, m.Identifier, listed)
	}
}

func TestEveryTypeLivesAndLeavesNothing(t *testing.T) {
	f := newFixture(t)
	f.stack.StackTags = map[string]string{"team": "hpc"}
	untried := f.Names()
	for _, r := range everyType {
		call := f.call(r.name)
		m, err := f.tryCreate(call, r.typ, r.properties)
		if err != nil {
			t.Fatalf("%s: %v", r.name, err)
		}
		stored, first := f.rows(), m.Result
		m = apitest.Call(f.tryCreate(call, r.typ, r.properties)).OK(t)
		apitest.Equal(t, r.name+" repeated", []any{m.Identifier, m.Ref, m.Attributes, f.rows()}, []any{first.Identifier, first.Ref, first.Attributes, stored})
		f.readsAsWritten(m)
		untried = slices.DeleteFunc(untried, func(name string) bool { return name == m.typ })
		if r.change == "" {
			continue
		}

		call, properties := f.call(r.name), f.changed(r.name, r.change)
		if _, err := f.Update(t.Context(), call, m.typ, m.Identifier, m.properties, properties); err != nil {
			t.Fatalf("%s: %v", r.name, err)
		}
		stored = f.rows()
		m.Result = apitest.Call(f.Update(t.Context(), call, m.typ, m.Identifier, m.properties, properties)).OK(t)
		m.properties = properties
		apitest.Equal(t, r.name+" updated twice", []any{m.Identifier, m.Ref, f.rows()}, []any{first.Identifier, first.Ref, stored})
		f.readsAsWritten(m)
		for name, shape := range apitest.Call(f.Schema(m.typ)).OK(t).Attributes() {
			if shape.Constant() {
				apitest.Equal(t, r.name+"."+name, m.Attributes[name], first.Attributes[name])
			}
		}
	}
	apitest.Equal(t, "types that the test lacks", untried, []string{})
	if _, shared := f.shares.Share(region, f.resolve("${Home}")); !shared {
		t.Error("the file system has no share")
	}

	for _, r := range slices.Backward(everyType) {
		call, m := f.call(r.name), f.byName[r.name]
		for _, call := range []resource.Call{call, call, f.call(r.name)} {
			if err := f.delete(call); err != nil {
				t.Fatalf("%s: %v", r.name, err)
			}
		}
		if _, err := f.Read(t.Context(), region, m.typ, m.Identifier); !fault.Is(err, fault.KindNotFound) {
			t.Errorf("%s after its deletion: %v", r.name, err)
		}
		if _, shared := f.shares.Share(region, m.Identifier); shared {
			t.Errorf("%s left its share", r.name)
		}
	}
	apitest.Equal(t, "rows left", f.rows(), nil)
}

func TestEveryTypeIsRealOrSaysItIsNotAndIsDocumented(t *testing.T) {
	f := newFixture(t)
	manual := string(apitest.Call(os.ReadFile("../../../../docs/reference/resource-types.md")).OK(t))
	for _, name := range f.Names() {
		schema := apitest.Call(f.Schema(name)).OK(t)
		kind := "real"
		if schema.Notice == awstypes.RecordNotice {
			kind = "record"
		}
		if row := "| `" + strings.TrimPrefix(name, "AWS::") + "` | " + kind + " |"; !strings.Contains(manual, row) {
			t.Errorf("the manual lacks %s", row)
		}
		apitest.Equal(t, name+" has a schema document", json.Valid([]byte(schema.JSON())), true)
	}
}

// toAll makes a bucket's policy of a role's.
func toAll(policy string) string {
	return strings.Replace(policy, `"Effect"`, `"Principal": "*", "Effect"`, 1)
}
