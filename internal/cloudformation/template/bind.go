package template

import (
	"context"
	"slices"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
)

// Input is what a stack gives its template.
type Input struct {
	// These four are not yet known if empty.
	Region, AccountID, StackName, StackID string
	NotificationARNs                      []string
	// Parameters are each Text, Secret or Unknown, or a member of a nested stack's Parameters property.
	Parameters map[string]Value
	// Resolved has the BoundParameter.Resolved of an earlier Bind, by name, so that
	// an operation that carries on, or rolls back, does not ask SSM again.
	Resolved map[string]string
	// AllowMissing takes a parameter with no value and no default as not yet known.
	AllowMissing bool
	// IgnoreDefaults, with AllowMissing, does so even if it has a default, as an update may keep an earlier value.
	IgnoreDefaults bool
	// Types is required.
	Types Types
}

// Types knows the resource types that a template may use. The resource registry is one.
type Types interface {
	// Schema returns a type's schema, or an error that tells the user why there is none.
	Schema(typeName string) (*schema.Schema, error)
}

// Bound is a template with its parameters. Its methods may be called at once from many goroutines.
type Bound struct {
	Template   *Template
	Parameters []BoundParameter
	// Resources has those whose condition is not false, each after all that it depends on.
	Resources []*Resource
	// Imports has the names of the exports that the resources and outputs use, sorted.
	Imports []string
	// Notices are the language's and the schemas'.
	Notices []Problem

	// parameters and pseudo have what Ref gives.
	parameters, pseudo map[string]any
	conditions         map[string]*condition
	// declared has every resource, whatever its condition.
	declared map[string]*Resource
	outputs  []*output
	secrets  secrets
}

// binder is the state of one Bind.
type binder struct {
	*Bound
	*report
	ctx   context.Context //nolint:containedctx // it lasts for one call
	env   Environment
	input Input

	// left is how many more bytes all evaluations together may make.
	left    int
	imports map[string]bool
	// settling is the conditions that are being evaluated, outermost first.
	settling []string

	growth    growth
	overgrown bool
	// incomplete says that a loop was not written out, so that a name that seems wrong may be right.
	incomplete bool
}

// Bind checks the parameters and the rules, settles the conditions, and checks every
// resource against its schema. It asks env for no resource's value, and resolves no
// dynamic reference. With Problems it also returns what it could bind, which is only for reporting.
func (t *Template) Bind(ctx context.Context, in Input, env Environment) (*Bound, error) {
	b := &binder{
		Bound: &Bound{
			Template: t, parameters: map[string]any{}, pseudo: pseudoParameters(in),
			conditions: map[string]*condition{}, declared: map[string]*Resource{},
		},
		report: &report{t.File, slices.Clone(t.found.problems), slices.Clone(t.found.notices)},
		ctx:    ctx, env: env, input: in, left: maxBindBytes, imports: map[string]bool{},
	}
	b.bindParameters()
	b.settleConditions(b.expand("Conditions"))
	b.checkRules()
	b.bindResources(b.expand("Resources"))
	b.bindOutputs(b.expand("Outputs"))
	b.Imports, b.Notices = sortedKeys(b.imports), byLine(b.notices)
	return b.Bound, b.err()
}

func (b *binder) evaluation(subject *node) *evaluation {
	return &evaluation{Bound: b.Bound, report: b.report, ctx: b.ctx, env: b.env, subject: subject, left: maxResourceBytes, binder: b}
}

// Resource returns one of Resources, or nil.
func (b *Bound) Resource(logicalID string) *Resource {
	if r := b.declared[logicalID]; r != nil && !r.omitted {
		return r
	}
	return nil
}
