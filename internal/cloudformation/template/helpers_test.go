package template_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

// testTypes has one type that takes anything, one that is strict, nested stacks, and one that is refused.
var testTypes = resource.NewRegistry(nil, []resource.Type{
	{Schema: schema.Schema{Name: "Test::Any", OpenProperties: true, OpenAttributes: true}},
	{Schema: schema.Schema{Name: "AWS::CloudFormation::Stack", OpenProperties: true, OpenAttributes: true}},
	{Schema: schema.Schema{Name: "Test::Queue", Properties: schema.Properties{
		"Arn":     schema.String().ReadOnly(),
		"Size":    schema.Integer(),
		"Subnets": schema.Strings(),
		"Groups":  schema.List(schema.Object(schema.Properties{"Weight": schema.Integer()})),
	}}},
}, []resource.Refusal{{Name: "Refused::*", Reason: "it is refused"}})

// fakeEnvironment is an Environment with a few things in it.
type fakeEnvironment struct{ template.Offline }

func found(things map[string]string, name string) (template.Value, error) {
	if text, ok := things[name]; ok {
		return template.Text(text), nil
	}
	return template.Value{}, fmt.Errorf("%s does not exist", name)
}

func (fakeEnvironment) Ref(_ context.Context, id string) (template.Value, error) {
	if id == "Later" {
		return template.Unknown(), nil
	}
	return template.Text("id-of-" + id), nil
}

func (fakeEnvironment) Attribute(_ context.Context, id, name string) (template.Value, error) {
	if name == "Hidden" {
		return template.Secret("from-a-function"), nil
	}
	return template.Text(name + "-of-" + id), nil
}

func (fakeEnvironment) Import(_ context.Context, name string) (template.Value, error) {
	return found(map[string]string{"net-vpc": "vpc-1"}, name)
}

func (fakeEnvironment) StackOutput(_ context.Context, region, stack, output string) (template.Value, error) {
	return template.Text(region + "/" + stack + "/" + output), nil
}

func (fakeEnvironment) SSMParameter(_ context.Context, r template.SSMReference) (template.Value, error) {
	if r.Secure {
		return found(map[string]string{"/key": "correct-horse"}, r.Name)
	}
	return found(map[string]string{"/ami": "ami-new", "/ami1": "ami-old", "/list": "a,b", "/again": "{{resolve:ssm:/ami}}"}, r.Name+r.Version)
}

func (fakeEnvironment) SecretString(_ context.Context, r template.SecretReference) (template.Value, error) {
	return found(map[string]string{
		"db": `{"password":"battery\"staple"}`, "dbAWSPREVIOUS": "older",
		"arn:aws:secretsmanager:us-east-1:1:secret:db-x": `{"port":5432}`,
	}, r.ID+r.VersionStage)
}

func (fakeEnvironment) Zones(_ context.Context, region string) (template.Value, error) {
	return template.ValueOf([]string{region + "a", region + "b"})
}

func (fakeEnvironment) CheckParameter(_ context.Context, awsType, value string) error {
	if strings.HasSuffix(value, "-gone") {
		return fmt.Errorf("there is no %s %s", awsType, value)
	}
	return nil
}

func (fakeEnvironment) Describe(_ context.Context, _, id, attribute string) (template.Value, error) {
	return found(map[string]string{"subnet-1VpcId": "vpc-1", "subnet-2VpcId": "vpc-2"}, id+attribute)
}

func (fakeEnvironment) All(_ context.Context, awsType string) (template.Value, error) {
	if awsType == "AWS::EC2::VPC::Id" {
		return template.ValueOf([]string{"vpc-1"})
	}
	return template.ValueOf([]string{"subnet-1", "subnet-2"})
}

// input takes parameters as KEY=VALUE. The value ? is not yet known.
func input(parameters ...string) template.Input {
	in := template.Input{Region: "eu-west-1", AccountID: "000011112222", StackName: "hpc", Types: testTypes, Parameters: map[string]template.Value{}}
	for _, p := range parameters {
		key, value, _ := strings.Cut(p, "=")
		if in.Parameters[key] = template.Text(value); value == "?" {
			in.Parameters[key] = template.Unknown()
		}
	}
	return in
}

func tryBind(text string, in template.Input) (*template.Bound, error) {
	parsed, err := template.Parse("t.yaml", []byte(text))
	if err != nil {
		return nil, err
	}
	return parsed.Bind(context.Background(), in, fakeEnvironment{})
}

func bind(t *testing.T, text string, parameters ...string) *template.Bound {
	t.Helper()
	b, err := tryBind(text, input(parameters...))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// valueOf returns the property V of the resource R.
func valueOf(t *testing.T, b *template.Bound) template.Value {
	t.Helper()
	properties, err := b.Properties(t.Context(), b.Resource("R"), fakeEnvironment{})
	if err != nil {
		t.Fatal(err)
	}
	return properties.Member("V")
}

func asJSON(v template.Value) string {
	text, _ := json.Marshal(v.Plain("?"))
	return string(text)
}

// expect checks a list against wants, each of which has the pieces of one entry with … between them.
func expect(t *testing.T, got []template.Problem, wants ...string) {
	t.Helper()
	if len(got) != len(wants) {
		t.Fatalf("got:\n%v\nwant %q", template.Problems(got), wants)
	}
	for i, want := range wants {
		rest := got[i].String()
		for piece := range strings.SplitSeq(want, "…") {
			var ok bool
			if _, rest, ok = strings.Cut(rest, piece); !ok {
				t.Errorf("got  %s\nwant %s", got[i], want)
				break
			}
		}
	}
}

func problemsOf(err error) []template.Problem {
	problems, _ := errors.AsType[template.Problems](err)
	return problems
}

// oneResource ends a template that is about something else.
const oneResource = "\nResources: {R: {Type: Test::Any}}\n"

// withValue returns a template whose resource R has an expression, on line 20, as its property V.
func withValue(expression string) string {
	return `Transform: [AWS::LanguageExtensions, AWS::Serverless-2016-10-31]
Parameters:
  Name: {Type: String, Default: alice}
  Names: {Type: CommaDelimitedList, Default: "a, b-c"}
  Password: {Type: String, NoEcho: true, Default: hunter2-hunter3}
Mappings:
  Sizes: {alice: {cores: 04, zones: [a, b]}, hunter2-hunter3: {cores: 8}}
Conditions:
  Always: !Equals [1, "1"]
  Never: !Not [!Condition Always]
  Perhaps: !Equals [!Ref AWS::StackId, x]
Resources:
  Other: {Type: Test::Any}
  Later: {Type: Test::Any}
  Queue: {Type: Test::Queue}
  Absent: {Type: Refused::Thing, Condition: Never}
  R:
    Type: Test::Any
    Properties:
      V: ` + expression + "\n"
}
