package resource

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Refusal is why Muster has no such type. A Name that ends in * stands for many.
type Refusal struct {
	Name   string
	Reason string
}

// Registry is the one way in to resources. Its methods keep the promises of
// Handler's, and are safe to call at once.
type Registry struct {
	db       *store.DB
	types    map[string]*Type
	refusals []Refusal
}

// NewRegistry returns a Registry. With no store it serves schemas only.
func NewRegistry(db *store.DB, types []Type, refusals []Refusal) *Registry {
	r := &Registry{db: db, types: map[string]*Type{}, refusals: refusals}
	for _, t := range types {
		if r.types[t.Schema.Name] != nil {
			panic("resource: two types are named " + t.Schema.Name)
		}
		r.types[t.Schema.Name] = &t
	}
	return r
}

// Names returns the names of the types in order, without those that end in *.
func (r *Registry) Names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.types)), func(name string) bool { return strings.HasSuffix(name, "*") })
}

// Schema returns a type's schema, or an Invalid fault with a suggestion or the
// reason why the type is refused.
func (r *Registry) Schema(typeName string) (*schema.Schema, error) {
	t, err := r.lookUp(typeName)
	if err != nil {
		return nil, err
	}
	return &t.Schema, nil
}

func matches(pattern, name string) bool {
	prefix, many := strings.CutSuffix(pattern, "*")
	return pattern == name || many && len(name) > len(prefix) && strings.HasPrefix(name, prefix)
}

func (r *Registry) lookUp(typeName string) (*Type, error) {
	if t := r.types[typeName]; t != nil {
		return t, nil
	}
	for name, t := range r.types {
		if matches(name, typeName) {
			return t, nil
		}
	}
	for _, refusal := range r.refusals {
		if matches(refusal.Name, typeName) {
			return nil, refuseType("Muster does not make %.100s: %s", typeName, refusal.Reason)
		}
	}
	// Types share so much of their names that only a very near one is a likely slip.
	const slip = 3
	near := slices.DeleteFunc(r.Names(), func(name string) bool {
		return len(typeName) > 100 || levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(typeName)) > slip
	})
	if hint := fault.Suggest(typeName, near); hint != "" {
		return nil, refuseType("there is no resource type %q%s", typeName, hint)
	}
	return nil, refuseType("Muster has no resource type %.100q; `aws cloudformation list-types` shows those that it has", typeName)
}

func (r *Registry) request(call Call, typeName, identifier string) (Handler, Request, error) {
	t, err := r.lookUp(typeName)
	if err != nil {
		return nil, Request{}, err
	}
	if t.Handler == nil {
		return nil, Request{}, refuseType("only a stack can hold a resource of the type %s", typeName)
	}
	return t.Handler, Request{Call: call, Type: typeName, Schema: &t.Schema, Identifier: identifier, db: r.db}, nil
}

var errNoToken = errors.New("a change to a resource needs a token")

// Create makes a resource. With an error, the result's Identifier names the
// resource that is left to be deleted, if there is one.
func (r *Registry) Create(ctx context.Context, call Call, typeName string, properties json.RawMessage) (Result, error) {
	handler, request, err := r.request(call, typeName, "")
	if err != nil {
		return Result{}, err
	}
	wanted, err := request.check(properties)
	if err != nil {
		return Result{}, err
	}
	if name, naming := request.Schema.GeneratedName(); naming != nil && wanted.Properties[name] == nil {
		wanted.Properties[name] = GenerateName(*naming, call, typeName)
	}
	request.Schema.AddTags(wanted.Properties, call.StackTags)
	request.Properties = schema.Encode(wanted.Properties)
	result, err := handler.Create(ctx, request)
	return request.finish(result, wanted.Notices, err)
}

// Update changes a resource in place from the properties that the caller last
// wrote to new ones. It refuses a change that would replace the resource.
func (r *Registry) Update(ctx context.Context, call Call, typeName, identifier string, previous, properties json.RawMessage) (Result, error) {
	handler, request, err := r.request(call, typeName, identifier)
	if err != nil {
		return Result{}, err
	}
	wanted, err := request.check(properties)
	if err != nil {
		return Result{}, err
	}
	before, err := schema.Decode(previous)
	if err != nil {
		return Result{}, err
	}
	before = request.Schema.Check(before).Properties
	var bad fault.List
	for _, change := range request.Schema.Changes(before, wanted.Properties) {
		if change.Replacement != schema.InPlace {
			bad.Add(change.Property, "cannot be changed in place; make a new resource")
		}
	}
	if err := bad.Err(); err != nil {
		return Result{}, err
	}
	request.Schema.AddTags(wanted.Properties, call.StackTags)
	for _, name := range request.Schema.KeptAsCreated(wanted.Properties) {
		kept, err := request.present(ctx, handler, name)
		if err != nil {
			return Result{}, err
		}
		before[name], wanted.Properties[name] = kept, kept
		if kept == nil {
			delete(wanted.Properties, name)
		}
	}
	request.Previous, request.Properties = schema.Encode(before), schema.Encode(wanted.Properties)
	result, err := handler.Update(ctx, request)
	return request.finish(result, wanted.Notices, err)
}

// Delete deletes a resource. The properties are the last that the caller wrote, or nil.
func (r *Registry) Delete(ctx context.Context, call Call, typeName, identifier string, properties json.RawMessage) error {
	handler, request, err := r.request(call, typeName, identifier)
	if err != nil {
		return err
	}
	last, err := schema.Decode(properties)
	if err != nil {
		return err
	}
	if call.Token == "" {
		return errNoToken
	}
	request.Properties = schema.Encode(request.Schema.Check(request.Schema.Writable(last)).Properties)
	return handler.Delete(ctx, request)
}

// Read returns a resource as it is now, or a NotFound fault.
func (r *Registry) Read(ctx context.Context, region, typeName, identifier string) (Result, error) {
	handler, request, err := r.request(Call{Region: region}, typeName, identifier)
	if err != nil {
		return Result{}, err
	}
	result, err := handler.Read(ctx, request)
	return request.finish(result, nil, err)
}

// List returns the identifiers of a type's resources. The filter has the
// properties of the schema's ListedBy.
func (r *Registry) List(ctx context.Context, region, typeName string, filter json.RawMessage) ([]string, error) {
	handler, request, err := r.request(Call{Region: region}, typeName, "")
	if err != nil {
		return nil, err
	}
	given, err := schema.Decode(filter)
	if err != nil {
		return nil, err
	}
	for _, name := range request.Schema.ListedBy {
		if _, ok := given[name].(string); !ok {
			return nil, fault.Invalid(name, `is needed to list %s; give a resource model such as {"%s": "…"}`, typeName, name)
		}
	}
	request.Properties = schema.Encode(given)
	return handler.List(ctx, request)
}

func (r Request) check(properties json.RawMessage) (schema.Checked, error) {
	if r.Token == "" {
		return schema.Checked{}, errNoToken
	}
	written, err := schema.Decode(properties)
	if err != nil {
		return schema.Checked{}, err
	}
	checked := r.Schema.Check(written)
	return checked, checked.Err()
}

// present returns the value that a property has now.
func (r Request) present(ctx context.Context, handler Handler, name string) (any, error) {
	current, err := handler.Read(ctx, r)
	if err != nil {
		return nil, err
	}
	model, err := schema.Decode(current.Properties)
	return model[name], err
}

func (r Request) finish(result Result, notices []schema.Problem, err error) (Result, error) {
	if err != nil {
		return Result{Identifier: result.Identifier}, err
	}
	var texts []string
	for _, notice := range notices {
		texts = append(texts, notice.String())
	}
	result.Notices = append(texts, result.Notices...)
	return r.complete(result)
}

// complete derives from a handler's result what the handler left empty, and takes out the write-only properties.
func (r Request) complete(result Result) (Result, error) {
	model, err := schema.Decode(result.Properties)
	if err != nil {
		return result, err
	}
	result.Identifier = cmp.Or(result.Identifier, r.Schema.IdentifierOf(model))
	result.Ref = cmp.Or(result.Ref, r.Schema.RefOf(model), result.Identifier)
	if result.Attributes == nil {
		result.Attributes = r.Schema.AttributesOf(model)
	}
	result.Properties = schema.Encode(r.Schema.Readable(model))
	return result, nil
}

// refuseType is the fault for a type that cannot be used. It names no field, as each API has its own for the type.
func refuseType(format string, args ...any) error {
	return &fault.Error{Kind: fault.KindInvalid, Message: fmt.Sprintf(format, args...)}
}
