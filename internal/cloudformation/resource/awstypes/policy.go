package awstypes

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const noUsers = "Muster has roles, and no IAM users or groups"

// policy is one inline policy in any number of roles.
type policy struct {
	inlinePolicy
	ID                   string `json:"Id"`
	Roles, Users, Groups []string
}

func policyType() resource.Type {
	const typeName = "AWS::IAM::Policy"
	return resource.Type{
		Schema: schema.Schema{
			Name: typeName, Description: "An inline policy of some roles.", Identifier: []string{"Id"}, Global: true,
			Properties: schema.Properties{
				"Id": output(), "PolicyName": schema.String().Required(), "PolicyDocument": schema.Document().Required(),
				"Roles": schema.Strings(), "Users": schema.Strings().NoEffect(noUsers), "Groups": schema.Strings().NoEffect(noUsers),
			},
		},
		Handler: resource.Stored[policy]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *policy) error {
				p.ID = resource.GenerateName(schema.Naming{Longest: longestIAMName}, call, typeName)
				return p.give(tx)
			},
			OnUpdate: func(tx *store.Tx, _ resource.Call, old, p *policy) error { return cmp.Or(old.take(tx), p.give(tx)) },
			OnDelete: func(tx *store.Tx, _ resource.Call, p *policy) error { return p.take(tx) },
		},
	}
}

func (p *policy) give(tx *store.Tx) error {
	if len(p.Roles)+len(p.Users)+len(p.Groups) == 0 {
		return fault.Invalid("Roles", "must name a role, unless Users or Groups is given")
	}
	return each(p.Roles, func(name string) error { return p.giveTo(tx, name) })
}

func (p *policy) take(tx *store.Tx) error {
	return each(p.Roles, func(name string) error { return p.takeFrom(tx, name) })
}

type rolePolicy struct {
	inlinePolicy
	RoleName string
}

func rolePolicyType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::IAM::RolePolicy", Description: "An inline policy of a role.", Identifier: []string{"PolicyName", "RoleName"}, Global: true,
			Properties: schema.Properties{"PolicyName": parent(), "RoleName": parent(), "PolicyDocument": schema.Document().Required()},
		},
		Handler: resource.Stored[rolePolicy]{
			OnCreate: func(tx *store.Tx, _ resource.Call, p *rolePolicy) error {
				if p.find(tx) == nil {
					return fault.Exists(fault.Resource{Type: account.TypeRolePolicy, ID: p.PolicyName},
						"the role %s already has an inline policy named %s; choose another name", p.RoleName, p.PolicyName)
				}
				return p.giveTo(tx, p.RoleName)
			},
			OnUpdate: func(tx *store.Tx, _ resource.Call, _, p *rolePolicy) error { return p.giveTo(tx, p.RoleName) },
			OnRead:   func(tx *store.Tx, _ string, p *rolePolicy) error { return p.find(tx) },
			OnDelete: func(tx *store.Tx, _ resource.Call, p *rolePolicy) error { return p.takeFrom(tx, p.RoleName) },
		},
	}
}

func (p *rolePolicy) find(tx *store.Tx) error {
	holder, err := iam.GetRole(tx, p.RoleName)
	if err != nil {
		return err
	}
	return errorOf(holder.InlinePolicy(p.PolicyName))
}

type managedPolicy struct {
	Name              string `json:"ManagedPolicyName"`
	Path, Description string
	PolicyDocument    document
	Roles             []string

	ARN                           string `json:"PolicyArn"`
	ID                            string `json:"PolicyId"`
	DefaultVersion                string `json:"DefaultVersionId"`
	CreateDate, UpdateDate        string
	IsAttachable                  bool
	AttachmentCount               *int
	PermissionsBoundaryUsageCount *int
}

func managedPolicyType() resource.Type {
	count := schema.Integer().ReadOnly().Varies()
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::IAM::ManagedPolicy", Description: "A managed policy.", Identifier: []string{"PolicyArn"}, Global: true,
			Properties: schema.Properties{
				"PolicyArn": output(), "PolicyId": output(), "CreateDate": output(), "UpdateDate": output().Varies(), "DefaultVersionId": output().Varies(),
				"IsAttachable": schema.Boolean().ReadOnly(), "AttachmentCount": count, "PermissionsBoundaryUsageCount": count,
				"ManagedPolicyName": generatedName(longestIAMName), "Path": fixed(), "Description": fixed(), "PolicyDocument": schema.Document().Required(),
				"Roles": schema.Strings(), "Users": schema.Strings().NoEffect(noUsers), "Groups": schema.Strings().NoEffect(noUsers),
			},
		},
		Handler: resource.Stored[managedPolicy]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *managedPolicy) error {
				made, err := iam.CreatePolicy(tx, call.Region, iam.PolicySpec{Name: p.Name, Path: p.Path, Description: p.Description, Document: p.PolicyDocument.text()})
				if err != nil {
					return err
				}
				p.ARN, p.ID, p.CreateDate, p.IsAttachable = made.ARN, made.ID, made.CreatedAt.Format(time.RFC3339), true
				return cmp.Or(p.attach(tx, nil), p.refresh(tx))
			},
			OnUpdate: func(tx *store.Tx, _ resource.Call, old, p *managedPolicy) (err error) {
				if p.PolicyDocument.text() != old.PolicyDocument.text() {
					err = iam.ReplacePolicyDocument(tx, p.ARN, p.PolicyDocument.text())
				}
				return cmp.Or(err, p.attach(tx, old.Roles), p.refresh(tx))
			},
			OnRead: func(tx *store.Tx, _ string, p *managedPolicy) error { return p.refresh(tx) },
			OnDelete: func(tx *store.Tx, _ resource.Call, p *managedPolicy) error {
				return cmp.Or(p.detach(tx, p.Roles), iam.DeletePolicy(tx, p.ARN))
			},
		},
	}
}

// attach moves the policy from the roles that it had to its own.
func (p *managedPolicy) attach(tx *store.Tx, before []string) error {
	return cmp.Or(p.detach(tx, without(before, p.Roles)), each(p.Roles, func(name string) error { return iam.AttachRolePolicy(tx, name, p.ARN) }))
}

func (p *managedPolicy) detach(tx *store.Tx, roles []string) error {
	return each(roles, func(name string) error { return unlessGone(iam.DetachRolePolicy(tx, name, p.ARN)) })
}

// refresh sets the read-only properties that vary.
func (p *managedPolicy) refresh(tx *store.Tx) error {
	found, err := iam.GetPolicy(tx, p.ARN)
	if err != nil {
		return err
	}
	roles, err := iam.ListRoles(tx)
	var attached, bounded int
	for _, r := range roles {
		if slices.Contains(r.AttachedPolicies, p.ARN) {
			attached++
		}
		if r.PermissionsBoundary == p.ARN {
			bounded++
		}
	}
	p.AttachmentCount, p.PermissionsBoundaryUsageCount = &attached, &bounded
	p.DefaultVersion, p.UpdateDate = found.DefaultVersion, found.Versions[len(found.Versions)-1].CreatedAt.Format(time.RFC3339)
	return err
}
