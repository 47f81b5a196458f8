package awstypes

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/aws/iam"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const (
	longestRoleName       = 64
	longestIAMName        = 128
	defaultSessionSeconds = 3600
)

type role struct {
	Name                                   string `json:"RoleName"`
	ID                                     string `json:"RoleId"`
	ARN                                    string `json:"Arn"`
	Path, Description, PermissionsBoundary string
	AssumeRolePolicyDocument               document
	MaxSessionDuration                     int
	ManagedPolicyArns                      []string
	Policies                               []inlinePolicy
	Tags                                   tags
}

type inlinePolicy struct {
	PolicyName     string
	PolicyDocument document
}

func roleType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::IAM::Role", Description: "A role, whose policies say what its instances may call.", Identifier: []string{"RoleName"}, Global: true,
			Properties: schema.Properties{
				"Arn": output(), "RoleId": output(), "RoleName": generatedName(longestRoleName), "Path": fixed(),
				"AssumeRolePolicyDocument": schema.Document().Required(), "Description": schema.String(), "PermissionsBoundary": schema.String(),
				"MaxSessionDuration": schema.Integer().Range(defaultSessionSeconds, 12*defaultSessionSeconds), "ManagedPolicyArns": schema.Strings(),
				"Policies": schema.List(schema.Object(schema.Properties{
					"PolicyName": schema.String().Required(), "PolicyDocument": schema.Document().Required(),
				})),
				"Tags": schema.TagList(),
			},
		},
		Handler: resource.Stored[role]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *role) error {
				made, err := iam.CreateRole(tx, call.Region, iam.RoleSpec{Name: p.Name, Path: p.Path, TrustPolicy: p.AssumeRolePolicyDocument.text()})
				if err != nil {
					return err
				}
				p.ID, p.ARN = made.ID, made.ARN
				return updateRole(tx, call, &role{}, p)
			},
			OnUpdate: updateRole,
			OnRead:   func(tx *store.Tx, _ string, p *role) error { return errorOf(iam.GetRole(tx, p.Name)) },
			OnDelete: func(tx *store.Tx, _ resource.Call, p *role) error { return deleteRole(tx, p.Name) },
		},
	}
}

// updateRole leaves alone the policies that other resources gave the role.
func updateRole(tx *store.Tx, _ resource.Call, old, p *role) error {
	return cmp.Or(
		iam.UpdateRole(tx, p.Name, iam.RoleChange{
			TrustPolicy: new(p.AssumeRolePolicyDocument.text()), Description: &p.Description, PermissionsBoundary: &p.PermissionsBoundary,
			MaxSessionSeconds: new(cmp.Or(p.MaxSessionDuration, defaultSessionSeconds)),
		}),
		iam.TagRole(tx, p.Name, p.Tags, old.Tags.removedIn(p.Tags)),
		each(without(old.ManagedPolicyArns, p.ManagedPolicyArns), func(arn string) error { return unlessGone(iam.DetachRolePolicy(tx, p.Name, arn)) }),
		each(p.ManagedPolicyArns, func(arn string) error { return iam.AttachRolePolicy(tx, p.Name, arn) }),
		each(old.Policies, func(policy inlinePolicy) error { return policy.takeFrom(tx, p.Name) }),
		each(p.Policies, func(policy inlinePolicy) error { return policy.giveTo(tx, p.Name) }),
	)
}

func (p inlinePolicy) giveTo(tx *store.Tx, roleName string) error {
	return iam.PutRolePolicy(tx, roleName, p.PolicyName, p.PolicyDocument.text())
}

func (p inlinePolicy) takeFrom(tx *store.Tx, roleName string) error {
	return unlessGone(iam.DeleteRolePolicy(tx, roleName, p.PolicyName))
}

// deleteRole takes every policy from a role first, whoever gave it.
func deleteRole(tx *store.Tx, name string) error {
	found, err := iam.GetRole(tx, name)
	if err != nil {
		return err
	}
	return cmp.Or(
		each(found.AttachedPolicies, func(arn string) error { return iam.DetachRolePolicy(tx, name, arn) }),
		each(slices.Collect(maps.Keys(found.InlinePolicies)), func(policy string) error { return iam.DeleteRolePolicy(tx, name, policy) }),
		iam.DeleteRole(tx, name),
	)
}

type serviceLinkedRole struct {
	RoleName, AWSServiceName, CustomSuffix, Description string
}

func serviceLinkedRoleType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::IAM::ServiceLinkedRole", Description: "A record of a service's own role.", Identifier: []string{"RoleName"}, Global: true,
			Properties: schema.Properties{"RoleName": output(), "AWSServiceName": parent(), "CustomSuffix": fixed(), "Description": schema.String()},
		},
		Handler: resource.Stored[serviceLinkedRole]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *serviceLinkedRole) error {
				made, err := iam.CreateServiceLinkedRole(tx, call.Region, p.AWSServiceName, p.CustomSuffix, p.Description)
				if err == nil {
					p.RoleName = made.Name
				}
				return err
			},
			OnUpdate: func(tx *store.Tx, _ resource.Call, _, p *serviceLinkedRole) error {
				return iam.UpdateRole(tx, p.RoleName, iam.RoleChange{Description: &p.Description})
			},
			OnRead: func(tx *store.Tx, _ string, p *serviceLinkedRole) error {
				return errorOf(iam.GetRole(tx, p.RoleName))
			},
			OnDelete: func(tx *store.Tx, _ resource.Call, p *serviceLinkedRole) error { return deleteRole(tx, p.RoleName) },
		},
	}
}

type instanceProfile struct {
	Name  string `json:"InstanceProfileName"`
	ARN   string `json:"Arn"`
	Path  string
	Roles []string
}

func instanceProfileType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::IAM::InstanceProfile", Description: "What gives instances a role.", Identifier: []string{"InstanceProfileName"}, Global: true,
			Properties: schema.Properties{
				"Arn": output(), "InstanceProfileName": generatedName(longestIAMName), "Path": fixed(), "Roles": schema.Strings().Length(0, 1).Required(),
			},
		},
		Handler: resource.Stored[instanceProfile]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *instanceProfile) error {
				made, err := iam.CreateInstanceProfile(tx, call.Region, p.Name, p.Path, nil)
				if err != nil {
					return err
				}
				p.ARN = made.ARN
				return p.setRoles(tx, p.Roles)
			},
			OnUpdate: func(tx *store.Tx, _ resource.Call, _, p *instanceProfile) error { return p.setRoles(tx, p.Roles) },
			OnRead: func(tx *store.Tx, _ string, p *instanceProfile) error {
				return errorOf(iam.GetInstanceProfile(tx, p.ARN))
			},
			OnDelete: func(tx *store.Tx, _ resource.Call, p *instanceProfile) error {
				return cmp.Or(p.setRoles(tx, nil), iam.DeleteInstanceProfile(tx, p.Name))
			},
		},
	}
}

func (p *instanceProfile) setRoles(tx *store.Tx, roles []string) error {
	found, err := iam.GetInstanceProfile(tx, p.ARN)
	if err == nil && found.RoleName != "" {
		err = iam.RemoveRoleFromInstanceProfile(tx, p.Name, found.RoleName)
	}
	if err != nil {
		return err
	}
	return each(roles, func(name string) error { return iam.AddRoleToInstanceProfile(tx, p.Name, name) })
}
