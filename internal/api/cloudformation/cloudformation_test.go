package cloudformation_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/api/cloudformation"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ssm"
	"github.com/muster-hpc/muster/internal/cloudformation/resource/catalog"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/cloudformation/stack/environment"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

func serve(t *testing.T) (*sdk.Client, *stack.Engine) {
	t.Parallel()
	db := apitest.DB(t)
	engine := stack.New(stack.Options{
		DB: db, Registry: catalog.New(catalog.Env{DB: db}), Log: apitest.Log(t),
		Fetch: func(context.Context, string) ([]byte, error) { return nil, errors.New("there is no network") },
		Environment: func(region string) template.Environment {
			return environment.Region{Name: region, DB: db, Parameters: ssm.Parameters{DB: db}}
		},
	})
	ended := make(chan error)
	go func() { ended <- engine.Run(t.Context()) }()
	t.Cleanup(func() { <-ended })
	return sdk.NewFromConfig(apitest.Serve(t, cloudformation.SigningName, cloudformation.New(engine, apitest.Log(t)))), engine
}

const network = `
Description: A network
Parameters: {Range: {Type: String, Default: 10.0.0.0/16}, Key: {Type: String, NoEcho: true, Default: hidden}}
Resources:
  Vpc: {Type: AWS::EC2::VPC, Properties: {CidrBlock: !Ref Range}}
Outputs:
  Vpc: {Value: !Ref Vpc, Export: {Name: vpc}}`

// created gives the waiter time for one call only, which must thus be held until the stack is complete.
func created(t *testing.T, client *sdk.Client, name *string) types.Stack {
	t.Helper()
	return apitest.Call(sdk.NewStackCreateCompleteWaiter(client).WaitForOutput(t.Context(), &sdk.DescribeStacksInput{StackName: name}, 29*time.Second)).OK(t).Stacks[0]
}

func TestChangeSetsAsClientsUseThem(t *testing.T) {
	client, _ := serve(t)
	ctx, name, changeSet := t.Context(), new("net"), new("change")
	apitest.Call(client.DescribeStacks(ctx, &sdk.DescribeStacksInput{StackName: name})).Fails(t, "ValidationError", "Stack with id net does not exist")
	apitest.Call(client.DeleteStack(ctx, &sdk.DeleteStackInput{StackName: name})).OK(t)
	apitest.Call(client.CreateChangeSet(ctx, &sdk.CreateChangeSetInput{StackName: name, ChangeSetName: changeSet, ChangeSetType: "CREATE", TemplateBody: new(network)})).OK(t)
	apitest.Equal(t, "template under review", *apitest.Call(client.GetTemplate(ctx, &sdk.GetTemplateInput{StackName: name})).OK(t).TemplateBody, "")
	execute := &sdk.ExecuteChangeSetInput{StackName: name, ChangeSetName: changeSet}
	apitest.Call(client.ExecuteChangeSet(ctx, execute)).OK(t)
	made := created(t, client, name)
	apitest.Equal(t, "a NoEcho parameter", *made.Parameters[1].ParameterValue, "****")
	apitest.Call(client.ExecuteChangeSet(ctx, execute)).Fails(t, "InvalidChangeSetStatus")

	describe := &sdk.DescribeChangeSetInput{StackName: name, ChangeSetName: changeSet, IncludePropertyValues: new(true)}
	propose := func(parameters ...types.Parameter) *sdk.DescribeChangeSetOutput {
		apitest.Call(client.DeleteChangeSet(ctx, &sdk.DeleteChangeSetInput{StackName: name, ChangeSetName: changeSet})).OK(t)
		apitest.Call(client.DescribeChangeSet(ctx, describe)).Fails(t, "ChangeSetNotFound")
		apitest.Call(client.CreateChangeSet(ctx, &sdk.CreateChangeSetInput{StackName: name, ChangeSetName: changeSet, UsePreviousTemplate: new(true), Parameters: parameters})).OK(t)
		return apitest.Call(client.DescribeChangeSet(ctx, describe)).OK(t)
	}
	empty := propose(types.Parameter{ParameterKey: new("Key"), UsePreviousValue: new(true)})
	apitest.Equal(t, "an empty change set", fmt.Sprintf("%s %.49s", empty.Status, *empty.StatusReason), "FAILED The submitted information didn't contain changes.")
	change := propose(types.Parameter{ParameterKey: new("Range"), ParameterValue: new("10.1.0.0/16")}).Changes[0].ResourceChange
	target := change.Details[0].Target
	apitest.Equal(t, "the change", fmt.Sprintln(change.Action, change.Replacement, change.PolicyAction, *target.Name, target.RequiresRecreation, *target.BeforeValue, *target.AfterValue),
		"Modify True ReplaceAndDelete CidrBlock Always 10.0.0.0/16 10.1.0.0/16\n")

	vpc := apitest.Call(client.ListExports(ctx, nil)).OK(t).Exports[0].Value
	apitest.Equal(t, "the owner", *apitest.Call(client.DescribeStackResources(ctx, &sdk.DescribeStackResourcesInput{PhysicalResourceId: vpc})).OK(t).StackResources[0].StackId, *made.StackId)
	apitest.Call(client.ListImports(ctx, &sdk.ListImportsInput{ExportName: new("vpc")})).Fails(t, "ValidationError", "not imported by any stack")
}

func TestListingsComeInPages(t *testing.T) {
	client, engine := serve(t)
	const count = 110
	body := "# " + strings.Repeat("x", 51200) + "\nResources:\n"
	for i := range count {
		body += fmt.Sprintf("  G%d: {Type: AWS::Logs::LogGroup}\n", i)
	}
	name := apitest.Call(client.CreateStack(t.Context(), &sdk.CreateStackInput{StackName: new("many"), TemplateBody: &body})).OK(t).StackId
	made := apitest.Call(engine.Await(t.Context(), account.DefaultRegion, *name, time.Minute)).OK(t)
	seen := map[string]bool{}
	for pages := sdk.NewListStackResourcesPaginator(client, &sdk.ListStackResourcesInput{StackName: name}); pages.HasMorePages(); {
		for _, r := range apitest.Call(pages.NextPage(t.Context())).OK(t).StackResourceSummaries {
			seen[*r.LogicalResourceId] = true
		}
	}
	for pages := sdk.NewDescribeStackEventsPaginator(client, &sdk.DescribeStackEventsInput{StackName: name}); pages.HasMorePages(); {
		for _, e := range apitest.Call(pages.NextPage(t.Context())).OK(t).StackEvents {
			seen[*e.EventId] = true
		}
	}
	apitest.Equal(t, "resources and events", len(seen), count+2*count+2)
	notices := apitest.Call(engine.Notices(t.Context(), made)).OK(t)
	apitest.Equal(t, "a notice of the size", strings.Contains(notices[0].Message, "AWS takes at most 51200"), true)
}

func TestBadRequestsChangeNothing(t *testing.T) {
	client, _ := serve(t)
	typed := func(awsType, value string) func(*sdk.CreateStackInput) {
		return func(in *sdk.CreateStackInput) {
			in.TemplateBody = new(fmt.Sprintf("Parameters: {P: {Type: %q, Default: %s}}\nResources: {G: {Type: AWS::Logs::LogGroup}}", awsType, value))
		}
	}
	for words, edit := range map[string]func(*sdk.CreateStackInput){
		"must start with a letter": func(in *sdk.CreateStackInput) { in.StackName = new("my_stack") },
		"exactly one of":           func(in *sdk.CreateStackInput) { in.TemplateURL = new("s3://a/b") },
		"template:5: Resources.Vpc": func(in *sdk.CreateStackInput) {
			in.TemplateBody = new(strings.Replace(network, "CidrBlock", "CidrBlok", 1))
		},
		"contradicts DisableRollback":     func(in *sdk.CreateStackInput) { in.OnFailure, in.DisableRollback = "DELETE", new(true) },
		"does not enforce stack policies": func(in *sdk.CreateStackInput) { in.StackPolicyBody = new("{}") },
		"reserved":                        func(in *sdk.CreateStackInput) { in.Tags = []types.Tag{{Key: new("aws:x"), Value: new("y")}} },
		"muster adopt":                    typed("AWS::EC2::Subnet::Id", "subnet-0123456789abcdef0"),
		"it has us-east-1a":               typed("AWS::EC2::AvailabilityZone::Name", "us-west-2a"),
	} {
		in := &sdk.CreateStackInput{StackName: new("net"), TemplateBody: new(network)}
		edit(in)
		apitest.Call(client.CreateStack(t.Context(), in)).Fails(t, "ValidationError", words)
	}
	apitest.Equal(t, "stacks", len(apitest.Call(client.ListStacks(t.Context(), nil)).OK(t).StackSummaries), 0)
}

func TestTemplatesAndTypesAreDescribed(t *testing.T) {
	client, _ := serve(t)
	const role = "Resources: {R: {Type: AWS::IAM::Role, Properties: {RoleName: r, AssumeRolePolicyDocument: {}}}}"
	valid := apitest.Call(client.ValidateTemplate(t.Context(), &sdk.ValidateTemplateInput{TemplateBody: new(role)})).OK(t)
	apitest.Equal(t, "capabilities", fmt.Sprint(valid.Capabilities), "[CAPABILITY_NAMED_IAM]")
	apitest.Call(client.CreateStack(t.Context(), &sdk.CreateStackInput{StackName: new("r"), TemplateBody: new(role)})).Fails(t, "InsufficientCapabilitiesException")
	summary := apitest.Call(client.GetTemplateSummary(t.Context(), &sdk.GetTemplateSummaryInput{TemplateBody: new("Resources: {T: {Type: AWS::No::Such}}")})).OK(t)
	apitest.Equal(t, "unknown types", summary.Warnings.UnrecognizedResourceTypes, []string{"AWS::No::Such"})

	listed := apitest.Call(client.ListTypes(t.Context(), &sdk.ListTypesInput{Filters: &types.TypeFilters{TypeNamePrefix: new("AWS::PCS::")}})).OK(t).TypeSummaries
	apitest.Equal(t, "PCS's types", len(listed), 3)
	described := apitest.Call(client.DescribeType(t.Context(), &sdk.DescribeTypeInput{Arn: listed[2].TypeArn})).OK(t)
	apitest.Equal(t, "the schema is a queue's", strings.Contains(*described.Schema, `"typeName": "AWS::PCS::Queue"`), true)
	apitest.Call(client.DescribeType(t.Context(), &sdk.DescribeTypeInput{TypeName: new("AWS::PCS::Queu")})).Fails(t, "TypeNotFoundException", "did you mean")
}
