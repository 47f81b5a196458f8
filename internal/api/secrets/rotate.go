package secrets

import (
	"context"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Rotate begins to rotate a secret, and returns the id of its new version. It is cluster.Service.RotateSecret.
type Rotate func(ctx context.Context, region, nameOrARN, version string) (string, error)

type rotateInput struct {
	secretRef
	ClientRequestToken string
	RotateImmediately  *bool
	RotationLambdaARN  string
	RotationRules      *struct {
		AutomaticallyAfterDays       int
		Duration, ScheduleExpression string
	}
}

func (s service) rotateSecret(ctx context.Context, r *wire.Request, in rotateInput) (changed, error) {
	secret, err := s.find(ctx, r, in.secretRef)
	switch {
	case err != nil:
		return changed{}, err
	case in.RotationLambdaARN != "":
		return changed{}, fault.Invalid("RotationLambdaARN", "Muster rotates clusters' secrets itself, and runs no function for it; leave this out")
	case in.RotationRules != nil:
		return changed{}, fault.Invalid("RotationRules", "Muster keeps no schedule; leave this out, and call RotateSecret from cron or a timer")
	case in.RotateImmediately != nil && !*in.RotateImmediately:
		return changed{}, fault.Invalid("RotateImmediately", "must be true, as there is no schedule to wait for")
	}
	version, err := s.rotate(ctx, r.Region, secret.ARN, in.ClientRequestToken)
	return changed{ARN: secret.ARN, Name: secret.Name, VersionID: version}, err
}
