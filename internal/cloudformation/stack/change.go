package stack

import (
	"encoding/json"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
)

// Plan is what a request would do to a stack. It holds no secret.
type Plan struct {
	// StackID and StackName are empty for a nested stack that is still to be made.
	StackID   string `json:"stackId,omitempty"`
	StackName string `json:"stackName,omitempty"`
	// Changes are in an order in which they could be made.
	Changes []Change `json:"changes,omitempty"`
	// Differs says that the stack would change, if only in its template or outputs.
	Differs bool `json:"differs,omitempty"`
	// Notices has those of the template, and in the outermost plan those of the nested ones too.
	Notices []string `json:"notices,omitempty"`
	// ChangeSetID is set in a change set's plan.
	ChangeSetID string `json:"changeSetId,omitempty"`
}

// ChangeAction is what happens to a resource.
type ChangeAction string

// The actions.
const (
	Add    ChangeAction = "Add"
	Modify ChangeAction = "Modify"
	Remove ChangeAction = "Remove"
)

// Replacement says whether a change replaces a resource, in CloudFormation's words.
type Replacement string

// The replacements.
const (
	InPlace    Replacement = "False"
	MayReplace Replacement = "Conditional"
	Replaces   Replacement = "True"
)

func replacementOf(r schema.Replacement) Replacement {
	return [...]Replacement{schema.InPlace: InPlace, schema.MayReplace: MayReplace, schema.Replaces: Replaces}[r]
}

// Change is what would happen to one resource.
type Change struct {
	Action     ChangeAction `json:"action"`
	LogicalID  string       `json:"logicalId"`
	PhysicalID string       `json:"physicalId,omitempty"`
	Type       string       `json:"type"`
	// Uncertain says that its condition depends on a value that is not yet known.
	Uncertain bool `json:"uncertain,omitempty"`
	// Replacement is set for Modify.
	Replacement Replacement `json:"replacement,omitempty"`
	// Retains says that the resource that is removed or replaced would not be deleted.
	Retains bool `json:"retains,omitempty"`
	// Before and After are the properties, masked. What is not yet known is UnknownText.
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	// Properties has the top-level ones that a Modify changes.
	Properties []PropertyChange `json:"properties,omitempty"`
	// Attributes has what else it changes: Tags (the stack's), Metadata, DeletionPolicy and UpdateReplacePolicy.
	Attributes []string `json:"attributes,omitempty"`
	// Nested is a nested stack's plan, unless its TemplateURL is not yet known.
	Nested *Plan `json:"nested,omitempty"`
}

// PropertyChange is a top-level property that differs, or that may.
type PropertyChange struct {
	Name        string      `json:"name"`
	Replacement Replacement `json:"replacement"`
	// Before and After are masked, and nil where the property is absent.
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	// Unknown says that a part of After is not yet known.
	Unknown bool `json:"unknown,omitempty"`
}

// change describes a diff for a plan.
func (desired *desiredResource) change(best diff) Change {
	c := Change{Action: Add, LogicalID: desired.LogicalID, Type: desired.Type, Uncertain: desired.Uncertain}
	c.After = shownJSON(desired.properties)
	if best.Resource == nil {
		return c
	}
	c.Action, c.PhysicalID, c.Replacement, c.Before = Modify, best.ShownID(), replacementOf(best.replacement), best.Applied.shown()
	c.Retains = c.Replacement != InPlace && desired.UpdateReplacePolicy == template.Retain
	var before, after map[string]json.RawMessage
	_, _ = json.Unmarshal(c.Before, &before), json.Unmarshal(c.After, &after) // what is no object has no members
	for _, changed := range best.changes {
		name := changed.Property
		c.Properties = append(c.Properties, PropertyChange{
			Name: name, Replacement: replacementOf(changed.Replacement), Before: before[name], After: after[name],
			Unknown: !desired.properties.Member(name).Known(),
		})
	}
	c.Attributes = best.differences(desired.declaration)
	if best.retags {
		c.Attributes = append(c.Attributes, "Tags")
	}
	return c
}

func removalOf(r *Resource) Change {
	retains := !r.Incomplete && (r.DeletionPolicy == template.Retain || r.DeletionPolicy == template.RetainExceptOnCreate)
	return Change{Action: Remove, LogicalID: r.LogicalID, PhysicalID: r.ShownID(), Type: r.Type, Retains: retains, Before: r.Applied.shown()}
}
