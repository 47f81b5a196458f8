package stack

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

// desiredResource is what a template asks of one resource.
type desiredResource struct {
	*template.Resource
	schema     *schema.Schema
	properties template.Value
	// plain is properties in the registry's form.
	plain map[string]any
	tags  map[string]string
	// declaration has neither Needs nor Lookups.
	declaration Declaration
}

// evaluate works out what a template asks of one of its resources.
func (e *Engine) evaluate(
	ctx context.Context, d *deployment, bound *template.Bound, r *template.Resource, env template.Environment,
) (*desiredResource, error) {
	desired := &desiredResource{
		Resource:    r,
		declaration: Declaration{DeletionPolicy: r.DeletionPolicy, UpdateReplacePolicy: r.UpdateReplacePolicy},
	}
	var err error
	desired.schema, err = e.Registry.Schema(r.Type)
	if err != nil {
		return nil, err
	}
	desired.properties, err = bound.Properties(ctx, r, env)
	if err != nil {
		return nil, err
	}
	metadata, err := bound.Metadata(ctx, r, env)
	if err != nil {
		return nil, err
	}
	if metadata.Plain(UnknownText) != nil {
		desired.declaration.Metadata = string(shownJSON(metadata))
	}
	desired.plain, _ = desired.properties.Plain(schema.Unknown{}).(map[string]any)
	if takesTags(desired.schema) {
		desired.tags = d.Tags
	}
	return desired, nil
}

// takesTags reports whether a stack's tags may reach a type, as its Tags or FileSystemTags.
func takesTags(s *schema.Schema) bool {
	for name := range s.Properties {
		if strings.HasSuffix(name, "Tags") {
			return true
		}
	}
	return false
}

// UnknownText stands in a plan for a value that is not yet known. It is CloudFormation's own marker.
const UnknownText = "{{changeSet:KNOWN_AFTER_APPLY}}"

func shownJSON(v template.Value) json.RawMessage { return asJSON(v.Masked().Plain(UnknownText)) }

func asJSON(plain any) json.RawMessage {
	text, _ := json.Marshal(plain) // a Value holds nothing that JSON cannot
	return text
}

// inputs returns what a handler is to be given. Those of the known secrets that it quotes will be masked.
func (desired *desiredResource) inputs(known secrets) inputs {
	in := inputs{Properties: asJSON(desired.plain), Tags: desired.tags, Secrets: known}
	if desired.properties.Sensitive() {
		in.Masked = shownJSON(desired.properties)
		in.Secrets = known.with(sensitiveParts(desired.plain, desired.properties.Masked().Plain(nil))...)
	}
	return in
}

// diff is how an existing resource differs from a desired one.
type diff struct {
	*Resource
	changes     []schema.Change
	replacement schema.Replacement
	retags      bool
}

// isEmpty reports whether the resource is as desired already.
func (d diff) isEmpty() bool { return len(d.changes) == 0 && !d.retags && d.Attempted == nil }

// smallestDiff finds the resource of a group that needs the least change to become the desired one.
// The diff's Resource is nil if none is usable. The group has the live one first.
func (desired *desiredResource) smallestDiff(group []*Resource) (best diff, err error) {
	for _, r := range group {
		if !r.usable() || r.Type != desired.Type {
			continue
		}
		before, err := schema.Decode(r.Applied.Properties)
		if err != nil {
			return diff{}, err
		}
		d := diff{Resource: r, changes: desired.schema.Changes(before, desired.plain)}
		d.retags = !maps.Equal(r.Applied.Tags, desired.tags)
		for _, change := range d.changes {
			d.replacement = max(d.replacement, change.Replacement)
		}
		if best.Resource == nil || d.replacement < best.replacement || d.isEmpty() && !best.isEmpty() {
			best = d
		}
	}
	return best, nil
}

// nameClash says why a replacement cannot be made beside the resource that it replaces, or returns "".
func (desired *desiredResource) nameClash(d diff) string {
	name := desired.schema.NameProperty()
	if d.replacement != schema.Replaces || name == "" || desired.plain[name] == nil {
		return ""
	}
	var causes []string
	for _, change := range d.changes {
		// A name need only differ from those of its siblings, and these say whose siblings they are.
		if change.Property == name || slices.Contains(desired.schema.ListedBy, change.Property) || change.Property == "VpcId" {
			return ""
		}
		if change.Replacement == schema.Replaces {
			causes = append(causes, change.Property)
		}
	}
	return fmt.Sprintf("a change to %s replaces the resource, and the new one cannot have the name of the old, "+
		"which lasts until the update is complete; change %s (now %s) too, or remove it to have a name generated",
		strings.Join(causes, " and "), name, desired.properties.Member(name))
}
