package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	cfn "github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

// functionStack is a stack of one of the templates in testdata/functions.
type functionStack struct {
	t                  *testing.T
	m                  *rig.Muster
	name, id, template string
}

func (s *functionStack) client() *cloudformation.Client {
	return cloudformation.NewFromConfig(s.m.Config())
}

func functionParameters(pairs []string) (all []cfn.Parameter) {
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, cfn.Parameter{ParameterKey: &pair[0], ParameterValue: &pair[1]})
	}
	return all
}

func createFunctionStack(t *testing.T, m *rig.Muster, name, file string, parameters ...string) *functionStack {
	t.Helper()
	s := &functionStack{t: t, m: m, name: name, template: string(apitest.Call(os.ReadFile("testdata/functions/" + file)).OK(t))}
	s.id = *apitest.Call(s.client().CreateStack(t.Context(), &cloudformation.CreateStackInput{
		StackName: &name, TemplateBody: &s.template, Parameters: functionParameters(parameters), Capabilities: []cfn.Capability{cfn.CapabilityCapabilityNamedIam},
	})).OK(t).StackId
	return s
}

// await returns the outputs of the stack once it is at rest.
func (s *functionStack) await(want cfn.StackStatus) map[string]string {
	s.t.Helper()
	var stack cfn.Stack
	rig.Until(s.t, s.name+" to come to rest", func() string {
		stack = apitest.Call(s.client().DescribeStacks(s.t.Context(), &cloudformation.DescribeStacksInput{StackName: &s.id})).OK(s.t).Stacks[0]
		if status := string(stack.StackStatus); strings.HasSuffix(status, "IN_PROGRESS") {
			return status
		}
		return ""
	})
	if stack.StackStatus != want {
		s.t.Fatalf("%s is %s, want %s:\n%s", s.name, stack.StackStatus, want, s.reasons())
	}
	outputs := map[string]string{}
	for _, output := range stack.Outputs {
		outputs[*output.OutputKey] = *output.OutputValue
	}
	return outputs
}

func (s *functionStack) reasons() string {
	var all []string
	for _, event := range apitest.Call(s.client().DescribeStackEvents(s.t.Context(), &cloudformation.DescribeStackEventsInput{StackName: &s.id})).OK(s.t).StackEvents {
		all = append(all, aws.ToString(event.ResourceStatusReason))
	}
	return strings.Join(all, "\n")
}

func (s *functionStack) update(parameters ...string) map[string]string {
	s.t.Helper()
	apitest.Call(s.client().UpdateStack(s.t.Context(), &cloudformation.UpdateStackInput{
		StackName: &s.name, TemplateBody: &s.template, Parameters: functionParameters(parameters),
	})).OK(s.t)
	return s.await(cfn.StackStatusUpdateComplete)
}

func (s *functionStack) delete() {
	s.t.Helper()
	apitest.Call(s.client().DeleteStack(s.t.Context(), &cloudformation.DeleteStackInput{StackName: &s.name})).OK(s.t)
	s.await(cfn.StackStatusDeleteComplete)
}

// functionDiary returns the objects of the bucket "diary" whose keys have a prefix, oldest first.
func functionDiary(t *testing.T, m *rig.Muster, prefix string) (entries []string) {
	t.Helper()
	client := s3.NewFromConfig(m.Config())
	for _, object := range apitest.Call(client.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: new("diary"), Prefix: &prefix})).OK(t).Contents {
		body := apitest.Call(client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("diary"), Key: object.Key})).OK(t).Body
		entries = append(entries, string(apitest.Call(io.ReadAll(body)).OK(t)))
		_ = body.Close()
	}
	return entries
}

func startWithDiary(t *testing.T) *rig.Muster {
	m := rig.Start(t, "")
	apitest.Call(s3.NewFromConfig(m.Config()).CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("diary")})).OK(t)
	return m
}

func functionTasks(t *testing.T, m *rig.Muster) []string {
	return apitest.Call(filepath.Glob(filepath.Join(statedir.Dir(m.Home).ProviderDir(), "instances", "task-*"))).OK(t)
}

const diaristFunction = `
import json, time, urllib.request, boto3

def handler(event, context):
    given, old = event["ResourceProperties"], event.get("OldResourceProperties", {})
    entry = [event["RequestType"], event.get("PhysicalResourceId"), old.get("Size"), given["Size"], given["Enabled"]]
    boto3.client("s3").put_object(Bucket="diary", Key=f"life/{time.time_ns()}", Body=json.dumps(entry))
    answer = {name: event[name] for name in ("StackId", "RequestId", "LogicalResourceId")}
    answer.update(Status="SUCCESS", PhysicalResourceId=given["Name"], Data={"Report": int(given["Size"]) * 10})
    urllib.request.urlopen(urllib.request.Request(event["ResponseURL"], json.dumps(answer).encode(), method="PUT"))
`

const forbiddenFunction = `
import boto3, botocore.exceptions, cfnresponse

def handler(event, context):
    pcs, secrets, ssm, ec2, stacks = map(boto3.client, ["pcs", "secretsmanager", "ssm", "ec2", "cloudformation"])
    slurm_key = event["ResourceProperties"]["Name"]
    private_key = "/ec2/keypair/" + ec2.describe_key_pairs()["KeyPairs"][0]["KeyPairId"]
    report = []
    for call, arguments in [
        (secrets.get_secret_value, dict(SecretId=slurm_key)),
        (secrets.put_secret_value, dict(SecretId=slurm_key, SecretString="mine")),
        (secrets.delete_secret, dict(SecretId=slurm_key, ForceDeleteWithoutRecovery=True)),
        (ssm.get_parameter, dict(Name=private_key, WithDecryption=True)),
        (ssm.delete_parameter, dict(Name=private_key)),
        (ec2.create_key_pair, dict(KeyName="another")),
        (pcs.delete_cluster, dict(clusterIdentifier="samples")),
        (stacks.delete_stack, dict(StackName="forbidden")),
        (boto3.client("cloudcontrol").delete_resource, dict(TypeName="AWS::PCS::Cluster", Identifier="samples")),
        (boto3.client("sts").assume_role, dict(RoleArn="arn:aws:iam::000000000000:role/admin", RoleSessionName="mine")),
        (stacks.describe_stacks, dict(StackName="forbidden")),
    ]:
        try:
            call(**arguments)
            report.append(call.__name__ + " allowed")
        except botocore.exceptions.ClientError as error:
            report.append(call.__name__ + " " + error.response["Error"]["Code"])
    cfnresponse.send(event, context, cfnresponse.SUCCESS, {"Report": ", ".join(report)})
`

func TestCustomResources(t *testing.T) {
	t.Parallel()
	m := startWithDiary(t)

	t.Run("look-ups", func(t *testing.T) {
		t.Parallel()
		s := createFunctionStack(t, m, "lookups", "lookups.yaml")
		outputs := s.await(cfn.StackStatusCreateComplete)
		equal(t, "what the function found", outputs["Facts"], "arn:aws:sts::000000000000:assumed-role/lookups/survey blue true us-east-1a true true 0 256 true")
		shown := m.Run("stacks", "lookups")
		contains(t, shown, "AWS would refuse its function's call of ec2:CreatePlacementGroup: the role lookups")
		equal(t, "calls that AWS would refuse", strings.Count(shown, "AWS would refuse its function's call"), 1)
		placementGroups := func() int {
			return len(apitest.Call(ec2.NewFromConfig(m.Config()).DescribePlacementGroups(t.Context(), nil)).OK(t).PlacementGroups)
		}
		equal(t, "placement groups", placementGroups(), 1)
		s.delete()
		equal(t, "placement groups", placementGroups(), 0)

		c := m.CreateCluster("samples")
		c.CreateGroup("sample", 1, 1, func(in *pcs.CreateComputeNodeGroupInput) { in.AmiId = new(outputs["Image"]) })
		c.UntilRunning("sample-1")
		contains(t, m.Run("status"), "nodes run the stock image")

		createFunctionStack(t, m, "key", "key.yaml").await(cfn.StackStatusCreateComplete)
		slurmKey := apitest.Call(m.PCS().GetCluster(t.Context(), &pcs.GetClusterInput{ClusterIdentifier: &c.Name})).OK(t).Cluster.SlurmConfiguration.AuthKey.SecretArn
		report := createFunctionStack(t, m, "forbidden", "one.yaml", "Code", forbiddenFunction, "Name", *slurmKey).await(cfn.StackStatusCreateComplete)["Report"]
		apitest.Equal(t, "the calls", strings.Split(report, ", "), []string{
			"get_secret_value AccessDeniedException", "put_secret_value InvalidRequestException", "delete_secret InvalidRequestException",
			"get_parameter AccessDeniedException", "delete_parameter AccessDeniedException", "create_key_pair UnauthorizedOperation",
			"delete_cluster AccessDeniedException", "delete_stack AccessDenied", "delete_resource AccessDeniedException", "assume_role AccessDenied",
			"describe_stacks allowed",
		})
	})

	t.Run("update, replacement and delete", func(t *testing.T) {
		t.Parallel()
		s := createFunctionStack(t, m, "life", "one.yaml", "Code", diaristFunction)
		equal(t, "created", fmt.Sprint(s.await(cfn.StackStatusCreateComplete)), "map[Report:10 Thing:first]")
		equal(t, "updated", fmt.Sprint(s.update("Code", diaristFunction, "Size", "2")), "map[Report:20 Thing:first]")
		equal(t, "replaced", fmt.Sprint(s.update("Code", diaristFunction, "Size", "3", "Name", "second")), "map[Report:30 Thing:second]")
		s.delete()
		apitest.Equal(t, "the requests", functionDiary(t, m, "life/"), []string{
			`["Create", null, null, "1", "true"]`,
			`["Update", "first", "1", "2", "true"]`,
			`["Update", "first", "2", "3", "true"]`, `["Delete", "first", null, "2", "true"]`,
			`["Delete", "second", null, "3", "true"]`,
		})
	})

	t.Run("failures", func(t *testing.T) {
		t.Parallel()
		for i, test := range []struct {
			body, timeout string
			want          []string
		}{
			{`print(event, json.dumps(event)); event["Zone"]`, "900", []string{"raised an exception before it answered: KeyError: 'Zone'", `'Password': '****'`, `"Password": "****"`, "line 5"}},
			{`print("chatter\n" * 100_000, "last words")`, "900", []string{"returned without answering the Create request", "last words"}},
			{`time.sleep(900)`, "2", []string{"Timeout of 2 s", `index.py", line 5 in handler`}},
			{`b"x" * (300 << 20)`, "900", []string{"MemorySize of 128 MB"}},
			{`cfnresponse.send(event, context, cfnresponse.FAILED, {"Error": "no zone"}, reason=KeyError("why"))`, "900", []string{"answered FAILED: 'why'", "no zone"}},
		} {
			code := "import json, time, cfnresponse\ndef handler(event, context):\n" +
				"    if event['RequestType'] == 'Delete':\n        return cfnresponse.send(event, context, cfnresponse.SUCCESS, {})\n    " + test.body
			s := createFunctionStack(t, m, fmt.Sprint("failure", i), "one.yaml", "Code", code, "Timeout", test.timeout)
			s.await(cfn.StackStatusRollbackComplete)
			contains(t, s.reasons(), test.want...)
			log := apitest.Call(os.ReadFile(statedir.Dir(m.Home).LogPath())).OK(t)
			equal(t, "the password shows", strings.Contains(s.reasons()+string(log), "2-secret"), false)
		}
	})

	t.Run("CDK's emptying of a bucket", func(t *testing.T) {
		t.Parallel()
		client, object := s3.NewFromConfig(m.Config()), s3.PutObjectInput{Bucket: new("emptied"), Key: new("results")}
		s := createFunctionStack(t, m, "cdk", "cdk.yaml", "AutoDelete", "true")
		s.await(cfn.StackStatusCreateComplete)
		for range 2 {
			apitest.Call(client.PutObject(t.Context(), &object)).OK(t)
		}
		s.update("AutoDelete", "false")
		apitest.Call(client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: object.Bucket, Key: object.Key})).OK(t)
		s.update("AutoDelete", "true")
		s.delete()
		apitest.Call(client.HeadBucket(t.Context(), &s3.HeadBucketInput{Bucket: object.Bucket})).Fails(t, "NotFound")
	})
}

// survivorFunction hangs the first time that it is called. The second time it
// reports all the ways out that it has, without trying any.
const survivorFunction = `
import os, socket, time, boto3, cfnresponse

def handler(event, context):
    s3 = boto3.client("s3")
    s3.put_object(Bucket="diary", Key=f"calls/{time.time_ns()}", Body=event["RequestId"])
    if s3.list_objects_v2(Bucket="diary")["KeyCount"] == 1:
        time.sleep(900)
    cfnresponse.send(event, context, cfnresponse.SUCCESS, {"Report": repr(dict(
        user=os.getuid(),
        links=[line.split(":")[0].strip() for line in open("/proc/net/dev") if ":" in line],
        routes=open("/proc/net/route").readlines()[1:],
        name_servers=open("/etc/resolv.conf").read(),
    ))})
`

// It is not parallel, as nat changes the rules of the test run's namespace.
func TestAFunctionIsCalledAgainAfterACrashAndHasNoWayOut(t *testing.T) {
	m := startWithDiary(t)
	s := createFunctionStack(t, m, "survivor", "one.yaml", "Code", survivorFunction, "Timeout", "900")
	rig.UntilEqual(t, "the calls", "1", func() string { return fmt.Sprint(len(functionDiary(t, m, "calls/"))) })
	equal(t, "containers", len(functionTasks(t, m)), 1)
	m.Kill()
	rig.UntilEqual(t, "containers with no server", "[]", func() string { return fmt.Sprint(functionTasks(t, m)) })

	m.Up("--egress", "nat")
	equal(t, "what the function has under nat", s.await(cfn.StackStatusCreateComplete)["Report"], "{'user': 65534, 'links': ['lo'], 'routes': [], 'name_servers': ''}")
	calls := functionDiary(t, m, "calls/")
	apitest.Equal(t, "the RequestIds", calls, []string{calls[0], calls[0]})
}
