package secrets

import (
	"cmp"
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/secrets"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

type versionInput struct{ ClientRequestToken, SecretString, SecretBinary string }

func (in versionInput) domain() secrets.SecretVersion {
	return secrets.SecretVersion{ID: in.ClientRequestToken, String: in.SecretString, Binary: in.SecretBinary}
}

type createInput struct {
	versionInput
	Name        string `wire:"required"`
	Description string
	Tags        []account.Tag
}

type changed struct {
	ARN, Name     string
	VersionID     string   `json:"VersionId,omitempty"`
	VersionStages []string `json:",omitempty"`
	DeletionDate  float64  `json:",omitempty"`
}

func (s service) createSecret(ctx context.Context, r *wire.Request, in createInput) (changed, error) {
	return store.Write(ctx, s.db, func(tx *store.Tx) (changed, error) {
		secret, err := secrets.CreateSecret(tx, r.Region, in.Name, in.Description, in.domain())
		if err == nil {
			err = secrets.TagSecret(tx, r.Region, secret.ARN, in.Tags, nil)
		}
		if err != nil {
			return changed{}, err
		}
		return changed{ARN: secret.ARN, Name: secret.Name, VersionID: secret.VersionID}, nil
	})
}

type putInput struct {
	secretRef
	versionInput
	VersionStages []string
}

func (s service) putSecretValue(ctx context.Context, r *wire.Request, in putInput) (changed, error) {
	for _, stage := range in.VersionStages {
		if stage != currentStage {
			return changed{}, fault.Invalid("VersionStages", "Muster keeps one version of a secret, so it has no stage %.100q; leave this out", stage)
		}
	}
	return store.Write(ctx, s.db, func(tx *store.Tx) (changed, error) {
		secret, err := secrets.PutSecretValue(tx, r.Region, in.SecretID, in.domain())
		if err != nil {
			return changed{}, err
		}
		return changed{ARN: secret.ARN, Name: secret.Name, VersionID: secret.VersionID, VersionStages: []string{currentStage}}, nil
	})
}

type deleteInput struct {
	secretRef
	RecoveryWindowInDays       *int
	ForceDeleteWithoutRecovery bool
}

func (s service) deleteSecret(ctx context.Context, r *wire.Request, in deleteInput) (changed, error) {
	return store.Write(ctx, s.db, func(tx *store.Tx) (changed, error) {
		secret, err := secrets.DeleteSecret(tx, r.Region, in.SecretID)
		if err != nil {
			return changed{}, err
		}
		if !in.ForceDeleteWithoutRecovery || in.RecoveryWindowInDays != nil {
			return changed{}, fault.Invalid("ForceDeleteWithoutRecovery",
				"must be true, with no RecoveryWindowInDays, because Muster cannot restore a deleted secret; pass --force-delete-without-recovery")
		}
		return changed{ARN: secret.ARN, Name: secret.Name, DeletionDate: awsjson.Epoch(time.Now())}, nil
	})
}

type updateInput struct {
	secretRef
	versionInput
	Description *string
}

func (s service) updateSecret(ctx context.Context, r *wire.Request, in updateInput) (changed, error) {
	return store.Write(ctx, s.db, func(tx *store.Tx) (changed, error) {
		secret, err := secrets.GetSecret(tx, r.Region, in.SecretID)
		if err == nil {
			secret, err = secrets.SetSecretDescription(tx, r.Region, secret.ARN, *cmp.Or(in.Description, &secret.Description))
		}
		if err != nil {
			return changed{}, err
		}
		if in.SecretString+in.SecretBinary == "" {
			return changed{ARN: secret.ARN, Name: secret.Name}, nil
		}
		if secret, err = secrets.PutSecretValue(tx, r.Region, secret.ARN, in.domain()); err != nil {
			return changed{}, err
		}
		return changed{ARN: secret.ARN, Name: secret.Name, VersionID: secret.VersionID}, nil
	})
}

type tagInput struct {
	secretRef
	Tags []account.Tag `wire:"required"`
}

func (s service) tagResource(ctx context.Context, r *wire.Request, in tagInput) (struct{}, error) {
	return struct{}{}, s.db.Update(ctx, func(tx *store.Tx) error { return secrets.TagSecret(tx, r.Region, in.SecretID, in.Tags, nil) })
}

type untagInput struct {
	secretRef
	TagKeys []string `wire:"required"`
}

func (s service) untagResource(ctx context.Context, r *wire.Request, in untagInput) (struct{}, error) {
	return struct{}{}, s.db.Update(ctx, func(tx *store.Tx) error { return secrets.TagSecret(tx, r.Region, in.SecretID, nil, in.TagKeys) })
}

// stageInput has every member of its operation, so that the reply gives the real reason and not an unknown member.
type stageInput struct {
	secretRef
	VersionStage        string
	MoveToVersionID     string `json:"MoveToVersionId"`
	RemoveFromVersionID string `json:"RemoveFromVersionId"`
}

func (s service) refuseStage(ctx context.Context, r *wire.Request, in stageInput) (struct{}, error) {
	secret, err := s.find(ctx, r, in.secretRef)
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, cmp.Or(secret.RefuseChange(), fault.Conflict(fault.Resource{Type: account.TypeSecret, ID: secret.ARN},
		"Muster keeps one version of a secret, so UpdateSecretVersionStage has no stage to move; PutSecretValue changes its value"))
}
