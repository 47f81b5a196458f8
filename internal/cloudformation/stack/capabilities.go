package stack

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// The capabilities that a request may acknowledge.
const (
	CapabilityIAM        = "CAPABILITY_IAM"
	CapabilityNamedIAM   = "CAPABILITY_NAMED_IAM"
	CapabilityAutoExpand = "CAPABILITY_AUTO_EXPAND"
)

// Need is the capability that a template needs, if any, and the types that call for it.
type Need struct {
	Capability string
	Types      []string
}

func (e *Engine) neededBy(ctx context.Context, bound *template.Bound) (need Need) {
	types := map[string]bool{}
	for _, r := range bound.Resources {
		schema, err := e.Registry.Schema(r.Type)
		if err != nil || !strings.HasPrefix(r.Type, "AWS::IAM::") {
			continue
		}
		if types[r.Type] = true; need.Capability == "" {
			need.Capability = CapabilityIAM
		}
		// An inline policy's name is not one of the account's.
		if name := schema.NameProperty(); name != "" && name != "PolicyName" {
			if properties, err := bound.Properties(ctx, r, template.Offline{}); err == nil && properties.Member(name).Plain("") != nil {
				need.Capability = CapabilityNamedIAM
			}
		}
	}
	need.Types = slices.Sorted(maps.Keys(types))
	return need
}

func checkCapabilities(need Need, given []string) error {
	if need.Capability == "" || slices.Contains(given, need.Capability) || slices.Contains(given, CapabilityNamedIAM) {
		return nil
	}
	return fault.Conflict(fault.Resource{Type: FaultCapability, ID: need.Capability},
		"Requires capabilities : [%s], as the template has %s; add --capabilities %[1]s", need.Capability, strings.Join(need.Types, ", "))
}
