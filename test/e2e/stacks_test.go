package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	cfn "github.com/aws/aws-sdk-go-v2/service/cloudformation"
	cfntypes "github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/efs"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/pcs"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/muster-hpc/muster/internal/server/statedir"
	"github.com/muster-hpc/muster/test/rig"
)

const stackClusterFile = "testdata/stack-cluster.yaml"

// stackRig drives stacks with the Go SDK.
type stackRig struct {
	*rig.Muster
	t *testing.T
}

func startStackRig(t *testing.T) stackRig {
	t.Parallel()
	return stackRig{rig.Start(t, ""), t}
}

// client is new each time, as a connection does not outlive a killed server.
func (r stackRig) client() *cfn.Client { return cfn.NewFromConfig(r.Config()) }

func (r stackRig) clusterTemplate() string {
	body, err := os.ReadFile(stackClusterFile)
	r.Check(err)
	return string(body)
}

func stackParameters(pairs []string) (parameters []cfntypes.Parameter) {
	for pair := range slices.Chunk(pairs, 2) {
		parameters = append(parameters, cfntypes.Parameter{ParameterKey: &pair[0], ParameterValue: &pair[1]})
	}
	return parameters
}

var stackIAM = []cfntypes.Capability{cfntypes.CapabilityCapabilityIam}

// create returns the stack's id at once.
func (r stackRig) create(name, body string, parameters ...string) string {
	r.t.Helper()
	out, err := r.client().CreateStack(r.t.Context(), &cfn.CreateStackInput{StackName: &name, TemplateBody: &body, Parameters: stackParameters(parameters), Capabilities: stackIAM})
	r.Check(err)
	return *out.StackId
}

func (r stackRig) update(id string, parameters ...string) {
	r.t.Helper()
	_, err := r.client().UpdateStack(r.t.Context(), &cfn.UpdateStackInput{StackName: &id, UsePreviousTemplate: new(true), Parameters: stackParameters(parameters), Capabilities: stackIAM})
	r.Check(err)
}

func (r stackRig) delete(id string) error {
	_, err := r.client().DeleteStack(r.t.Context(), &cfn.DeleteStackInput{StackName: &id})
	return err
}

// ends waits for a stack to come to rest, which it must do in a status.
func (r stackRig) ends(id, status string) (stack cfntypes.Stack) {
	r.t.Helper()
	client := r.client()
	rig.Until(r.t, id+" to come to rest", func() string {
		out, err := client.DescribeStacks(r.t.Context(), &cfn.DescribeStacksInput{StackName: &id})
		r.Check(err)
		if stack = out.Stacks[0]; strings.HasSuffix(string(stack.StackStatus), "IN_PROGRESS") {
			return string(stack.StackStatus)
		}
		return ""
	})
	if string(stack.StackStatus) != status {
		r.t.Fatalf("%s is %s, not %s: %s", id, stack.StackStatus, status, aws.ToString(stack.StackStatusReason))
	}
	return stack
}

// events returns a stack's events, newest first.
func (r stackRig) events(client *cfn.Client, id string) (all []cfntypes.StackEvent) {
	for pages := cfn.NewDescribeStackEventsPaginator(client, &cfn.DescribeStackEventsInput{StackName: &id}); pages.HasMorePages(); {
		page, err := pages.NextPage(r.t.Context())
		r.Check(err)
		all = append(all, page.StackEvents...)
	}
	return all
}

func listed[T any](out T, err error) func(stackRig) T {
	return func(r stackRig) T { r.t.Helper(); r.Check(err); return out }
}

// census counts what each service lists, and names the containers on the host.
func (r stackRig) census() string {
	ctx, config := r.t.Context(), r.Config()
	compute, identities := ec2.NewFromConfig(config), iam.NewFromConfig(config)
	counts := map[string]int{
		"VPCs":            len(listed(compute.DescribeVpcs(ctx, nil))(r).Vpcs),
		"subnets":         len(listed(compute.DescribeSubnets(ctx, nil))(r).Subnets),
		"security groups": len(listed(compute.DescribeSecurityGroups(ctx, nil))(r).SecurityGroups),
		"roles":           len(listed(identities.ListRoles(ctx, nil))(r).Roles),
		"profiles":        len(listed(identities.ListInstanceProfiles(ctx, nil))(r).InstanceProfiles),
		"file systems":    len(listed(efs.NewFromConfig(config).DescribeFileSystems(ctx, nil))(r).FileSystems),
		"buckets":         len(listed(s3.NewFromConfig(config).ListBuckets(ctx, nil))(r).Buckets),
		"secrets":         len(listed(secretsmanager.NewFromConfig(config).ListSecrets(ctx, nil))(r).SecretList),
		"parameters":      len(listed(ssm.NewFromConfig(config).DescribeParameters(ctx, nil))(r).Parameters),
	}
	for _, launch := range listed(compute.DescribeLaunchTemplates(ctx, nil))(r).LaunchTemplates {
		counts["launch template versions"] += int(*launch.LatestVersionNumber)
	}
	for _, c := range listed(r.PCS().ListClusters(ctx, nil))(r).Clusters {
		counts["clusters"]++
		counts["groups"] += len(listed(r.PCS().ListComputeNodeGroups(ctx, &pcs.ListComputeNodeGroupsInput{ClusterIdentifier: c.Id}))(r).ComputeNodeGroups)
		counts["queues"] += len(listed(r.PCS().ListQueues(ctx, &pcs.ListQueuesInput{ClusterIdentifier: c.Id}))(r).Queues)
	}
	for host, processes := range r.Agents() {
		counts["containers named "+host] = len(processes)
	}
	return fmt.Sprint(counts)
}

func TestStackDeployedWithTheAWSCLI(t *testing.T) {
	r := startStackRig(t)
	before := r.census()
	deploy := func(flags ...string) string {
		return r.AWS(append([]string{"cloudformation", "deploy", "--stack-name", "cli", "--template-file", stackClusterFile, "--capabilities", "CAPABILITY_IAM"}, flags...)...)
	}
	contains(t, deploy("--tags", "team=fluids"), "Successfully created/updated")
	c := &rig.Cluster{Muster: r.Muster, Name: "cli"}
	equal(t, "the job's node", c.Sh("srun -p batch hostname"), "genone-1")
	cluster := listed(r.PCS().GetCluster(t.Context(), &pcs.GetClusterInput{ClusterIdentifier: &c.Name}))(r).Cluster
	equal(t, "the stack's tag", listed(r.PCS().ListTagsForResource(t.Context(), &pcs.ListTagsForResourceInput{ResourceArn: cluster.Arn}))(r).Tags["team"], "fluids")

	// This replaces the group that the queue uses. The template now goes by way of a bucket.
	r.Upload("empty", "")
	contains(t, deploy("--parameter-overrides", "Generation=two", "--s3-bucket", rig.Bucket), "Successfully created/updated")
	equal(t, "the job's node", c.Sh("srun -p batch hostname"), "gentwo-1")
	equal(t, "Slurm's nodes", c.Sh("sinfo -hN -o %N"), "gentwo-1")
	contains(t, deploy(), "No changes to deploy")

	r.Check(r.delete("cli"))
	r.AWS("cloudformation", "wait", "stack-delete-complete", "--stack-name", "cli")
	equal(t, "what is left", r.census(), strings.Replace(before, "buckets:0", "buckets:1", 1))
}

func TestStackWhoseLastResourceFailsRollsBackToNothing(t *testing.T) {
	r := startStackRig(t)
	before := r.census()
	id := r.create("doomed", r.clusterTemplate(), "Doomed", "yes", "Static", "1")
	contains(t, *r.ends(id, "ROLLBACK_COMPLETE").StackStatusReason, "Last (AWS::EC2::Subnet) could not be created", "192.168.0.0/24")
	equal(t, "the queue was made first", slices.ContainsFunc(r.events(r.client(), id), func(e cfntypes.StackEvent) bool {
		return *e.LogicalResourceId == "Queue" && e.ResourceStatus == cfntypes.ResourceStatusCreateComplete
	}), true)
	equal(t, "what is left", r.census(), before)
}

// killDuring kills and restarts the server as a stack's events reach each of some
// counts. It returns how many of the kills came before the operation's end.
func (r stackRig) killDuring(id string, counts []int, status string) (kills int) {
	var times []time.Time
	for _, count := range counts {
		client, deadline := r.client(), time.Now().Add(rig.Patience)
		events := r.events(client, id)
		atRest := func() bool {
			return aws.ToString(events[0].PhysicalResourceId) == id && !strings.HasSuffix(string(events[0].ResourceStatus), "IN_PROGRESS")
		}
		// There is no pause, as most steps take a few milliseconds.
		for len(events) < count && !atRest() && time.Now().Before(deadline) {
			events = r.events(client, id)
		}
		if atRest() {
			break
		}
		r.Kill()
		times = append(times, time.Now())
		r.Up()
	}
	r.ends(id, status)
	ended := *r.events(r.client(), id)[0].Timestamp
	return len(slices.DeleteFunc(times, ended.Before))
}

func TestStackOperationsSurviveKills(t *testing.T) {
	const wanted, eachRun, mostRounds = 10, 4, 20
	r := startStackRig(t)
	var id string
	operations := []struct {
		status string
		begin  func()
		// events is how many the stack has after the operation, and census what exists, when nothing is killed.
		events int
		census string
	}{
		{status: "CREATE_COMPLETE", begin: func() { id = r.create("killed", r.clusterTemplate(), "Static", "1") }},
		{status: "UPDATE_COMPLETE", begin: func() { r.update(id, "Generation", "two", "Static", "1") }},
		{status: "DELETE_COMPLETE", begin: func() { r.Check(r.delete(id)) }},
	}
	before, kills := r.census(), map[string]int{}
	for i, node := range []string{"genone-1", "gentwo-1", ""} {
		op := &operations[i]
		op.begin()
		r.ends(id, op.status)
		rig.Until(t, "the static node", func() string {
			if agents := r.Agents(); node != "" && agents[node] == nil {
				return fmt.Sprint(agents)
			}
			return ""
		})
		op.events, op.census, kills[op.status] = len(r.events(r.client(), id)), r.census(), 0
	}
	equal(t, "what is left", operations[2].census, before)

	random := rand.New(rand.NewPCG(4, 2))
	for round := 0; slices.Min(slices.Collect(maps.Values(kills))) < wanted; round++ {
		if round == mostRounds {
			t.Fatalf("too few kills came in time: %v", kills)
		}
		earlier := 0
		for _, op := range operations {
			var counts []int
			for range min(eachRun, wanted-kills[op.status]) {
				counts = append(counts, earlier+1+random.IntN(op.events-earlier-1))
			}
			slices.Sort(counts)
			op.begin()
			kills[op.status] += r.killDuring(id, counts, op.status)
			rig.UntilEqual(t, fmt.Sprintf("what exists at %s after kills at the events %v", op.status, counts), op.census, r.census)
			equal(t, "events", len(r.events(r.client(), id)), op.events)
			earlier = op.events
		}
	}
}

func TestNestedStacksExportsAndSecrets(t *testing.T) {
	const password = "correct-horse"
	r := startStackRig(t)
	before := r.census()
	r.Upload("network.yaml", `
Parameters: {Range: {Type: String}}
Resources:
  Vpc: {Type: AWS::EC2::VPC, Properties: {CidrBlock: !Ref Range}}
Outputs:
  Vpc: {Value: !Ref Vpc, Export: {Name: shared-vpc}}`)
	const outer = `
Parameters:
  Range: {Type: String, NoEcho: true, Default: 10.9.0.0/16}
  Password: {Type: String, NoEcho: true}
Resources:
  Network:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: https://` + rig.Bucket + `.s3.amazonaws.com/network.yaml
      Parameters: {Range: !Ref Range}
  Secret: {Type: AWS::SecretsManager::Secret, Properties: {Name: db, SecretString: !Ref Password}}
Outputs:
  Password: {Value: !Sub "it is ${Password}"}
  Vpc: {Value: !GetAtt Network.Outputs.Vpc}`
	base := r.create("base", outer, "Password", password)
	outputs := map[string]string{}
	for _, o := range r.ends(base, "CREATE_COMPLETE").Outputs {
		outputs[*o.OutputKey] = *o.OutputValue
	}
	equal(t, "a sensitive output", outputs["Password"], "****")

	user := r.create("user", `
Resources:
  Copy: {Type: AWS::SSM::Parameter, Properties: {Name: copy, Type: String, Value: !Sub ["${Vpc} {{resolve:secretsmanager:db}}", {Vpc: !ImportValue shared-vpc}]}}`)
	r.ends(user, "CREATE_COMPLETE")
	copied := listed(ssm.NewFromConfig(r.Config()).GetParameter(t.Context(), &ssm.GetParameterInput{Name: new("copy")}))(r)
	equal(t, "the real values", *copied.Parameter.Value, outputs["Vpc"]+" "+password)
	contains(t, fmt.Sprint(r.delete(base)), "Export shared-vpc cannot be deleted as it is in use by user")

	// The handler's refusal quotes the value, in a nested stack that does not know it for a secret.
	r.update(base, "Password", password, "Range", "10.77.0.0/31")
	reason := *r.ends(base, "UPDATE_ROLLBACK_COMPLETE").StackStatusReason
	contains(t, reason, "network.yaml:4: Network/Vpc (AWS::EC2::VPC)", "****")
	log, err := os.ReadFile(statedir.Dir(r.Home).LogPath())
	r.Check(err)
	shown := string(log) + r.AWS("cloudformation", "describe-stacks")
	for _, stack := range listed(r.client().ListStacks(t.Context(), nil))(r).StackSummaries {
		for _, event := range r.events(r.client(), *stack.StackId) {
			shown += aws.ToString(event.ResourceStatusReason) + aws.ToString(event.PhysicalResourceId)
		}
	}
	for _, secret := range []string{password, "10.77.", "10.9.0"} {
		equal(t, secret+" is shown", strings.Contains(shown, secret), false)
	}

	for _, id := range []string{user, base} {
		r.Check(r.delete(id))
		r.ends(id, "DELETE_COMPLETE")
	}
	equal(t, "what is left", r.census(), strings.Replace(before, "buckets:0", "buckets:1", 1))
}
