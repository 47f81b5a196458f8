package secrets

import (
	"context"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// onSecret judges a secret that does not exist by its name, so that a role learns only of those that it may read.
func (s service) onSecret(ctx context.Context, r *wire.Request, in secretRef) ([]policy.Request, error) {
	need := policy.Request{Resource: in.SecretID, Keys: policy.Keys{}}
	need.Keys.Set("secretsmanager:SecretId", in.SecretID)
	secret, err := s.find(ctx, r, in)
	switch {
	case err == nil:
		need.Resource, need.Tags = secret.ARN, secret.Tags
	case !fault.Is(err, fault.KindNotFound):
		return nil, err
	case !strings.HasPrefix(in.SecretID, "arn:"):
		need.Resource = account.ARN("secretsmanager", r.Region, "secret:"+in.SecretID+"-??????")
	}
	return []policy.Request{need}, nil
}

func (s service) onValue(ctx context.Context, r *wire.Request, in getValueInput) ([]policy.Request, error) {
	needs, err := s.onSecret(ctx, r, in.secretRef)
	for _, need := range needs {
		need.Keys.Set("secretsmanager:VersionId", in.VersionID)
		need.Keys.Set("secretsmanager:VersionStage", in.VersionStage)
	}
	return needs, err
}
