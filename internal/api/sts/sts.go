// Package sts serves the part of AWS STS that tools call to learn who they are and to assume a role.
package sts

import (
	"context"
	"log/slog"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// New returns the service for the signing name "sts".
func New(db *store.DB, sessions Sessions, log *slog.Logger) wire.Service {
	return &query.Service{
		Name: "STS", Namespace: "https://sts.amazonaws.com/doc/2011-06-15/", Log: log,
		Operations: map[string]query.Operation{
			"GetCallerIdentity": query.OpOn(needsNothing, getCallerIdentity).ForRoles(),
			"AssumeRole":        query.Op(assumer{db, sessions}.assumeRole),
		},
	}
}

// needsNothing is as on AWS, where not even a Deny keeps callers from learning who they are.
func needsNothing(context.Context, *wire.Request, struct{}) ([]policy.Request, error) {
	return nil, nil
}

type identity struct{ ARN, UserID, Account string }

func getCallerIdentity(_ context.Context, r *wire.Request, _ struct{}) (identity, error) {
	if role := r.Caller.Role; role != nil {
		arn := account.ARN("sts", r.Region, "assumed-role/"+role.Name+"/"+role.Session())
		return identity{ARN: arn, UserID: r.Caller.AccessKeyID + ":" + role.Session(), Account: account.ID}, nil
	}
	// An operator's key may do anything, as the account's root may.
	return identity{ARN: account.ARN("iam", r.Region, "root"), UserID: account.ID, Account: account.ID}, nil
}
