package cloudformation

import (
	"context"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

type templateFacts struct {
	Description, CapabilitiesReason  string
	Capabilities, DeclaredTransforms []string
}

func factsOf(s *stack.Summary) templateFacts {
	out := templateFacts{Description: s.Description, DeclaredTransforms: s.Transforms}
	if s.Need.Capability != "" {
		out.Capabilities = []string{s.Need.Capability}
		out.CapabilitiesReason = "The following resource(s) require capabilities: [" + strings.Join(s.Need.Types, ", ") + "]"
	}
	return out
}

type templateParameter struct {
	ParameterKey, Description string
	DefaultValue              *string
	NoEcho                    bool
}

func templateParameterOf(p template.Parameter) templateParameter {
	if p.NoEcho && p.Default != nil && *p.Default != "" {
		p.Default = new(template.Mask)
	}
	return templateParameter{p.Name, p.Description, p.Default, p.NoEcho}
}

type validateTemplateOutput struct {
	templateFacts
	Parameters []templateParameter
}

func (s service) validateTemplate(ctx context.Context, _ *wire.Request, in templateSource) (out validateTemplateOutput, err error) {
	summary, err := s.engine.Summarise(ctx, nil, in.source(false), true)
	if err != nil {
		return out, err
	}
	return validateTemplateOutput{factsOf(summary), query.List(summary.Parameters, templateParameterOf)}, nil
}

type templateSummaryInput struct {
	templateSource
	StackName string
	// A summary never fails for a type, so this setting is always in effect.
	TemplateSummaryConfig struct{ TreatUnrecognizedResourceTypesAsWarnings bool }
}

type parameterDeclaration struct {
	templateParameter
	ParameterType        string
	ParameterConstraints struct{ AllowedValues []string }
}

type templateSummaryOutput struct {
	templateFacts
	Parameters        []parameterDeclaration
	ResourceTypes     []string
	Version, Metadata string
	Warnings          *warnings
}

type warnings struct{ UnrecognizedResourceTypes []string }

func (s service) getTemplateSummary(ctx context.Context, r *wire.Request, in templateSummaryInput) (out templateSummaryOutput, err error) {
	var owner *stack.Stack
	if in.StackName != "" {
		if owner, err = s.engine.Get(ctx, r.Region, in.StackName); err != nil {
			return out, err
		}
	}
	summary, err := s.engine.Summarise(ctx, owner, in.source(owner != nil), false)
	if err != nil {
		return out, err
	}
	out = templateSummaryOutput{templateFacts: factsOf(summary), ResourceTypes: summary.ResourceTypes, Version: summary.FormatVersion, Metadata: summary.Metadata}
	out.Parameters = query.List(summary.Parameters, func(p template.Parameter) parameterDeclaration {
		declared := parameterDeclaration{templateParameter: templateParameterOf(p), ParameterType: p.Type}
		declared.ParameterConstraints.AllowedValues = p.AllowedValues
		return declared
	})
	var unknown []string
	for _, name := range summary.ResourceTypes {
		if _, err := s.engine.Registry.Schema(name); err != nil {
			unknown = append(unknown, name)
		}
	}
	if unknown != nil {
		out.Warnings = &warnings{unknown}
	}
	return out, nil
}

type getTemplateInput struct{ StackName, ChangeSetName, TemplateStage string }

type getTemplateOutput struct {
	TemplateBody    string `reply:",always"`
	StagesAvailable []string
}

// getTemplate gives the same text for both stages: no transform rewrites it.
func (s service) getTemplate(ctx context.Context, r *wire.Request, in getTemplateInput) (out getTemplateOutput, err error) {
	out.StagesAvailable = []string{"Original", "Processed"}
	var bad fault.List
	var owner *stack.Stack
	var changeSet *stack.ChangeSet
	switch fault.OneOfIfSet(&bad, "TemplateStage", in.TemplateStage, out.StagesAvailable...); {
	case bad.Err() != nil:
		err = bad.Err()
	case in.ChangeSetName != "":
		changeSet, err = s.engine.ChangeSet(ctx, stack.ChangeSetRef{Region: r.Region, Stack: in.StackName, Name: in.ChangeSetName})
	case in.StackName != "":
		owner, err = s.engine.Get(ctx, r.Region, in.StackName)
	default:
		err = invalid("give StackName or ChangeSetName")
	}
	if err == nil {
		out.TemplateBody, err = s.engine.Template(ctx, owner, changeSet)
	}
	return out, err
}
