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

// foresight answers a template with what is sure to be so once the changes planned so far are made.
type foresight struct {
	*lookups
	f *forecast
}

func (f *forecast) environment() foresight { return foresight{f.lookupsFor(f.stack, notYetChecked), f} }

func (e foresight) Ref(_ context.Context, logicalID string) (template.Value, error) {
	if kept := e.f.prospects[logicalID].kept; kept != nil && kept.PhysicalID != "" {
		return kept.ref(), nil
	}
	return template.Unknown(), nil
}

func (e foresight) Attribute(_ context.Context, logicalID, name string) (template.Value, error) {
	outlook := e.f.prospects[logicalID]
	if output, isOutput := strings.CutPrefix(name, outputPrefix); isOutput && outlook.outputs != nil {
		value, exists := outlook.outputs[output]
		if !exists {
			return value, fmt.Errorf("the template of %s has no output %s%s", logicalID, output, fault.Suggest(output, slices.Sorted(maps.Keys(outlook.outputs))))
		}
		return value, nil
	}
	if outlook.kept == nil {
		return template.Unknown(), nil
	}
	if outlook.updated {
		shape, err := outlook.schema.Attribute(name)
		if err != nil || !shape.Constant() || outlook.kept.Attributes[name] == nil {
			return template.Unknown(), nil
		}
	}
	return outlook.kept.attribute(name)
}

func (e foresight) Import(ctx context.Context, name string) (template.Value, error) {
	if value, isPlanned := e.f.exports[name]; isPlanned {
		return value, nil
	}
	return unknownIfMissing(e.f.unsureOfExports)(e.lookups.Import(ctx, name))
}

// mayBeRewritten reports whether an update's changes so far may alter what a dynamic reference reads now.
func (e foresight) mayBeRewritten() bool { return e.f.unsureOfLookups && e.f.stack.Stable != "" }

func (e foresight) SSMParameter(ctx context.Context, reference template.SSMReference) (template.Value, error) {
	if e.mayBeRewritten() {
		return template.Unknown(), nil
	}
	return unknownIfMissing(e.f.unsureOfLookups)(e.lookups.SSMParameter(ctx, reference))
}

func (e foresight) SecretString(ctx context.Context, reference template.SecretReference) (template.Value, error) {
	if e.mayBeRewritten() {
		return template.Unknown(), nil
	}
	return unknownIfMissing(e.f.unsureOfLookups)(e.lookups.SecretString(ctx, reference))
}

func (e foresight) CheckParameter(ctx context.Context, awsType, value string) error {
	// A nested stack may be given the name of a key pair or a parameter that its parent is yet to make.
	_, err := unknownIfMissing(e.f.unsureOfLookups)(template.Value{}, e.lookups.CheckParameter(ctx, awsType, value))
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
