package stack

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// planningEnvironment answers a template with what is sure to be so once the changes planned so far are made.
type planningEnvironment struct {
	*lookups
	planner *stackPlanner
}

func (sp *stackPlanner) environment() planningEnvironment {
	return planningEnvironment{sp.lookupsFor(sp.stack, notYetChecked), sp}
}

func (e planningEnvironment) Ref(_ context.Context, logicalID string) (template.Value, error) {
	if kept := e.planner.planned[logicalID].kept; kept != nil && kept.PhysicalID != "" {
		return kept.ref(), nil
	}
	return template.Unknown(), nil
}

func (e planningEnvironment) Attribute(_ context.Context, logicalID, name string) (template.Value, error) {
	planned := e.planner.planned[logicalID]
	if output, isOutput := strings.CutPrefix(name, outputPrefix); isOutput && planned.outputs != nil {
		value, exists := planned.outputs[output]
		if !exists {
			hint := fault.Suggest(output, slices.Sorted(maps.Keys(planned.outputs)))
			return value, fmt.Errorf("the template of %s has no output %s%s", logicalID, output, hint)
		}
		return value, nil
	}
	if planned.kept == nil {
		return template.Unknown(), nil
	}
	if planned.updated {
		shape, err := planned.schema.Attribute(name)
		if err != nil || !shape.Constant() || planned.kept.Attributes[name] == nil {
			return template.Unknown(), nil
		}
	}
	return planned.kept.attribute(name)
}

func (e planningEnvironment) Import(ctx context.Context, name string) (template.Value, error) {
	if value, isPlanned := e.planner.exports[name]; isPlanned {
		return value, nil
	}
	return unknownIfMissing(e.planner.unsureOfExports)(e.lookups.Import(ctx, name))
}

// mayBeRewritten reports whether an update's changes so far may alter what a dynamic reference reads now.
func (e planningEnvironment) mayBeRewritten() bool {
	return e.planner.unsureOfLookups && e.planner.stack.Stable != ""
}

func (e planningEnvironment) SSMParameter(ctx context.Context, reference template.SSMReference) (template.Value, error) {
	if e.mayBeRewritten() {
		return template.Unknown(), nil
	}
	return unknownIfMissing(e.planner.unsureOfLookups)(e.lookups.SSMParameter(ctx, reference))
}

func (e planningEnvironment) SecretString(ctx context.Context, reference template.SecretReference) (template.Value, error) {
	if e.mayBeRewritten() {
		return template.Unknown(), nil
	}
	return unknownIfMissing(e.planner.unsureOfLookups)(e.lookups.SecretString(ctx, reference))
}

func (e planningEnvironment) CheckParameter(ctx context.Context, awsType, value string) error {
	// A nested stack may be given the name of a key pair or a parameter that its parent is yet to make.
	_, err := unknownIfMissing(e.planner.unsureOfLookups)(template.Value{}, e.lookups.CheckParameter(ctx, awsType, value))
	return err
}

// unknownIfMissing excuses the lack of something that an earlier change may make.
func unknownIfMissing(mayBeMade bool) func(template.Value, error) (template.Value, error) {
	return func(value template.Value, err error) (template.Value, error) {
		if mayBeMade && fault.Is(err, fault.KindNotFound) {
			return template.Unknown(), nil
		}
		return value, err
	}
}
