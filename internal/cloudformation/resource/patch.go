package resource

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// TypeFixedProperty is the Resource.Type of the fault for a patch that changes
// a create-only or read-only property.
const TypeFixedProperty = "fixed-property"

// maxCopiedBytes keeps a short patch that copies its own copies from filling memory.
const maxCopiedBytes = 1 << 20

// Patch applies an RFC 6902 patch to a resource's present properties, and
// returns the arguments for Update. It changes nothing. A write-only property
// that the patch leaves alone keeps its value.
func (r *Registry) Patch(ctx context.Context, region, typeName, identifier string, patch []byte) (previous, properties json.RawMessage, err error) {
	handler, request, err := r.request(Call{Region: region}, typeName, identifier)
	if err != nil {
		return nil, nil, err
	}
	schema := request.Schema
	operations, err := schema.decodePatch(patch)
	if err != nil {
		return nil, nil, err
	}
	current, err := handler.Read(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	options := jsonpatch.NewApplyOptions()
	options.SupportNegativeIndices, options.AccumulatedCopySizeLimit = false, maxCopiedBytes
	patched, err := operations.ApplyWithOptions(current.Properties, options)
	if err != nil {
		return nil, nil, fault.Invalid("PatchDocument", "does not apply to the resource as it is now (%v); read the resource and patch that", err)
	}
	before, err := Decode(current.Properties)
	if err != nil {
		return nil, nil, err
	}
	after, err := Decode(patched)
	if err != nil {
		return nil, nil, err
	}
	if err := schema.Check(schema.Writable(after)).Err(); err != nil {
		return nil, nil, err
	}
	if fixed := schema.fixedChanges(before, after); len(fixed) > 0 {
		return nil, nil, fault.Conflict(fault.Resource{Type: TypeFixedProperty},
			"%s cannot be changed once the resource exists; make a new resource", strings.Join(fixed, " and "))
	}
	return encode(schema.Writable(before)), encode(schema.Writable(after)), nil
}

func (s *Schema) decodePatch(patch []byte) (jsonpatch.Patch, error) {
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil || operations == nil {
		const example = `[{"op": "replace", "path": "/Tags/team", "value": "hpc"}]`
		return nil, fault.Invalid("PatchDocument", "must be a list of add, remove, replace, move, copy and test operations, such as %s", example)
	}
	secretive := []string{""} // the whole resource
	s.root().walk(nil, func(path Path, shape Shape) {
		if shape.writeOnly {
			secretive = append(secretive, path[0])
		}
	})
	for _, operation := range operations {
		source, err := operation.From()
		if operation.Kind() == "test" {
			source, err = operation.Path()
		}
		// The library, like this, passes over whatever precedes the first slash.
		_, source, _ = strings.Cut(source, "/")
		name, _, _ := strings.Cut(source, "/")
		if err == nil && len(secretive) > 1 && slices.Contains(secretive, name) {
			return nil, fault.Invalid("PatchDocument", "its %s would read /%s, which is write-only; give the value itself", operation.Kind(), source)
		}
	}
	return operations, nil
}

// fixedChanges returns the properties that differ and that no update may change.
func (s *Schema) fixedChanges(before, after map[string]any) (names []string) {
	for _, name := range keysOfBoth(before, after) {
		// A client that replaces the whole resource leaves out the read-only properties.
		if s.Properties[name].readOnly && after[name] != nil && !reflect.DeepEqual(before[name], after[name]) {
			names = append(names, name)
		}
	}
	for _, change := range s.Changes(s.Writable(before), s.Writable(after)) {
		if change.Replacement != InPlace {
			names = append(names, change.Property)
		}
	}
	return names
}
