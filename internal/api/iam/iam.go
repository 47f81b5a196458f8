// Package iam serves the part of AWS IAM that keeps roles, policies and instance profiles.
package iam

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// New returns the service for the signing name "iam".
func New(db *store.DB, log *slog.Logger) wire.Service {
	read, write := db.View, db.Update
	return &query.Service{
		Name: "IAM", Namespace: "https://iam.amazonaws.com/doc/2010-05-08/", Fault: wireError, Log: log,
		Operations: map[string]query.Operation{
			"CreateRole":              op(write, createRole),
			"CreateServiceLinkedRole": op(write, createServiceLinkedRole),
			"GetRole":                 op(read, getRole),
			"ListRoles":               op(read, listRoles),
			"DeleteRole":              op(write, deleteRole),
			"TagRole":                 op(write, tagRole),
			"UntagRole":               op(write, untagRole),
			"ListRoleTags":            op(read, listRoleTags),

			"UpdateRole":                    op(write, updateRole),
			"UpdateRoleDescription":         op(write, updateRoleDescription),
			"UpdateAssumeRolePolicy":        op(write, updateTrustPolicy),
			"PutRolePermissionsBoundary":    op(write, putBoundary),
			"DeleteRolePermissionsBoundary": op(write, deleteBoundary),

			"CreatePolicy":            op(write, createPolicy),
			"GetPolicy":               op(read, getPolicy),
			"ListPolicies":            op(read, listPolicies),
			"DeletePolicy":            op(write, deletePolicy),
			"TagPolicy":               op(write, tagPolicy),
			"UntagPolicy":             op(write, untagPolicy),
			"ListPolicyTags":          op(read, listPolicyTags),
			"ListEntitiesForPolicy":   op(read, listEntitiesForPolicy),
			"CreatePolicyVersion":     op(write, createPolicyVersion),
			"GetPolicyVersion":        op(read, getPolicyVersion),
			"ListPolicyVersions":      op(read, listPolicyVersions),
			"SetDefaultPolicyVersion": op(write, setDefaultPolicyVersion),
			"DeletePolicyVersion":     op(write, deletePolicyVersion),

			"PutRolePolicy":            op(write, putRolePolicy),
			"GetRolePolicy":            op(read, getRolePolicy),
			"ListRolePolicies":         op(read, listRolePolicies),
			"DeleteRolePolicy":         op(write, deleteRolePolicy),
			"AttachRolePolicy":         op(write, attachRolePolicy),
			"DetachRolePolicy":         op(write, detachRolePolicy),
			"ListAttachedRolePolicies": op(read, listAttachedRolePolicies),

			"CreateInstanceProfile":         op(write, createProfile),
			"GetInstanceProfile":            op(read, getProfile),
			"ListInstanceProfiles":          op(read, listProfiles),
			"ListInstanceProfilesForRole":   op(read, listProfilesForRole),
			"AddRoleToInstanceProfile":      op(write, addRoleToProfile),
			"RemoveRoleFromInstanceProfile": op(write, removeRoleFromProfile),
			"DeleteInstanceProfile":         op(write, deleteProfile),
			"TagInstanceProfile":            op(write, tagProfile),
			"UntagInstanceProfile":          op(write, untagProfile),
			"ListInstanceProfileTags":       op(read, listProfileTags),
		},
	}
}

// call is one request's transaction. The region chooses only the partition of ARNs.
type call struct {
	tx     *store.Tx
	region string
}

type none struct{}

// op runs an operation in one transaction.
func op[In, Out any](transact func(context.Context, func(*store.Tx) error) error, run func(call, In) (Out, error)) query.Operation {
	return query.Op(func(ctx context.Context, r *wire.Request, in In) (out Out, err error) {
		err = transact(ctx, func(tx *store.Tx) error { out, err = run(call{tx, r.Region}, in); return err })
		return out, err
	})
}

func wireError(f *fault.Error) *query.Error {
	e := &query.Error{Status: http.StatusConflict, Message: f.Message}
	switch f.Kind {
	case fault.KindNotFound:
		e.Status, e.Code = http.StatusNotFound, "NoSuchEntity"
	case fault.KindExists:
		e.Code = "EntityAlreadyExists"
	case fault.KindConflict:
		e.Code = "DeleteConflict"
	case fault.KindQuota:
		e.Code = "LimitExceeded"
	case fault.KindDenied:
		e.Status, e.Code = http.StatusForbidden, "AccessDenied"
	case fault.KindInvalid:
		e.Status, e.Code = http.StatusBadRequest, invalidCode(f.Fields[0].Name)
	}
	return e
}

func invalidCode(field string) string {
	switch field {
	case "PolicyDocument", "AssumeRolePolicyDocument":
		return "MalformedPolicyDocument"
	case "AWSServiceName", "PolicyArn", "Tags":
		return "InvalidInput"
	}
	return "ValidationError"
}

// paging is the parameters of every listing, and paged the members of its reply.
type (
	paging struct {
		Marker   string
		MaxItems *int
	}
	paged struct {
		IsTruncated bool
		Marker      string
	}
)

func page[T any](in paging, items []T, key func(T) string) ([]T, paged, error) {
	const defaultSize, maxSize = 100, 1000
	size := defaultSize
	if in.MaxItems != nil {
		size = *in.MaxItems
	}
	if size < 1 || size > maxSize {
		return nil, paged{}, fault.Invalid("MaxItems", "must be 1 to %d, not %d", maxSize, size)
	}
	items, next, ok := query.Page(items, key, in.Marker, size)
	if !ok {
		return nil, paged{}, fault.Invalid("Marker", "is not a marker from this listing; pass the last reply's marker, or none")
	}
	return items, paged{IsTruncated: next != "", Marker: next}, nil
}

type tag struct {
	Key   string `query:",required"`
	Value string `reply:",always"`
}

func fromTags(tags []tag) []account.Tag {
	return query.List(tags, func(t tag) account.Tag { return account.Tag(t) })
}

// toTags returns nil for no tags, which IAM leaves out of a resource.
func toTags(tags map[string]string) []tag {
	if len(tags) == 0 {
		return nil
	}
	return query.List(account.SortedTags(tags), func(t account.Tag) tag { return tag(t) })
}

type tagList struct {
	Tags []tag
	paged
}

func listTags(in paging, tags map[string]string) (out tagList, err error) {
	out.Tags, out.paged, err = page(in, toTags(tags), func(t tag) string { return t.Key })
	return out, err
}
