package iam

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

type policy struct {
	PolicyName, PolicyID, ARN, Path, DefaultVersionID, Description string
	AttachmentCount, PermissionsBoundaryUsageCount                 int
	IsAttachable                                                   bool
	CreateDate, UpdateDate                                         time.Time
	Tags                                                           []tag
}

func toPolicy(p *iam.Policy, roles []*iam.Role) policy {
	out := policy{
		PolicyName: p.Name, PolicyID: p.ID, ARN: p.ARN, Path: p.Path, DefaultVersionID: p.DefaultVersion, Description: p.Description,
		IsAttachable: true, CreateDate: p.CreatedAt, UpdateDate: p.Versions[len(p.Versions)-1].CreatedAt, Tags: toTags(p.Tags),
	}
	for _, r := range roles {
		if slices.Contains(r.AttachedPolicies, p.ARN) {
			out.AttachmentCount++
		}
		if r.PermissionsBoundary == p.ARN {
			out.PermissionsBoundaryUsageCount++
		}
	}
	return out
}

type policyRef struct {
	PolicyARN string `query:",required"`
}

type policyOutput struct{ Policy policy }

func (c call) policyReply(p *iam.Policy, err error) (policyOutput, error) {
	if err != nil {
		return policyOutput{}, err
	}
	roles, err := iam.ListRoles(c.tx)
	return policyOutput{toPolicy(p, roles)}, err
}

func createPolicy(c call, in struct {
	PolicyName, PolicyDocument string `query:",required"`
	Path, Description          string
	Tags                       []tag
}) (policyOutput, error) {
	return c.policyReply(iam.CreatePolicy(c.tx, c.region, iam.PolicySpec{
		Name: in.PolicyName, Path: in.Path, Description: in.Description, Document: in.PolicyDocument, Tags: fromTags(in.Tags),
	}))
}

func getPolicy(c call, in policyRef) (policyOutput, error) {
	return c.policyReply(iam.GetPolicy(c.tx, in.PolicyARN))
}

type policyList struct {
	Policies []policy
	paged
}

func listPolicies(c call, in struct {
	listByPath
	Scope        string
	OnlyAttached bool
}) (out policyList, err error) {
	all, err := iam.ListPolicies(c.tx)
	if err != nil {
		return out, err
	}
	switch in.Scope {
	case "", "All":
		all = append(all, iam.ListAWSPolicies(c.region)...)
	case "AWS":
		all = iam.ListAWSPolicies(c.region)
	case "Local":
	default:
		return out, fault.Invalid("Scope", "must be All, AWS or Local, not %.40q", in.Scope)
	}
	roles, err := iam.ListRoles(c.tx)
	if err != nil {
		return out, err
	}
	listed := slices.DeleteFunc(query.List(all, func(p *iam.Policy) policy { return toPolicy(p, roles) }), func(p policy) bool {
		return !strings.HasPrefix(p.Path, in.PathPrefix) || in.OnlyAttached && p.AttachmentCount == 0
	})
	out.Policies, out.paged, err = page(in.paging, listed, func(p policy) string { return p.ARN })
	return out, err
}

// deletePolicy refuses a policy with several versions, as IAM does.
func deletePolicy(c call, in policyRef) (none, error) {
	if p, err := iam.GetPolicy(c.tx, in.PolicyARN); err == nil && len(p.Versions) > 1 {
		return none{}, fault.Conflict(fault.Resource{Type: account.TypePolicy, ID: p.ARN},
			"the policy %s has %d versions; delete all but the default one first", p.ARN, len(p.Versions))
	}
	return none{}, iam.DeletePolicy(c.tx, in.PolicyARN)
}

func tagPolicy(c call, in struct {
	policyRef
	Tags []tag
}) (none, error) {
	return none{}, iam.TagPolicy(c.tx, in.PolicyARN, fromTags(in.Tags), nil)
}

func untagPolicy(c call, in struct {
	policyRef
	TagKeys []string
}) (none, error) {
	return none{}, iam.TagPolicy(c.tx, in.PolicyARN, nil, in.TagKeys)
}

type listByPolicy struct {
	policyRef
	paging
}

func listPolicyTags(c call, in listByPolicy) (tagList, error) {
	p, err := iam.GetPolicy(c.tx, in.PolicyARN)
	if err != nil {
		return tagList{}, err
	}
	return listTags(in.paging, p.Tags)
}

type policyRole struct{ RoleName, RoleID string }

type entityList struct {
	PolicyRoles []policyRole
	// There are no users or groups.
	PolicyUsers, PolicyGroups []none
	paged
}

func listEntitiesForPolicy(c call, in listByPolicy) (entityList, error) {
	out := entityList{PolicyUsers: []none{}, PolicyGroups: []none{}}
	if _, err := iam.GetPolicy(c.tx, in.PolicyARN); err != nil {
		return out, err
	}
	roles, err := iam.RolesWithPolicy(c.tx, in.PolicyARN)
	if err != nil {
		return out, err
	}
	holders := query.List(roles, func(r *iam.Role) policyRole { return policyRole{r.Name, r.ID} })
	out.PolicyRoles, out.paged, err = page(in.paging, holders, func(r policyRole) string { return r.RoleName })
	return out, err
}

type version struct {
	VersionID, Document string
	IsDefaultVersion    bool
	CreateDate          time.Time
}

type versionOutput struct{ PolicyVersion version }

type versionRef struct {
	policyRef
	VersionID string `query:",required"`
}

func createPolicyVersion(c call, in struct {
	policyRef
	PolicyDocument string `query:",required"`
	SetAsDefault   bool
}) (versionOutput, error) {
	v, err := iam.CreatePolicyVersion(c.tx, in.PolicyARN, in.PolicyDocument, in.SetAsDefault)
	return versionOutput{version{VersionID: v.ID, IsDefaultVersion: in.SetAsDefault, CreateDate: v.CreatedAt}}, err
}

func getPolicyVersion(c call, in versionRef) (versionOutput, error) {
	p, err := iam.GetPolicy(c.tx, in.PolicyARN)
	if err != nil {
		return versionOutput{}, err
	}
	v, err := p.Version(in.VersionID)
	return versionOutput{version{v.ID, escapeDocument(v.Document), v.ID == p.DefaultVersion, v.CreatedAt}}, err
}

type versionList struct {
	Versions []version
	paged
}

func listPolicyVersions(c call, in listByPolicy) (out versionList, err error) {
	p, err := iam.GetPolicy(c.tx, in.PolicyARN)
	if err != nil {
		return out, err
	}
	all := query.List(p.Versions, func(v iam.PolicyVersion) version {
		return version{VersionID: v.ID, IsDefaultVersion: v.ID == p.DefaultVersion, CreateDate: v.CreatedAt}
	})
	out.Versions, out.paged, err = page(in.paging, all, func(v version) string { return v.VersionID })
	return out, err
}

func setDefaultPolicyVersion(c call, in versionRef) (none, error) {
	return none{}, iam.SetDefaultPolicyVersion(c.tx, in.PolicyARN, in.VersionID)
}

func deletePolicyVersion(c call, in versionRef) (none, error) {
	return none{}, iam.DeletePolicyVersion(c.tx, in.PolicyARN, in.VersionID)
}
