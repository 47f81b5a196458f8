package stack

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

// wish is what a template asks of one resource.
type wish struct {
	*template.Resource
	schema     *resource.Schema
	properties template.Value
	// plain is properties in the registry's form.
	plain map[string]any
	tags  map[string]string
	// declaration has neither Needs nor Lookups.
	declaration Declaration
}

func (e *Engine) evaluate(ctx context.Context, d *deployment, bound *template.Bound, r *template.Resource, env template.Environment) (*wish, error) {
	w := &wish{Resource: r, declaration: Declaration{DeletionPolicy: r.DeletionPolicy, UpdateReplacePolicy: r.UpdateReplacePolicy}}
	var err error
	if w.schema, err = e.Registry.Schema(r.Type); err != nil {
		return nil, err
	}
	if w.properties, err = bound.Properties(ctx, r, env); err != nil {
		return nil, err
	}
	metadata, err := bound.Metadata(ctx, r, env)
	if err != nil {
		return nil, err
	}
	if metadata.Plain(UnknownText) != nil {
		w.declaration.Metadata = string(shownJSON(metadata))
	}
	w.plain, _ = w.properties.Plain(resource.Unknown{}).(map[string]any)
	if takesTags(w.schema) {
		w.tags = d.Tags
	}
	return w, nil
}

// takesTags reports whether a stack's tags may reach a type, as its Tags or FileSystemTags.
func takesTags(schema *resource.Schema) bool {
	for name := range schema.Properties {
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
func (w *wish) inputs(known secrets) inputs {
	in := inputs{Properties: asJSON(w.plain), Tags: w.tags, Secrets: known}
	if w.properties.Sensitive() {
		in.Masked = shownJSON(w.properties)
		in.Secrets = known.with(sensitiveParts(w.plain, w.properties.Masked().Plain(nil))...)
	}
	return in
}

// fit is how far a resource is from a wish.
type fit struct {
	*Resource
	changes     []resource.Change
	replacement resource.Replacement
	retags      bool
}

func (f fit) exact() bool { return len(f.changes) == 0 && !f.retags && f.Attempted == nil }

// bestFit returns the resource of a group that can serve a wish with the least
// change. Its Resource is nil if none is usable. The group has the live one first.
func (w *wish) bestFit(group []*Resource) (best fit, err error) {
	for _, r := range group {
		if !r.usable() || r.Type != w.Type {
			continue
		}
		before, err := resource.Decode(r.Applied.Properties)
		if err != nil {
			return fit{}, err
		}
		f := fit{Resource: r, changes: w.schema.Changes(before, w.plain)}
		f.retags = !maps.Equal(r.Applied.Tags, w.tags)
		for _, change := range f.changes {
			f.replacement = max(f.replacement, change.Replacement)
		}
		if best.Resource == nil || f.replacement < best.replacement || f.exact() && !best.exact() {
			best = f
		}
	}
	return best, nil
}

// nameClash says why a replacement cannot be made beside the resource that it replaces, or returns "".
func (w *wish) nameClash(f fit) string {
	name := w.schema.NameProperty()
	if f.replacement != resource.Replaces || name == "" || w.plain[name] == nil {
		return ""
	}
	var causes []string
	for _, change := range f.changes {
		// A name need only differ from those of its siblings, and these say whose siblings they are.
		if change.Property == name || slices.Contains(w.schema.ListedBy, change.Property) || change.Property == "VpcId" {
			return ""
		}
		if change.Replacement == resource.Replaces {
			causes = append(causes, change.Property)
		}
	}
	return fmt.Sprintf("a change to %s replaces the resource, and the new one cannot have the name of the old, which lasts until the update is complete; "+
		"change %s (now %s) too, or remove it to have a name generated", strings.Join(causes, " and "), name, w.properties.Member(name))
}
