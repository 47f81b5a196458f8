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
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/provider/memory"
)

func TestLaunchTemplateVersions(t *testing.T) {
	w := newWorld(t)
	w.create("T", "EC2::LaunchTemplate", `{"LaunchTemplateData": {"KeyName": "a", "MetadataOptions": {"HttpPutResponseHopLimit": "2"}}}`)
	w.update("T", `{"TagSpecifications": [{"Tags": [{"Key": "a"}]}]}`)
	apitest.Equal(t, "after tagging", w.resolve("${T.LatestVersionNumber}"), "1")
	w.update("T", `{"LaunchTemplateData": {"UserData": "ZWNobw==", "InstanceMarketOptions": {"SpotOptions": {"ValidUntil": "Tue, 01 Jan 2030 00:00:00 GMT"}}}}`)
	apitest.Equal(t, "latest and default", w.resolve("${T.LatestVersionNumber} ${T.DefaultVersionNumber}"), "2 1")
	for version, want := range map[string][]string{"1": {"KeyName", "MetadataOptions"}, "2": {"UserData", "InstanceMarketOptions"}} {
		apitest.Equal(t, "version "+version, look(w, func(tx *store.Tx, region, id string) (*ec2.LaunchTemplateVersion, error) {
			return ec2.ResolveLaunchTemplate(tx, region, id, version)
		}, "${T}").Data.Fields(), want)
	}
}

func TestPrivateKeyGoesWithItsResource(t *testing.T) {
	w := newWorld(t)
	w.create("Key", "EC2::KeyPair", `{"KeyName": "admin"}`)
	private := look(w, ssm.GetParameter, "/ec2/keypair/${Key.KeyPairId}")
	signer := apitest.Call(ssh.ParsePrivateKey([]byte(private.Value))).OK(t)
	public := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
	apitest.Equal(t, "the public half", look(w, ec2.GetKeyPair, "${Key}").PublicKey, public+" admin")
	apitest.Equal(t, "type", private.Type, ssm.ParameterSecureString)

	w.create("Imported", "EC2::KeyPair", `{"KeyName": "copy", "PublicKeyMaterial": "`+public+`"}`)
	w.ok(w.db.Update(t.Context(), func(tx *store.Tx) error { return ec2.DeleteKeyPair(tx, region, w.resolve("${Key.KeyPairId}")) }))
	w.ok(errors.Join(w.delete(w.call("Key")), w.delete(w.call("Imported"))))
	apitest.Equal(t, "rows left", w.rows(), nil)
}

func TestSecurityGroupRules(t *testing.T) {
	w := newWorld(t)
	expect := func(when string, want ...string) {
		t.Helper()
		var got []string
		for _, r := range look(w, ec2.GetSecurityGroup, "${G}").Rules {
			got = append(got, r.String())
		}
		apitest.Equal(t, when, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	}
	const (
		ssh, sshRule     = `{"IpProtocol": 6, "FromPort": "22", "ToPort": 22, "CidrIp": "10.0.0.0/8"}`, "protocol tcp, ports 22 to 22, from 10.0.0.0/8"
		https, httpsRule = `{"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443, "CidrIp": "0.0.0.0/0"}`, "protocol tcp, ports 443 to 443, to 0.0.0.0/0"
		defaultRule      = "protocol -1, ports -1 to -1, to 0.0.0.0/0"
	)
	w.create("G", "EC2::SecurityGroup", `{"GroupDescription": "d", "SecurityGroupIngress": [`+ssh+`, `+ssh+`]}`)
	expect("at first", sshRule, defaultRule)
	w.create("Peers", "EC2::SecurityGroupIngress", `{"GroupName": "${G}", "IpProtocol": -1, "SourceSecurityGroupName": "${G}"}`)
	peers := w.resolve("protocol -1, ports -1 to -1, from ${G}")
	w.update("G", `{"SecurityGroupIngress": null, "SecurityGroupEgress": [`+https+`]}`)
	expect("with its own outbound rule", peers, httpsRule)
	w.update("G", `{"SecurityGroupEgress": null}`)
	expect("without it", peers, defaultRule)
	w.create("Out", "EC2::SecurityGroupEgress", `{"GroupId": "${G}", `+https[1:])
	expect("with a lone outbound rule", peers, httpsRule)
	w.ok(w.delete(w.call("Out")))
	expect("without that", peers, defaultRule)
}

func TestRoleKeepsPoliciesOfOtherResources(t *testing.T) {
	w := newWorld(t)
	quoted := string(apitest.Call(json.Marshal(denyAll)).OK(t))
	w.create("R", "IAM::Role", `{"AssumeRolePolicyDocument": `+quoted+`, "Policies": [{"PolicyName": "own", "PolicyDocument": `+allowAll+`}], "Tags": [{"Key": "a"}]}`)
	w.create("P", "IAM::Policy", `{"PolicyName": "other", "PolicyDocument": `+allowAll+`, "Roles": ["${R}"]}`)
	w.create("M", "IAM::ManagedPolicy", `{"PolicyDocument": `+allowAll+`, "Roles": ["${R}"]}`)
	w.update("R", `{"Policies": [{"PolicyName": "renamed", "PolicyDocument": `+allowAll+`}], "Tags": [{"Key": "b", "Value": "2"}]}`)
	role := look(w, func(tx *store.Tx, _, name string) (*iam.Role, error) { return iam.GetRole(tx, name) }, "${R}")
	apitest.Equal(t, "inline", slices.Sorted(maps.Keys(role.InlinePolicies)), []string{"other", "renamed"})
	apitest.Equal(t, "attached", role.AttachedPolicies, []string{w.resolve("${M}")})
	apitest.Equal(t, "tags", role.Tags, map[string]string{"b": "2"})
	apitest.Equal(t, "trust", role.TrustPolicy, denyAll)
	w.ok(errors.Join(w.delete(w.call("R")), w.delete(w.call("P")), w.delete(w.call("M"))))
	apitest.Equal(t, "rows left, with the role deleted first", w.rows(), nil)
}

func TestFileSystemWorkIsFinishedByARepeat(t *testing.T) {
	w := newWorld(t)
	broken := memory.Faults{Shares: errors.New("the disk is broken")}
	shared := func(id string) bool { _, ok := w.shares.Share(region, id); return ok }

	call := w.call("Home")
	w.shares.SetFaults(broken)
	left, err := w.tryCreate(call, "EFS::FileSystem", `{}`)
	w.fails(err, "the disk is broken")
	w.shares.SetFaults(memory.Faults{})
	home := apitest.Call(w.tryCreate(call, "EFS::FileSystem", `{}`)).OK(t)
	apitest.Equal(t, "the failure named the file system", left.Identifier, home.Identifier)
	apitest.Equal(t, "shared", shared(home.Identifier), true)

	call = w.call("Home")
	w.shares.SetFaults(broken)
	w.fails(w.delete(call), "the disk is broken")
	w.shares.SetFaults(memory.Faults{})
	w.ok(w.delete(call))
	apitest.Equal(t, "still shared", shared(home.Identifier), false)
	apitest.Equal(t, "rows left", w.rows(), nil)
}

func TestBucket(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	w.ok(w.buckets.CreateBucket(ctx, "theirs", region))
	left, err := w.tryCreate(w.call("Taken"), "S3::Bucket", `{"BucketName": "theirs"}`)
	w.fails(err, "exists already")
	apitest.Equal(t, "what a rollback is to delete", left.Identifier, "")
	w.ok(w.Delete(ctx, w.call("Taken"), left.typ, "theirs", nil))
	w.ok(w.buckets.DeleteBucket(ctx, "theirs")) // so it was still there

	name := w.create("B", "S3::Bucket", `{"VersioningConfiguration": {"Status": "Enabled"}, "Tags": [{"Key": "a", "Value": "1"}]}`).Ref
	w.update("B", `{"VersioningConfiguration": null, "Tags": [{"Key": "b", "Value": "2"}]}`)
	bucket := apitest.Call(w.buckets.Bucket(ctx, name)).OK(t)
	apitest.Equal(t, "settings", []any{bucket.Versioning, bucket.Tags}, []any{s3.Suspended, map[string]string{"b": "2"}})
	w.ok(w.buckets.DeleteBucket(ctx, name)) // as if a deletion were cut after its first step
	w.ok(w.delete(w.call("B")))
	apitest.Equal(t, "rows left", w.rows(), nil)
}

func TestGeneratedSecret(t *testing.T) {
	w := newWorld(t)
	value := func() string { return look(w, secrets.GetSecret, "${S}").Value }
	w.create("S", "SecretsManager::Secret", `{"GenerateSecretString": {"SecretStringTemplate": "{\"user\": \"a&b\"}", "GenerateStringKey": "password", "ExcludePunctuation": "true"}}`)
	first := value()
	if !regexp.MustCompile(`^\{"password":"[[:alnum:]]{32}","user":"a&b"\}$`).MatchString(first) {
		t.Errorf("got %s", first)
	}
	w.update("S", `{"Description": "LDAP"}`)
	apitest.Equal(t, "after another property's change", value(), first)
	w.update("S", `{"GenerateSecretString": {"PasswordLength": 4, "ExcludeCharacters": "012345678"}}`)
	for _, class := range []string{"^.{4}$", "[a-z]", "[A-Z]", "9", "[[:punct:]]"} {
		if !regexp.MustCompile(class).MatchString(value()) {
			t.Errorf("%q does not match %s", value(), class)
		}
	}
	w.update("S", `{"GenerateSecretString": null, "SecretString": "hunter2"}`)
	apitest.Equal(t, "given", value(), "hunter2")
	apitest.Equal(t, "in the result", strings.Contains(string(w.byName["S"].Properties), "hunter2"), false)
	w.ok(w.delete(w.call("S")))
	apitest.Equal(t, "left anywhere", strings.Contains(strings.Join(w.rows("records", "resources", "resource_tokens"), ""), "hunter2"), false)
}

func TestStackNamesThatOtherNamesMayNotStartWith(t *testing.T) {
	w := newWorld(t)
	w.stack.StackName = "aws-pcs"
	w.create("P", "SSM::Parameter", `{"Type": "String", "Value": "1"}`)
	w.update("P", `{"Tags": {"a": "b"}}`)
	w.update("P", `{"Value": "2"}`)
	apitest.Equal(t, "version", look(w, ssm.GetParameter, "${P}").Version, 2)
	w.stack.StackName = "sg"
	w.create("G", "EC2::SecurityGroup", `{"GroupDescription": "d"}`)
	w.update("G", retag)
	apitest.Equal(t, "name", strings.HasPrefix(look(w, ec2.GetSecurityGroup, "${G}").Name, "CFN-sg-G-"), true)
}

func TestPropertiesWithNoEffectAreNamed(t *testing.T) {
	w := newWorld(t)
	notices := w.create("Home", "EFS::FileSystem", `{"Encrypted": true, "FileSystemTags": []}`).Notices
	apitest.Equal(t, "notices", notices, []string{"Encrypted: has no effect here: a file system is a plain directory on the host's disk"})
}

func TestBadInputMakesNothing(t *testing.T) {
	w := newWorld(t)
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
		left, err := w.tryCreate(w.call("Bad"), bad[0], bad[1])
		w.fails(err, bad[2])
		apitest.Equal(t, bad[0]+" left", left.Identifier, "")
	}
	apitest.Equal(t, "rows", w.rows(), nil)

	route := apitest.Call(w.Schema("AWS::EC2::Route")).OK(t)
	later := resource.Unknown{}
	w.ok(route.Check(map[string]any{"RouteTableId": later, "DestinationCidrBlock": "0.0.0.0/0", "GatewayId": later, "NatGatewayId": later}).Err())
}
