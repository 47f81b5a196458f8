package resource

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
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
	s := request.Schema
	operations, err := decodePatch(s, patch)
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
	before, err := schema.Decode(current.Properties)
	if err != nil {
		return nil, nil, err
	}
	after, err := schema.Decode(patched)
	if err != nil {
		return nil, nil, err
	}
	if err := s.Check(s.Writable(after)).Err(); err != nil {
		return nil, nil, err
	}
	if fixed := s.FixedChanges(before, after); len(fixed) > 0 {
		return nil, nil, fault.Conflict(fault.Resource{Type: TypeFixedProperty},
			"%s cannot be changed once the resource exists; make a new resource", strings.Join(fixed, " and "))
	}
	return schema.Encode(s.Writable(before)), schema.Encode(s.Writable(after)), nil
}

// decodePatch refuses a patch that would reveal a write-only property.
func decodePatch(s *schema.Schema, patch []byte) (jsonpatch.Patch, error) {
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil || operations == nil {
		const example = `[{"op": "replace", "path": "/Tags/team", "value": "hpc"}]`
		return nil, fault.Invalid("PatchDocument", "must be a list of add, remove, replace, move, copy and test operations, such as %s", example)
	}
	writeOnly := s.WriteOnly()
	for _, operation := range operations {
		source, err := operation.From()
		if operation.Kind() == "test" {
			source, err = operation.Path()
		}
		// The library, like this, passes over whatever precedes the first slash.
		_, source, _ = strings.Cut(source, "/")
		name, _, _ := strings.Cut(source, "/")
		readsAll := name == ""
		if err == nil && len(writeOnly) > 0 && (readsAll || slices.Contains(writeOnly, name)) {
			return nil, fault.Invalid("PatchDocument", "its %s would read /%s, which is write-only; give the value itself", operation.Kind(), source)
		}
	}
	return operations, nil
}
