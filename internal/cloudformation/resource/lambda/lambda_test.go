package lambda_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/cloudformation/function"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/resource/lambda"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const (
	role   = `"Role": "arn:aws:iam::000000000000:role/path/lookups"`
	python = role + `, "Runtime": "python3.12", "Handler": "index.handler", "Code": {"ZipFile": "source"}`
	node   = role + `, "Runtime": "nodejs22.x", "Handler": "index.handler", "Code": {"S3Bucket": "assets", "S3Key": "a.zip"}`
)

// fixture is a registry whose functions all give one answer.
type fixture struct {
	*resource.Registry
	t      *testing.T
	answer function.Answer
	err    error
	calls  []function.Call
}

func (f *fixture) Call(_ context.Context, call function.Call) (function.Answer, error) {
	f.calls = append(f.calls, call)
	return f.answer, f.err
}

func newFixture(t *testing.T) *fixture {
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	f := &fixture{t: t}
	f.Registry = resource.NewRegistry(db, append(lambda.CustomResources(f, nil), lambda.Function()), nil)
	return f
}

func call(token string) resource.Call {
	return resource.Call{Region: "eu-west-1", Token: token, StackID: "stack-id", StackName: "stack", LogicalID: "Thing"}
}

func object(members string) json.RawMessage { return json.RawMessage("{" + members + "}") }

// serviceToken makes a function, and returns the member that calls it.
func (f *fixture) serviceToken(members string) string {
	f.t.Helper()
	result, err := f.Create(f.t.Context(), call(members), "AWS::Lambda::Function", object(members))
	if err != nil {
		f.t.Fatal(err)
	}
	return `"ServiceToken": ` + string(result.Attributes["Arn"])
}

func wantIn(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprintf("%s", got); !strings.Contains(text, part) {
			t.Errorf("want %q in %s", part, text)
		}
	}
}

func TestWhatTheFunctionIsTold(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	token := f.serviceToken(python)
	first, second := object(token+`, "Version": 25.10, "Deep": [{"On": true}], "ServiceTimeout": "20"`), object(token+`, "Version": "26.05"`)
	f.answer = function.Answer{PhysicalID: "one", NoEcho: true, Data: map[string]any{"Count": json.Number("2"), "Zones": []any{"a", false}}}
	for range 2 {
		made, err := f.Create(ctx, call("create"), "Custom::Thing", first)
		if got := fmt.Sprintf("%s %t %s", made.Ref, made.Hidden, made.Attributes); err != nil || got != `one true map[Count:"2" Zones:["a","false"]]` {
			t.Fatalf("Create gave %s, %v", got, err)
		}
	}
	f.answer.PhysicalID = "two"
	changed, err := f.Update(ctx, call("update"), "Custom::Thing", "one", first, second)
	if err = errors.Join(err, f.Delete(ctx, call("delete"), "Custom::Thing", "two", second)); err != nil || changed.Identifier != "two" {
		t.Fatalf("Update gave %+v, and the errors are %v", changed, err)
	}

	create, repeat, update, remove := f.calls[0], f.calls[1].Event, f.calls[2].Event, f.calls[3].Event
	if fn := create.Function; fn.Code != "source" || fn.RoleName != "lookups" || fn.Timeout != 3*time.Second || fn.MemoryMiB != 128 || create.ServiceTimeout != 20*time.Second {
		t.Errorf("the call is %+v", create)
	}
	if create.Event.RequestID != repeat.RequestID || update.RequestID == repeat.RequestID {
		t.Errorf("the ids of a request, its repeat and the next are %s, %s and %s", create.Event.RequestID, repeat.RequestID, update.RequestID)
	}
	wantIn(t, create.Event.ResourceProperties, `"Version":"25.10"`, `"Deep":[{"On":"true"}]`, `"ServiceTimeout":"20"`)
	wantIn(t, update.OldResourceProperties, `"Version":"25.10"`)
	wantIn(t, []string{update.RequestType, update.PhysicalID, remove.RequestType, remove.PhysicalID, remove.ResourceType}, "Update one Delete two Custom::Thing")
}

func TestAFailedCreateIsDeleted(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	properties := object(f.serviceToken(python))
	f.err = errors.New("broken")
	for physicalID, wantDelete := range map[string]error{"": nil, "half-made": f.err} {
		f.answer.PhysicalID, f.calls = physicalID, nil
		left, err := f.Create(ctx, call("create"), "AWS::CloudFormation::CustomResource", properties)
		if !errors.Is(err, f.err) || left.Identifier == "" {
			t.Fatalf("Create gave %+v, %v, want the failure and something to delete", left, err)
		}
		if err := f.Delete(ctx, call("delete"), "AWS::CloudFormation::CustomResource", left.Identifier, properties); !errors.Is(err, wantDelete) || len(f.calls) != 2 {
			t.Errorf("the Delete of %s gave %v after %d calls, want %v after 2", left.Identifier, err, len(f.calls), wantDelete)
		}
	}
}

func TestFunctionsThatCannotBeCalled(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	for token, want := range map[string]string{
		f.serviceToken(node): "its Runtime is nodejs22.x",
		f.serviceToken(strings.Replace(node, "nodejs22.x", "python3.13", 1)):    "its code is in a bucket",
		f.serviceToken(role + `, "Code": {"ImageUri": "example.invalid/f"}`):    "its code is an image",
		f.serviceToken(strings.Replace(python, "index.", "main.", 1)):           "not index.NAME",
		`"ServiceToken": "arn:aws:sns:eu-west-1:000000000000:topic"`:            "not the ARN of a function",
		`"ServiceToken": "arn:aws:lambda:eu-west-1:000000000000:function:gone"`: `no function "gone"`,
	} {
		left, err := f.Create(ctx, call("create"), "Custom::Thing", object(token))
		wantIn(t, err, "ServiceToken: ", want)
		if left.Identifier != "" {
			t.Errorf("%s left %s to be deleted", token, left.Identifier)
		}
	}
	made, err := f.Create(ctx, call("create"), "Custom::VpcRestrictDefaultSG", object(f.serviceToken(node)))
	if err != nil || len(made.Notices) != 1 || len(f.calls) > 0 {
		t.Errorf("CDK's resource gave %+v, %v, and %d functions were called", made, err, len(f.calls))
	}
}

func TestBadFunctions(t *testing.T) {
	f := newFixture(t)
	for members, want := range map[string]string{
		role + `, "Code": {}`: "Code: is empty",
		role + `, "Code": {"ZipFile": "x"}, "Handler": "index.f"`:                             "Runtime: is required",
		role + `, "Code": {"ZipFile": "x"}, "Runtime": "python3.9"`:                           "Handler: is required",
		python + `, "Timeout": 901`:                                                           "Timeout",
		python + `, "Environment": {"Variables": {"AWS_REGION": "x"}}`:                        "AWS_REGION: is set by Lambda",
		python + `, "Environment": {"Variables": {"A=B": "x"}}`:                               "is not a variable's name",
		python + `, "Environment": {"Variables": {"A": "\u0000"}}`:                            "NUL",
		python + `, "Environment": {"Variables": {"A": "` + strings.Repeat("x", 4096) + `"}}`: "the limit is 4096",
	} {
		_, err := f.Create(t.Context(), call(members), "AWS::Lambda::Function", object(members))
		wantIn(t, err, want)
	}
}
