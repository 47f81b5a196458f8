package awstypes_test

import (
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/iam"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/aws/secrets"
	"github.com/muster-hpc/muster/internal/aws/ssm"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/provider/memory"
)

func TestLaunchTemplateVersions(t *testing.T) {
	f := newFixture(t)
	f.create("T", "EC2::LaunchTemplate", `{"LaunchTemplateData": {"KeyName": "a", "MetadataOptions": {"HttpPutResponseHopLimit": "2"}}}`)
	f.update("T", `{"TagSpecifications": [{"Tags": [{"Key": "a"}]}]}`)
	apitest.Equal(t, "after tagging", f.resolve("${T.LatestVersionNumber}"), "1")
	f.update("T", `{"LaunchTemplateData": {"UserData": "ZWNobw==", "InstanceMarketOptions": {"SpotOptions": {"ValidUntil": "Tue, 01 Jan 2030 00:00:00 GMT"}}}}`)
	apitest.Equal(t, "latest and default", f.resolve("${T.LatestVersionNumber} ${T.DefaultVersionNumber}"), "2 1")
	for version, want := range map[string][]string{"1": {"KeyName", "MetadataOptions"}, "2": {"UserData", "InstanceMarketOptions"}} {
		apitest.Equal(t, "version "+version, look(f, func(tx *store.Tx, region, id string) (*ec2.LaunchTemplateVersion, error) {
			return ec2.ResolveLaunchTemplate(tx, region, id, version)
		}, "${T}").Data.Fields(), want)
	}
}

func TestPrivateKeyGoesWithItsResource(t *testing.T) {
	f := newFixture(t)
	f.create("Key", "EC2::KeyPair", `{"KeyName": "admin"}`)
	private := look(f, ssm.GetParameter, "/ec2/keypair/${Key.KeyPairId}")
	signer := apitest.Call(ssh.ParsePrivateKey([]byte(private.Value))).OK(t)
	public := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
	apitest.Equal(t, "the public half", look(f, ec2.GetKeyPair, "${Key}").PublicKey, public+" admin")
	apitest.Equal(t, "type", private.Type, ssm.ParameterSecureString)

	f.create("Imported", "EC2::KeyPair", `{"KeyName": "copy", "PublicKeyMaterial": "`+public+`"}`)
	f.ok(f.db.Update(t.Context(), func(tx *store.Tx) error { return ec2.DeleteKeyPair(tx, region, f.resolve("${Key.KeyPairId}")) }))
	f.ok(errors.Join(f.delete(f.call("Key")), f.delete(f.call("Imported"))))
	apitest.Equal(t, "rows left", f.rows(), nil)
}

func TestSecurityGroupRules(t *testing.T) {
	f := newFixture(t)
	expect := func(when string, want ...string) {
		t.Helper()
		var got []string
		for _, r := range look(f, ec2.GetSecurityGroup, "${G}").Rules {
			got = append(got, r.String())
		}
		apitest.Equal(t, when, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	}
	const (
		ssh, sshRule     = `{"IpProtocol": 6, "FromPort": "22", "ToPort": 22, "CidrIp": "10.0.0.0/8"}`, "protocol tcp, ports 22 to 22, from 10.0.0.0/8"
		https, httpsRule = `{"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443, "CidrIp": "0.0.0.0/0"}`, "protocol tcp, ports 443 to 443, to 0.0.0.0/0"
		defaultRule      = "protocol -1, ports -1 to -1, to 0.0.0.0/0"
	)
	f.create("G", "EC2::SecurityGroup", `{"GroupDescription": "d", "SecurityGroupIngress": [`+ssh+`, `+ssh+`]}`)
	expect("at first", sshRule, defaultRule)
	f.create("Peers", "EC2::SecurityGroupIngress", `{"GroupName": "${G}", "IpProtocol": -1, "SourceSecurityGroupName": "${G}"}`)
	peers := f.resolve("protocol -1, ports -1 to -1, from ${G}")
	f.update("G", `{"SecurityGroupIngress": null, "SecurityGroupEgress": [`+https+`]}`)
	expect("with its own outbound rule", peers, httpsRule)
	f.update("G", `{"SecurityGroupEgress": null}`)
	expect("without it", peers, defaultRule)
	f.create("Out", "EC2::SecurityGroupEgress", `{"GroupId": "${G}", `+https[1:])
	expect("with a lone outbound rule", peers, httpsRule)
	f.ok(f.delete(f.call("Out")))
	expect("without that", peers, defaultRule)
}

func TestRoleKeepsPoliciesOfOtherResources(t *testing.T) {
	f := newFixture(t)
	quoted := string(apitest.Call(json.Marshal(denyAll)).OK(t))
	f.create("R", "IAM::Role", `{"AssumeRolePolicyDocument": `+quoted+`, "Policies": [{"PolicyName": "own", "PolicyDocument": `+allowAll+`}], "Tags": [{"Key": "a"}]}`)
	f.create("P", "IAM::Policy", `{"PolicyName": "other", "PolicyDocument": `+allowAll+`, "Roles": ["${R}"]}`)
	f.create("M", "IAM::ManagedPolicy", `{"PolicyDocument": `+allowAll+`, "Roles": ["${R}"]}`)
	f.update("R", `{"Policies": [{"PolicyName": "renamed", "PolicyDocument": `+allowAll+`}], "Tags": [{"Key": "b", "Value": "2"}]}`)
	role := look(f, func(tx *store.Tx, _, name string) (*iam.Role, error) { return iam.GetRole(tx, name) }, "${R}")
	apitest.Equal(t, "inline", slices.Sorted(maps.Keys(role.InlinePolicies)), []string{"other", "renamed"})
	apitest.Equal(t, "attached", role.AttachedPolicies, []string{f.resolve("${M}")})
	apitest.Equal(t, "tags", role.Tags, map[string]string{"b": "2"})
	apitest.Equal(t, "trust", role.TrustPolicy, denyAll)
	f.ok(errors.Join(f.delete(f.call("R")), f.delete(f.call("P")), f.delete(f.call("M"))))
	apitest.Equal(t, "rows left, with the role deleted first", f.rows(), nil)
}

func TestFileSystemWorkIsFinishedByARepeat(t *testing.T) {
	f := newFixture(t)
	broken := memory.Faults{Shares: errors.New("the disk is broken")}
	shared := func(id string) bool { _, ok := f.shares.Share(region, id); return ok }

	call := f.call("Home")
	f.shares.SetFaults(broken)
	left, err := f.tryCreate(call, "EFS::FileSystem", `{}`)
	f.fails(err, "the disk is broken")
	f.shares.SetFaults(memory.Faults{})
	home := apitest.Call(f.tryCreate(call, "EFS::FileSystem", `{}`)).OK(t)
	apitest.Equal(t, "the failure named the file system", left.Identifier, home.Identifier)
	apitest.Equal(t, "shared", shared(home.Identifier), true)

	call = f.call("Home")
	f.shares.SetFaults(broken)
	f.fails(f.delete(call), "the disk is broken")
	f.shares.SetFaults(memory.Faults{})
	f.ok(f.delete(call))
	apitest.Equal(t, "still shared", shared(home.Identifier), false)
	apitest.Equal(t, "rows left", f.rows(), nil)
}

func TestBucket(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.ok(f.buckets.CreateBucket(ctx, "theirs", region))
	left, err := f.tryCreate(f.call("Taken"), "S3::Bucket", `{"BucketName": "theirs"}`)
	f.fails(err, "exists already")
	apitest.Equal(t, "what a rollback is to delete", left.Identifier, "")
	f.ok(f.Delete(ctx, f.call("Taken"), left.typ, "theirs", nil))
	f.ok(f.buckets.DeleteBucket(ctx, "theirs")) // so it was still there

	name := f.create("B", "S3::Bucket", `{"VersioningConfiguration": {"Status": "Enabled"}, "Tags": [{"Key": "a", "Value": "1"}]}`).Ref
	f.update("B", `{"VersioningConfiguration": null, "Tags": [{"Key": "b", "Value": "2"}]}`)
	bucket := apitest.Call(f.buckets.Bucket(ctx, name)).OK(t)
	apitest.Equal(t, "settings", []any{bucket.Versioning, bucket.Tags}, []any{s3.Suspended, map[string]string{"b": "2"}})
	f.ok(f.buckets.DeleteBucket(ctx, name)) // as if a deletion were cut after its first step
	f.ok(f.delete(f.call("B")))
	apitest.Equal(t, "rows left", f.rows(), nil)
}

func TestGeneratedSecret(t *testing.T) {
	f := newFixture(t)
	value := func() string { return look(f, secrets.GetSecret, "${S}").Value }
	f.create("S", "SecretsManager::Secret", `{"GenerateSecretString": {"SecretStringTemplate": "{\"user\": \"a&b\"}", "GenerateStringKey": "password", "ExcludePunctuation": "true"}}`)
	first := value()
	if !regexp.MustCompile(`^\{"password":"[[:alnum:]]{32}","user":"a&b"\}$`).MatchString(first) {
		t.Errorf("got %s", first)
	}
	f.update("S", `{"Description": "LDAP"}`)
	apitest.Equal(t, "after another property's change", value(), first)
	f.update("S", `{"GenerateSecretString": {"PasswordLength": 4, "ExcludeCharacters": "012345678"}}`)
	for _, class := range []string{"^.{4}$", "[a-z]", "[A-Z]", "9", "[[:punct:]]"} {
		if !regexp.MustCompile(class).MatchString(value()) {
			t.Errorf("%q does not match %s", value(), class)
		}
	}
	f.update("S", `{"GenerateSecretString": null, "SecretString": "hunter2"}`)
	apitest.Equal(t, "given", value(), "hunter2")
	apitest.Equal(t, "in the result", strings.Contains(string(f.byName["S"].Properties), "hunter2"), false)
	f.ok(f.delete(f.call("S")))
	apitest.Equal(t, "left anywhere", strings.Contains(strings.Join(f.rows("records", "resources", "resource_tokens"), ""), "hunter2"), false)
}

func TestStackNamesThatOtherNamesMayNotStartWith(t *testing.T) {
	f := newFixture(t)
	f.stack.StackName = "aws-pcs"
	f.create("P", "SSM::Parameter", `{"Type": "String", "Value": "1"}`)
	f.update("P", `{"Tags": {"a": "b"}}`)
	f.update("P", `{"Value": "2"}`)
	apitest.Equal(t, "version", look(f, ssm.GetParameter, "${P}").Version, 2)
	f.stack.StackName = "sg"
	f.create("G", "EC2::SecurityGroup", `{"GroupDescription": "d"}`)
	f.update("G", retag)
	apitest.Equal(t, "name", strings.HasPrefix(look(f, ec2.GetSecurityGroup, "${G}").Name, "CFN-sg-G-"), true)
}

func TestPropertiesWithNoEffectAreNamed(t *testing.T) {
	f := newFixture(t)
	notices := f.create("Home", "EFS::FileSystem", `{"Encrypted": true, "FileSystemTags": []}`).Notices
	apitest.Equal(t, "notices", notices, []string{"Encrypted: has no effect here: a file system is a plain directory on the host's disk"})
}

func TestBadInputMakesNothing(t *testing.T) {
	f := newFixture(t)
	subnet := ec2.DefaultSubnets(region)[0].ID
	for _, bad := range [][3]string{
		{"EC2::Instance", `{}`, "login node"},
		{"ElasticLoadBalancingV2::Listener", `{}`, "no load balancers"},
		{"CloudFormation::WaitCondition", `{}`, "DependsOn"},
		{"EC2::NatGateway", `{"SubnetID": "subnet-1"}`, "did you mean SubnetId"},
		{"EC2::NatGateway", `{"SubnetId": "subnet-1"}`, "muster adopt subnet-1"},
		{"EC2::VPC", `{"CidrBlock": "10.0.0.0/16", "Tags": [{"Key": "aws:x"}]}`, "reserved"},
		{"EC2::VPCCidrBlock", `{"VpcId": "` + ec2.DefaultVPCID(region) + `", "CidrBlock": "172.31.8.0/24"}`, "overlaps"},
		{"EC2::Route", `{"RouteTableId": "rtb-1", "DestinationCidrBlock": "0.0.0.0/0"}`, "needs one of GatewayId"},
		{"EC2::SecurityGroup", `{"GroupDescription": "d", "SecurityGroupEgress": [{"IpProtocol": "-1", "CidrIp": "0.0.0.0/0", "CidrIpv6": "::/0"}]}`,
			"SecurityGroupEgress[0].CidrIpv6: cannot be given with CidrIp"},
		{"EC2::SecurityGroup", `{"GroupDescription": "d", "SecurityGroupIngress": [{"IpProtocol": "tcp", "CidrIp": "0.0.0.0/0"}]}`, "FromPort"},
		{"EC2::LaunchTemplate", `{"LaunchTemplateData": {"NetworkInterfaces": [{"Group": []}]}}`, "did you mean Groups"},
		{"EC2::LaunchTemplate", `{"LaunchTemplateData": {"CpuOptions": {"CoreCount": 9999999999}}}`, "CpuOptions.CoreCount"},
		{"EC2::LaunchTemplate", `{"LaunchTemplateData": {"InstanceMarketOptions": {"SpotOptions": {"ValidUntil": "soon"}}}}`, "ValidUntil"},
		{"EC2::LaunchTemplate", `{"LaunchTemplateData": {"UserData": "#!/bin/sh"}}`, "not base64"},
		{"EC2::KeyPair", `{"KeyName": "k", "KeyFormat": "ppk"}`, "puttygen"},
		{"IAM::InstanceProfile", `{"Roles": ["nobody"]}`, "nobody"},
		{"IAM::Role", `{"AssumeRolePolicyDocument": ` + allowAll + `, "ManagedPolicyArns": ["ReadOnlyAccess"]}`, "a policy's ARN"},
		{"FSx::FileSystem", `{"FileSystemType": "LUSTRE", "SubnetIds": ["` + subnet + `"], "LustreConfiguration": {"ImportPath": "s3://a"}}`, "aws s3 sync"},
		{"S3::Bucket", `{"BucketName": "Scripts"}`, "lower-case"},
		{"S3::BucketPolicy", `{"Bucket": "none", "PolicyDocument": {"Statement": []}}`, "no bucket"},
		{"S3::BucketPolicy", `{"Bucket": "none", "PolicyDocument": ` + allowAll + `}`, "Principal"},
		{"SSM::Parameter", `{"Type": "SecureString", "Value": "v"}`, "StringList"},
		{"SecretsManager::Secret", `{"SecretString": "s", "GenerateSecretString": {}}`, "remove one"},
		{"SecretsManager::Secret", `{"GenerateSecretString": {"PasswordLength": 3}}`, "at least 4"},
		{"SecretsManager::Secret", `{"GenerateSecretString": {"GenerateStringKey": "password"}}`, "SecretStringTemplate"},
	} {
		left, err := f.tryCreate(f.call("Bad"), bad[0], bad[1])
		f.fails(err, bad[2])
		apitest.Equal(t, bad[0]+" left", left.Identifier, "")
	}
	apitest.Equal(t, "rows", f.rows(), nil)

	route := apitest.Call(f.Schema("AWS::EC2::Route")).OK(t)
	later := schema.Unknown{}
	f.ok(route.Check(map[string]any{"RouteTableId": later, "DestinationCidrBlock": "0.0.0.0/0", "GatewayId": later, "NatGatewayId": later}).Err())
}
