package ssm

import (
	"context"
	"strconv"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/aws/ssm"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// onNames judges a parameter that does not exist by its name, so that a role learns only of those that it may read.
func (s service) onNames(ctx context.Context, r *wire.Request, references ...string) ([]policy.Request, error) {
	return store.Read(ctx, s.DB, func(tx *store.Tx) (needs []policy.Request, err error) {
		for _, reference := range references {
			name, _ := ssm.SplitParameterReference(r.Region, reference)
			p, err := s.find(tx, r, name)
			if fault.Is(err, fault.KindNotFound) {
				p = &ssm.Parameter{Region: r.Region, Name: name}
			} else if err != nil {
				return nil, err
			}
			needs = append(needs, policy.Request{Resource: p.ARN(), Tags: p.Tags})
		}
		return needs, nil
	})
}

func (s service) onParameter(ctx context.Context, r *wire.Request, in getInput) ([]policy.Request, error) {
	return s.onNames(ctx, r, in.Name)
}

func (s service) onHistory(ctx context.Context, r *wire.Request, in historyInput) ([]policy.Request, error) {
	return s.onNames(ctx, r, in.Name)
}

func (s service) onParameters(ctx context.Context, r *wire.Request, in getManyInput) ([]policy.Request, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	return s.onNames(ctx, r, in.Names...)
}

// onPath is of the path and not of each parameter under it, as on AWS.
func onPath(_ context.Context, r *wire.Request, in byPathInput) ([]policy.Request, error) {
	need := policy.Request{Resource: (&ssm.Parameter{Region: r.Region, Name: in.Path}).ARN(), Keys: policy.Keys{}}
	need.Keys.Set("ssm:Recursive", strconv.FormatBool(in.Recursive))
	return []policy.Request{need}, nil
}

func onAll(_ context.Context, r *wire.Request, _ describeInput) ([]policy.Request, error) {
	return []policy.Request{{Resource: account.ARN("ssm", r.Region, "*")}}, nil
}
