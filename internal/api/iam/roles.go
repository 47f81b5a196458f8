package iam

import (
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/iam"
)

type role struct {
	Path, RoleName, RoleID, ARN           string
	CreateDate                            time.Time
	AssumeRolePolicyDocument, Description string
	MaxSessionDuration                    int
	PermissionsBoundary                   *boundary
	Tags                                  []tag
}

type boundary struct{ PermissionsBoundaryType, PermissionsBoundaryARN string }

func toRole(r *iam.Role) role {
	out := role{
		Path: r.Path, RoleName: r.Name, RoleID: r.ID, ARN: r.ARN, CreateDate: r.CreatedAt,
		AssumeRolePolicyDocument: escapeDocument(r.TrustPolicy), Description: r.Description,
		MaxSessionDuration: r.MaxSessionSeconds, Tags: toTags(r.Tags),
	}
	if r.PermissionsBoundary != "" {
		out.PermissionsBoundary = &boundary{"Policy", r.PermissionsBoundary}
	}
	return out
}

// escapeDocument percent-encodes a policy, as IAM's replies do.
func escapeDocument(document string) string {
	return strings.ReplaceAll(url.QueryEscape(document), "+", "%20")
}

type roleRef struct {
	RoleName string `query:",required"`
}

type roleOutput struct{ Role role }

func roleReply(r *iam.Role, err error) (roleOutput, error) {
	if err != nil {
		return roleOutput{}, err
	}
	return roleOutput{toRole(r)}, nil
}

func createRole(c call, in struct {
	roleRef
	AssumeRolePolicyDocument               string `query:",required"`
	Path, Description, PermissionsBoundary string
	MaxSessionDuration                     *int
	Tags                                   []tag
}) (roleOutput, error) {
	return roleReply(iam.CreateRole(c.tx, c.region, iam.RoleSpec{
		Name: in.RoleName, Path: in.Path, TrustPolicy: in.AssumeRolePolicyDocument, Description: in.Description,
		PermissionsBoundary: in.PermissionsBoundary, MaxSessionSeconds: in.MaxSessionDuration, Tags: fromTags(in.Tags),
	}))
}

func createServiceLinkedRole(c call, in struct {
	AWSServiceName            string `query:",required"`
	CustomSuffix, Description string
}) (roleOutput, error) {
	return roleReply(iam.CreateServiceLinkedRole(c.tx, c.region, in.AWSServiceName, in.CustomSuffix, in.Description))
}

func getRole(c call, in roleRef) (roleOutput, error) {
	return roleReply(iam.GetRole(c.tx, in.RoleName))
}

type listByPath struct {
	PathPrefix string
	paging
}

type roleList struct {
	Roles []role
	paged
}

func listRoles(c call, in listByPath) (out roleList, err error) {
	all, err := iam.ListRoles(c.tx)
	if err != nil {
		return out, err
	}
	all = slices.DeleteFunc(all, func(r *iam.Role) bool { return !strings.HasPrefix(r.Path, in.PathPrefix) })
	out.Roles, out.paged, err = page(in.paging, query.List(all, toRole), func(r role) string { return r.RoleName })
	return out, err
}

func updateRole(c call, in struct {
	roleRef
	Description        *string
	MaxSessionDuration *int
}) (none, error) {
	return none{}, iam.UpdateRole(c.tx, in.RoleName, iam.RoleChange{Description: in.Description, MaxSessionSeconds: in.MaxSessionDuration})
}

func updateRoleDescription(c call, in struct {
	roleRef
	Description string
}) (roleOutput, error) {
	if err := iam.UpdateRole(c.tx, in.RoleName, iam.RoleChange{Description: &in.Description}); err != nil {
		return roleOutput{}, err
	}
	return getRole(c, in.roleRef)
}

func updateTrustPolicy(c call, in struct {
	roleRef
	PolicyDocument string `query:",required"`
}) (none, error) {
	return none{}, iam.UpdateRole(c.tx, in.RoleName, iam.RoleChange{TrustPolicy: &in.PolicyDocument})
}

func putBoundary(c call, in struct {
	roleRef
	PermissionsBoundary string `query:",required"`
}) (none, error) {
	return none{}, iam.UpdateRole(c.tx, in.RoleName, iam.RoleChange{PermissionsBoundary: &in.PermissionsBoundary})
}

func deleteBoundary(c call, in roleRef) (none, error) {
	return none{}, iam.UpdateRole(c.tx, in.RoleName, iam.RoleChange{PermissionsBoundary: new("")})
}

func deleteRole(c call, in roleRef) (none, error) {
	return none{}, iam.DeleteRole(c.tx, in.RoleName)
}

func tagRole(c call, in struct {
	roleRef
	Tags []tag
}) (none, error) {
	return none{}, iam.TagRole(c.tx, in.RoleName, fromTags(in.Tags), nil)
}

func untagRole(c call, in struct {
	roleRef
	TagKeys []string
}) (none, error) {
	return none{}, iam.TagRole(c.tx, in.RoleName, nil, in.TagKeys)
}

type listByRole struct {
	roleRef
	paging
}

func listRoleTags(c call, in listByRole) (tagList, error) {
	r, err := iam.GetRole(c.tx, in.RoleName)
	if err != nil {
		return tagList{}, err
	}
	return listTags(in.paging, r.Tags)
}

type inlineRef struct {
	roleRef
	PolicyName string `query:",required"`
}

type inlinePolicy struct {
	inlineRef
	PolicyDocument string `query:",required"`
}

func putRolePolicy(c call, in inlinePolicy) (none, error) {
	return none{}, iam.PutRolePolicy(c.tx, in.RoleName, in.PolicyName, in.PolicyDocument)
}

func getRolePolicy(c call, in inlineRef) (inlinePolicy, error) {
	r, err := iam.GetRole(c.tx, in.RoleName)
	if err != nil {
		return inlinePolicy{}, err
	}
	document, err := r.InlinePolicy(in.PolicyName)
	return inlinePolicy{in, escapeDocument(document)}, err
}

type inlineList struct {
	PolicyNames []string
	paged
}

func listRolePolicies(c call, in listByRole) (out inlineList, err error) {
	r, err := iam.GetRole(c.tx, in.RoleName)
	if err != nil {
		return out, err
	}
	out.PolicyNames, out.paged, err = page(in.paging, slices.Collect(maps.Keys(r.InlinePolicies)), func(name string) string { return name })
	return out, err
}

func deleteRolePolicy(c call, in inlineRef) (none, error) {
	return none{}, iam.DeleteRolePolicy(c.tx, in.RoleName, in.PolicyName)
}

type attachment struct {
	roleRef
	PolicyARN string `query:",required"`
}

func attachRolePolicy(c call, in attachment) (none, error) {
	return none{}, iam.AttachRolePolicy(c.tx, in.RoleName, in.PolicyARN)
}

func detachRolePolicy(c call, in attachment) (none, error) {
	return none{}, iam.DetachRolePolicy(c.tx, in.RoleName, in.PolicyARN)
}

type attachedPolicy struct{ PolicyName, PolicyARN string }

type attachedList struct {
	AttachedPolicies []attachedPolicy
	paged
}

func listAttachedRolePolicies(c call, in struct {
	roleRef
	listByPath
}) (out attachedList, err error) {
	r, err := iam.GetRole(c.tx, in.RoleName)
	if err != nil {
		return out, err
	}
	var all []attachedPolicy
	for _, arn := range r.AttachedPolicies {
		_, fullName, _ := strings.Cut(arn, ":policy")
		if folder, name := path.Split(fullName); strings.HasPrefix(folder, in.PathPrefix) {
			all = append(all, attachedPolicy{name, arn})
		}
	}
	out.AttachedPolicies, out.paged, err = page(in.paging, all, func(p attachedPolicy) string { return p.PolicyARN })
	return out, err
}
