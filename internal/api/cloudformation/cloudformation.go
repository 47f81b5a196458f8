// Package cloudformation serves AWS CloudFormation's API for stacks, change sets and types.
package cloudformation

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/cloudformation/stack"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// SigningName is the service's name in a signature.
const SigningName = "cloudformation"

// pageSize is how many items a listing gives at once.
const pageSize = 100

// New returns the service.
func New(engine *stack.Engine, log *slog.Logger) wire.Service {
	s := service{engine}
	return &query.Service{
		Name: "CloudFormation", Namespace: "http://cloudformation.amazonaws.com/doc/2010-05-15/", Fault: wireError, Log: log,
		Operations: map[string]query.Operation{
			"CreateStack":                 op(s.createStack),
			"UpdateStack":                 op(s.updateStack),
			"DeleteStack":                 op(s.deleteStack),
			"CancelUpdateStack":           op(s.cancelUpdateStack),
			"ContinueUpdateRollback":      op(s.continueUpdateRollback),
			"RollbackStack":               op(s.rollbackStack),
			"UpdateTerminationProtection": op(s.updateTerminationProtection),

			"DescribeStacks":         op(s.describeStacks),
			"ListStacks":             op(s.listStacks),
			"GetStackPolicy":         op(s.getStackPolicy),
			"DescribeStackEvents":    op(s.describeStackEvents),
			"DescribeEvents":         op(s.describeEvents),
			"DescribeStackResource":  op(s.describeStackResource),
			"DescribeStackResources": op(s.describeStackResources),
			"ListStackResources":     op(s.listStackResources),
			"ListExports":            op(s.listExports),
			"ListImports":            op(s.listImports),

			"CreateChangeSet":   op(s.createChangeSet),
			"DescribeChangeSet": op(s.describeChangeSet),
			"ListChangeSets":    op(s.listChangeSets),
			"ExecuteChangeSet":  op(s.executeChangeSet),
			"DeleteChangeSet":   op(s.deleteChangeSet),

			"ValidateTemplate":   op(s.validateTemplate),
			"GetTemplate":        op(s.getTemplate),
			"GetTemplateSummary": op(s.getTemplateSummary),
			"DescribeType":       op(s.describeType),
			"ListTypes":          op(s.listTypes),
		},
	}
}

type service struct{ engine *stack.Engine }

type none struct{}

func op[In, Out any](run func(context.Context, *wire.Request, In) (Out, error)) query.Operation {
	return query.Op(func(ctx context.Context, r *wire.Request, in In) (Out, error) {
		out, err := run(ctx, r, in)
		if problems, ok := errors.AsType[template.Problems](err); ok {
			err = invalid("Template error: %v", problems)
		}
		return out, err
	})
}

func invalid(format string, args ...any) error {
	return query.Errorf("ValidationError", format, args...)
}

func wireError(f *fault.Error) *query.Error {
	e := query.Errorf("ValidationError", "%s", f.Message)
	switch at := f.Resource.Type; {
	case at == stack.FaultCapability:
		e.Code = "InsufficientCapabilitiesException"
	case at == stack.FaultToken:
		e.Code = "TokenAlreadyExistsException"
	case f.Kind == fault.KindExists:
		e.Code = "AlreadyExistsException"
	case f.Kind == fault.KindQuota:
		e.Code = "LimitExceededException"
	case at == stack.FaultChangeSet && f.Kind == fault.KindNotFound:
		e.Status, e.Code = http.StatusNotFound, "ChangeSetNotFound"
	case at == stack.FaultChangeSet:
		e.Code = "InvalidChangeSetStatus"
	}
	return e
}

var errBadToken = invalid("NextToken: is not a token from this listing; pass the last reply's token, or none")

// page returns a part of a listing, in the order of the keys.
func page[From, To any](items []From, key func(From) string, token string, convert func(From) To) ([]To, string, error) {
	part, next, ok := query.Page(items, key, token, pageSize)
	if !ok {
		return nil, "", errBadToken
	}
	return query.List(part, convert), next, nil
}
