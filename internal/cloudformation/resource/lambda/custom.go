package lambda

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/cloudformation/function"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Runner calls functions, as *function.Runner does.
type Runner interface {
	Call(context.Context, function.Call) (function.Answer, error)
}

// CustomResources returns Custom::* and AWS::CloudFormation::CustomResource.
func CustomResources(runner Runner, buckets *s3.Store) (types []resource.Type) {
	for _, name := range []string{"Custom::*", "AWS::CloudFormation::CustomResource"} {
		types = append(types, resource.Type{
			Schema: schema.Schema{
				Name:        name,
				Description: "Whatever a function makes of it.",
				StackOnly:   true, OpenProperties: true, OpenAttributes: true,
				Properties: schema.Properties{
					"ServiceToken":   schema.String().Required(),
					"ServiceTimeout": schema.Integer().Range(1, 3600),
				},
			},
			Handler: custom{runner, buckets},
		})
	}
	return types
}

// custom keeps no state: the stack has the identifier and the properties.
type custom struct {
	runner  Runner
	buckets *s3.Store
}

type customModel struct {
	ServiceToken   string
	ServiceTimeout int
}

const create, update, remove = "Create", "Update", "Delete"

// unanswered begins the identifier of a resource whose function never named it.
const unanswered = "unanswered-"

func (c custom) Create(ctx context.Context, r resource.Request) (resource.Result, error) {
	return c.send(ctx, create, r)
}

func (c custom) Update(ctx context.Context, r resource.Request) (resource.Result, error) {
	result, err := c.send(ctx, update, r)
	var before, after customModel
	if json.Unmarshal(r.Previous, &before) == nil && json.Unmarshal(r.Properties, &after) == nil && before.ServiceToken != after.ServiceToken {
		result.Notices = append(result.Notices, "AWS would refuse to change ServiceToken")
	}
	return result, err
}

func (c custom) Delete(ctx context.Context, r resource.Request) error {
	_, err := c.send(ctx, remove, r)
	// A function that broke in Create gets its chance to clean up, but would
	// mostly break again, and must not stop the rollback with that.
	if strings.HasPrefix(r.Identifier, unanswered) && ctx.Err() == nil {
		return nil
	}
	return err
}

func (custom) Read(_ context.Context, r resource.Request) (resource.Result, error) {
	return resource.Result{}, fault.Invalid("TypeName", "%s cannot be read; its stack has its properties", r.Type)
}

func (custom) List(_ context.Context, r resource.Request) ([]string, error) {
	return nil, fault.Invalid("TypeName", "%s cannot be listed; list a stack's resources", r.Type)
}

func (c custom) send(ctx context.Context, requestType string, r resource.Request) (resource.Result, error) {
	var model customModel
	if err := json.Unmarshal(r.Properties, &model); err != nil {
		return resource.Result{}, err
	}
	f, err := findFunction(ctx, r, model.ServiceToken)
	if err != nil {
		return resource.Result{}, err
	}
	if obstacle := f.obstacle(); obstacle != "" {
		if standIn := c.standIn(r.Type); standIn != nil {
			return standIn(ctx, requestType, r)
		}
		return resource.Result{}, fault.Invalid("ServiceToken", "the function %s cannot run here, since %s; %s", f.Name, obstacle, whatRuns)
	}

	event := function.Event{
		RequestType: requestType, ServiceToken: model.ServiceToken, ResourceType: r.Type,
		StackID: r.StackID, LogicalID: r.LogicalID, PhysicalID: r.Identifier,
		RequestID: uuid.NewSHA1(uuid.Nil, []byte(requestType+" "+r.Token)).String(),
	}
	if event.ResourceProperties, err = propertiesAsStrings(r.Properties); err != nil {
		return resource.Result{}, err
	}
	if requestType == update {
		if event.OldResourceProperties, err = propertiesAsStrings(r.Previous); err != nil {
			return resource.Result{}, err
		}
	}
	answer, err := c.runner.Call(ctx, function.Call{
		Function: f.runnable(r.Region), Event: event, Secrets: r.Secrets, ServiceTimeout: time.Duration(model.ServiceTimeout) * time.Second,
	})
	result := resource.Result{Identifier: answer.PhysicalID, Hidden: answer.NoEcho, Attributes: map[string]json.RawMessage{}, Properties: r.Properties, Notices: answer.Notices}
	switch {
	case err != nil && requestType != create:
		return resource.Result{}, err
	case err != nil && result.Identifier == "":
		result.Identifier = unanswered + event.RequestID
	}
	for name, value := range answer.Data {
		if value != nil {
			result.Attributes[name], _ = json.Marshal(asStrings(value)) // it came from JSON
		}
	}
	return result, err
}

func findFunction(ctx context.Context, r resource.Request, serviceToken string) (*functionModel, error) {
	name, isFunction := strings.CutPrefix(serviceToken, functionARN(r.Region, ""))
	if !isFunction {
		return nil, fault.Invalid("ServiceToken", "%.200q is not the ARN of a function in this account and region, and Muster calls nothing else; "+
			"give !GetAtt MyFunction.Arn", serviceToken)
	}
	name = strings.TrimSuffix(name, ":$LATEST")
	f, err := store.Read(ctx, r.DB(), func(tx *store.Tx) (*functionModel, error) {
		return resource.Load[functionModel](tx, functionType, r.Region, name)
	})
	if f == nil && err == nil {
		err = fault.Invalid("ServiceToken", "there is no function %.100q in %s; create it first, and delete it only after this resource", name, r.Region)
	}
	return f, err
}

func propertiesAsStrings(properties json.RawMessage) (json.RawMessage, error) {
	values, err := schema.Decode(properties)
	if err != nil {
		return nil, err
	}
	return json.Marshal(asStrings(values))
}

// asStrings turns numbers and booleans into text, as CloudFormation does in both directions.
func asStrings(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			value[name] = asStrings(member)
		}
	case []any:
		for i, item := range value {
			value[i] = asStrings(item)
		}
	case json.Number, bool:
		return fmt.Sprint(value)
	}
	return value
}
