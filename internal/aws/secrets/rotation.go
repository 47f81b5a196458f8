package secrets

import (
	"cmp"

	"github.com/google/uuid"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// PendingVersion is the value that a rotation is bringing in.
type PendingVersion struct {
	VersionID string `json:"versionId"`
	Value     string `json:"value"`
}

// BeginRotation gives a managed secret a pending version, and returns its id, which is versionID unless that is "".
func BeginRotation(tx *store.Tx, region, arn, versionID, value string) (string, error) {
	var bad fault.List
	if (SecretVersion{ID: versionID}).check(&bad); bad.Err() != nil {
		return "", bad.Err()
	}
	secret, err := GetSecret(tx, region, arn)
	if err != nil {
		return "", err
	}
	secret.Pending = PendingVersion{cmp.Or(versionID, uuid.NewString()), value}
	return secret.Pending.VersionID, secrets.Put(tx, secret)
}

// EndRotation makes a secret's pending version its current one.
func EndRotation(tx *store.Tx, region, arn string) (*Secret, error) {
	secret, err := GetSecret(tx, region, arn)
	if err != nil {
		return nil, err
	}
	secret.VersionID, secret.Value, secret.Pending = secret.Pending.VersionID, secret.Pending.Value, PendingVersion{}
	secret.ChangedAt = account.Now()
	secret.RotatedAt = secret.ChangedAt
	return secret, secrets.Put(tx, secret)
}
