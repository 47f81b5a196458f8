// Package secrets serves the part of AWS Secrets Manager that holds clusters' keys and users' secrets.
package secrets

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/awsjson"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/secrets"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const currentStage, pendingStage = "AWSCURRENT", "AWSPENDING"

type service struct {
	db     *store.DB
	rotate Rotate
}

// New returns the service for the signing name "secretsmanager".
func New(db *store.DB, rotate Rotate, log *slog.Logger) wire.Service {
	s := service{db, rotate}
	return &awsjson.Service{
		Target: "secretsmanager", Version: "1.1", Fault: wireError, Log: log,
		Operations: map[string]awsjson.Operation{
			"GetSecretValue": awsjson.OpOn(s.onValue, s.getSecretValue).ForRoles(),
			"DescribeSecret": awsjson.OpOn(s.onSecret, s.describeSecret).ForRoles(),
			"ListSecrets":    awsjson.Op(s.listSecrets).ForRoles(),
			"CreateSecret":   awsjson.Op(s.createSecret),
			"PutSecretValue": awsjson.Op(s.putSecretValue),
			"UpdateSecret":   awsjson.Op(s.updateSecret),
			"DeleteSecret":   awsjson.Op(s.deleteSecret),
			"RotateSecret":   awsjson.Op(s.rotateSecret),
			"TagResource":    awsjson.Op(s.tagResource),
			"UntagResource":  awsjson.Op(s.untagResource),

			"UpdateSecretVersionStage": awsjson.Op(s.refuseStage),
		},
	}
}

func wireError(f *fault.Error) awsjson.Error {
	code := "InvalidRequestException"
	switch {
	case f.Kind == fault.KindDenied:
		code = "AccessDeniedException"
	case f.Kind == fault.KindExists:
		code = "ResourceExistsException"
	case f.Kind == fault.KindNotFound:
		code = "ResourceNotFoundException"
	case f.Kind == fault.KindInvalid && f.Fields[0].Name == "NextToken":
		code = "InvalidNextTokenException"
	case f.Kind == fault.KindInvalid:
		code = "InvalidParameterException"
	}
	return awsjson.Error{Status: http.StatusBadRequest, Body: awsjson.ErrorBody{Type: code, Message: f.Message}}
}

type secretRef struct {
	SecretID string `json:"SecretId" wire:"required"`
}

// hidden keeps clusters' keys from jobs: with one, a user could act as any other.
func hidden(secret *secrets.Secret, caller wire.Caller) bool {
	return caller.Role != nil && secret.Owner != ""
}

func (s service) find(ctx context.Context, r *wire.Request, ref secretRef) (*secrets.Secret, error) {
	secret, err := store.Read(ctx, s.db, func(tx *store.Tx) (*secrets.Secret, error) { return secrets.GetSecret(tx, r.Region, ref.SecretID) })
	if err == nil && hidden(secret, r.Caller) {
		return nil, fault.Denied("the role of an instance or a function may read users' secrets, but not a cluster's Slurm key; read it on the host, with the key from `muster env`")
	}
	return secret, err
}

type getValueInput struct {
	secretRef
	VersionID    string `json:"VersionId"`
	VersionStage string
}

type secretValue struct {
	ARN, Name                  string
	SecretString, SecretBinary string `json:",omitempty"`
	VersionID                  string `json:"VersionId"`
	VersionStages              []string
	CreatedDate                float64
}

func (s service) getSecretValue(ctx context.Context, r *wire.Request, in getValueInput) (*secretValue, error) {
	secret, err := s.find(ctx, r, in.secretRef)
	if err != nil {
		return nil, err
	}
	if secret.VersionID == "" {
		return nil, fault.NotFound(fault.Resource{Type: account.TypeSecret, ID: secret.ARN}, "the secret %s has no value yet; give it one with PutSecretValue", secret.Name)
	}
	stage := currentStage
	if pending := secret.Pending; pending.VersionID != "" && (in.VersionStage == pendingStage || in.VersionID == pending.VersionID) {
		stage, secret.VersionID, secret.Value = pendingStage, pending.VersionID, pending.Value
	}
	if in.VersionID != "" && in.VersionID != secret.VersionID || in.VersionStage != "" && in.VersionStage != stage {
		return nil, fault.NotFound(fault.Resource{Type: account.TypeSecret, ID: secret.ARN},
			"the secret %s has no version with id %.100q and stage %.100q; its one version is %s, at stage %s",
			secret.Name, in.VersionID, in.VersionStage, secret.VersionID, stage)
	}
	value := &secretValue{
		ARN: secret.ARN, Name: secret.Name, SecretString: secret.Value,
		VersionID: secret.VersionID, VersionStages: []string{stage}, CreatedDate: awsjson.Epoch(secret.ChangedAt),
	}
	if secret.Binary {
		value.SecretString, value.SecretBinary = "", secret.Value
	}
	return value, nil
}

// summary is what DescribeSecret and ListSecrets share.
type summary struct {
	ARN, Name                    string
	Description                  string `json:",omitempty"`
	OwningService                string `json:",omitempty"`
	CreatedDate, LastChangedDate float64
	LastRotatedDate              float64       `json:",omitempty"`
	Tags                         []account.Tag `json:",omitempty"`
}

func summarize(s *secrets.Secret) summary {
	var rotated float64
	if !s.RotatedAt.IsZero() {
		rotated = awsjson.Epoch(s.RotatedAt)
	}
	return summary{
		LastRotatedDate: rotated, ARN: s.ARN, Name: s.Name, Description: s.Description, OwningService: s.Owner,
		CreatedDate: awsjson.Epoch(s.CreatedAt), LastChangedDate: awsjson.Epoch(s.ChangedAt), Tags: account.SortedTags(s.Tags),
	}
}

func stages(s *secrets.Secret) map[string][]string {
	if s.VersionID == "" {
		return nil
	}
	all := map[string][]string{s.VersionID: {currentStage}}
	if s.Pending.VersionID != "" {
		all[s.Pending.VersionID] = []string{pendingStage}
	}
	return all
}

type description struct {
	summary
	Stages map[string][]string `json:"VersionIdsToStages"`
}

func (s service) describeSecret(ctx context.Context, r *wire.Request, in secretRef) (*description, error) {
	secret, err := s.find(ctx, r, in)
	if err != nil {
		return nil, err
	}
	return &description{summarize(secret), stages(secret)}, nil
}
