package stack

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Resource is one physical resource of a stack. While one replaces another, two have the same logical id.
type Resource struct {
	ID        string `json:"id"`
	StackID   string `json:"stackId"`
	LogicalID string `json:"logicalId"`
	Type      string `json:"type"`
	// PhysicalID is what Ref gives, in the clear. It is empty until the resource exists.
	PhysicalID string `json:"physicalId,omitempty"`
	// Identifier is what the registry knows it by.
	Identifier string    `json:"identifier,omitempty"`
	Status     Status    `json:"status"`
	Reason     string    `json:"reason,omitempty"`
	UpdatedAt  time.Time `json:"updatedAt"`
	Notices    []string  `json:"notices,omitempty"`

	// Live marks the one that references to the logical id lead to. A sweep deletes the others.
	Live bool `json:"live,omitempty"`
	// Stable marks those that were live at the last stable deployment, and so will be after a rollback.
	Stable bool `json:"stable,omitempty"`
	// Established says that it has been part of some stable deployment.
	Established bool `json:"established,omitempty"`
	// Incomplete says that its creation is under way, or has failed.
	Incomplete bool `json:"incomplete,omitempty"`

	Declaration
	// FormerNeeds has what it has needed since the last sweep, which may be left over too.
	FormerNeeds []string `json:"formerNeeds,omitempty"`
	// StableLookups is Lookups as it was at the last stable deployment.
	StableLookups map[string]string `json:"stableLookups,omitempty"`

	// Applied is what the resource was last given with success.
	Applied inputs `json:"applied,omitzero"`
	// Attempted is what a failed update gave it, of which any part may have taken effect.
	Attempted *inputs `json:"attempted,omitempty"`
	// Pending is a step that was begun and whose outcome is not yet stored.
	Pending *step `json:"pending,omitempty"`

	Attributes map[string]json.RawMessage `json:"attributes,omitempty"`
	// Hidden has the names of the sensitive attributes.
	Hidden []string `json:"hidden,omitempty"`
}

// Declaration is what a template says of a resource that needs no call to its handler.
type Declaration struct {
	// Needs has the ids of the resources that it depends on.
	Needs               []string        `json:"needs,omitempty"`
	DeletionPolicy      template.Policy `json:"deletionPolicy,omitempty"`
	UpdateReplacePolicy template.Policy `json:"updateReplacePolicy,omitempty"`
	// Metadata is masked JSON, or empty.
	Metadata string `json:"metadata,omitempty"`
	// Lookups has what its dynamic references came to, so that a rollback gets the same.
	Lookups map[string]string `json:"lookups,omitempty"`
}

func (d Declaration) equal(other Declaration) bool {
	return slices.Equal(d.Needs, other.Needs) && maps.Equal(d.Lookups, other.Lookups) && len(d.differences(other)) == 0
}

// differences names the attributes, as a template spells them, that differ.
func (d Declaration) differences(other Declaration) (names []string) {
	if d.Metadata != other.Metadata {
		names = append(names, "Metadata")
	}
	if d.DeletionPolicy != other.DeletionPolicy {
		names = append(names, "DeletionPolicy")
	}
	if d.UpdateReplacePolicy != other.UpdateReplacePolicy {
		names = append(names, "UpdateReplacePolicy")
	}
	return names
}

// inputs are what a handler is given.
type inputs struct {
	Properties json.RawMessage `json:"properties,omitempty"`
	// Masked is Properties as they may be shown, if that differs.
	Masked  json.RawMessage   `json:"masked,omitempty"`
	Tags    map[string]string `json:"tags,omitempty"`
	Secrets secrets           `json:"secrets,omitempty"`
}

func (in inputs) shown() json.RawMessage {
	if in.Masked != nil {
		return in.Masked
	}
	return in.Properties
}

var resources = store.Table[Resource]{Name: "stack_resources", Key: func(r *Resource) store.Key {
	return store.Key{ID: r.ID, Scope: r.StackID}
}}

// ShownID returns the physical id without any secret that is in it.
func (r *Resource) ShownID() string { return r.Applied.Secrets.redact(r.PhysicalID) }

func (r *Resource) declare(d Declaration) {
	for _, need := range r.Needs {
		if !slices.Contains(d.Needs, need) && !slices.Contains(r.FormerNeeds, need) {
			r.FormerNeeds = append(r.FormerNeeds, need)
		}
	}
	r.Declaration = d
}

// last returns the latest inputs that may have taken effect.
func (r *Resource) last() inputs {
	if r.Attempted != nil {
		return *r.Attempted
	}
	return r.Applied
}

// usable reports whether the resource can serve a deployment. A nested stack
// whose creation failed can, as it carries on from where it was.
func (r *Resource) usable() bool {
	if strings.HasPrefix(string(r.Status), "DELETE_") {
		return false
	}
	return r.Type == Type || !r.Incomplete
}

func (r *Resource) ref() template.Value {
	return Text{r.PhysicalID, r.ShownID() != r.PhysicalID}.value()
}

func (r *Resource) attribute(name string) (template.Value, error) {
	raw, ok := r.Attributes[name]
	if !ok {
		if len(r.Attributes) == 0 {
			return template.Value{}, fmt.Errorf("%s has no value for %s, or for any attribute", r.LogicalID, name)
		}
		return template.Value{}, fmt.Errorf("%s has no value for %s; it has %s", r.LogicalID, name, strings.Join(slices.Sorted(maps.Keys(r.Attributes)), ", "))
	}
	value, err := template.ValueOf(raw)
	if slices.Contains(r.Hidden, name) {
		value = value.AsSensitive()
	}
	return value, err
}

// byLogicalID groups resources, with the live one first in each group.
func byLogicalID(all []*Resource) map[string][]*Resource {
	groups := map[string][]*Resource{}
	for _, r := range all {
		if r.Live {
			groups[r.LogicalID] = slices.Insert(groups[r.LogicalID], 0, r)
		} else {
			groups[r.LogicalID] = append(groups[r.LogicalID], r)
		}
	}
	return groups
}

// liveIn returns the live resource of a group, or nil.
func liveIn(group []*Resource) *Resource {
	if len(group) > 0 && group[0].Live {
		return group[0]
	}
	return nil
}

func eachResource(tx *store.Tx, s *Stack, visit func(*Resource) error) error {
	all, err := resources.List(tx, s.ID)
	for _, r := range all {
		if err == nil {
			err = visit(r)
		}
	}
	return err
}
