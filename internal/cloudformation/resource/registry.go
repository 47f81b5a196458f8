package resource

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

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
func (r *Registry) Schema(typeName string) (*Schema, error) {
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
			return nil, invalid("Muster does not make %.100s: %s", typeName, refusal.Reason)
		}
	}
	// Types share so much of their names that only a very near one is a likely slip.
	const slip = 3
	near := slices.DeleteFunc(r.Names(), func(name string) bool {
		return len(typeName) > 100 || levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(typeName)) > slip
	})
	if hint := fault.Suggest(typeName, near); hint != "" {
		return nil, invalid("there is no resource type %q%s", typeName, hint)
	}
	return nil, invalid("Muster has no resource type %.100q; `aws cloudformation list-types` shows those that it has", typeName)
}

func (r *Registry) request(call Call, typeName, identifier string) (Handler, Request, error) {
	t, err := r.lookUp(typeName)
	if err != nil {
		return nil, Request{}, err
	}
	if t.Handler == nil {
		return nil, Request{}, invalid("only a stack can hold a resource of the type %s", typeName)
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
	if name, naming := request.Schema.generated(); naming != nil && wanted.Properties[name] == nil {
		wanted.Properties[name] = naming.Name(call, typeName)
	}
	request.addStackTags(wanted.Properties)
	request.Properties = encode(wanted.Properties)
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
	before, err := Decode(previous)
	if err != nil {
		return Result{}, err
	}
	before = request.Schema.Check(before).Properties
	var bad fault.List
	for _, change := range request.Schema.Changes(before, wanted.Properties) {
		if change.Replacement != InPlace {
			bad.Add(change.Property, "cannot be changed in place; make a new resource")
		}
	}
	if err := bad.Err(); err != nil {
		return Result{}, err
	}
	request.addStackTags(wanted.Properties)
	// A name that was generated, and tags that cannot change, stay as they were made.
	for name, shape := range request.Schema.Properties {
		if shape.naming != nil && wanted.Properties[name] == nil || shape.tags && shape.createOnly {
			if before[name], err = request.present(ctx, handler, name); err != nil {
				return Result{}, err
			}
			if wanted.Properties[name] = before[name]; before[name] == nil {
				delete(wanted.Properties, name)
			}
		}
	}
	request.Previous, request.Properties = encode(before), encode(wanted.Properties)
	result, err := handler.Update(ctx, request)
	return request.finish(result, wanted.Notices, err)
}

// Delete deletes a resource. The properties are the last that the caller wrote, or nil.
func (r *Registry) Delete(ctx context.Context, call Call, typeName, identifier string, properties json.RawMessage) error {
	handler, request, err := r.request(call, typeName, identifier)
	if err != nil {
		return err
	}
	last, err := Decode(properties)
	if err != nil {
		return err
	}
	if call.Token == "" {
		return errNoToken
	}
	request.Properties = encode(request.Schema.Check(request.Schema.Writable(last)).Properties)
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
	given, err := Decode(filter)
	if err != nil {
		return nil, err
	}
	for _, name := range request.Schema.ListedBy {
		if _, ok := given[name].(string); !ok {
			return nil, fault.Invalid(name, `is needed to list %s; give a resource model such as {"%s": "…"}`, typeName, name)
		}
	}
	request.Properties = encode(given)
	return handler.List(ctx, request)
}

func (r Request) check(properties json.RawMessage) (Checked, error) {
	if r.Token == "" {
		return Checked{}, errNoToken
	}
	written, err := Decode(properties)
	if err != nil {
		return Checked{}, err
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
	model, err := Decode(current.Properties)
	return model[name], err
}

func (r Request) addStackTags(properties map[string]any) {
	for name, shape := range r.Schema.Properties {
		if shape.tags && len(r.StackTags) > 0 {
			properties[name] = shape.withTags(properties[name], r.StackTags)
		}
	}
}

// withTags adds the tags whose keys a checked value lacks.
func (s Shape) withTags(own any, tags map[string]string) any {
	if s.kind == KindObject {
		all := map[string]any{}
		for key, value := range tags {
			all[key] = value
		}
		object, _ := own.(map[string]any)
		maps.Copy(all, object)
		return all
	}
	all, _ := own.([]any)
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if !slices.ContainsFunc(all, func(tag any) bool { return step(tag, "Key") == key }) {
			all = append(all, map[string]any{"Key": key, "Value": tags[key]})
		}
	}
	return all
}

func (r Request) finish(result Result, notices []Problem, err error) (Result, error) {
	if err != nil {
		return Result{Identifier: result.Identifier}, err
	}
	var texts []string
	for _, notice := range notices {
		texts = append(texts, notice.String())
	}
	result.Notices = append(texts, result.Notices...)
	return r.Schema.describe(result)
}
