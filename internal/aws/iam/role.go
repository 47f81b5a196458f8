package iam

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Role is an IAM role. Package rights holds instances to its policies.
type Role struct {
	Entity
	TrustPolicy         string `json:"trustPolicy"`
	Description         string `json:"description,omitempty"`
	MaxSessionSeconds   int    `json:"maxSessionSeconds"`
	PermissionsBoundary string `json:"permissionsBoundary,omitempty"`
	// InlinePolicies are documents by name; AttachedPolicies are ARNs.
	InlinePolicies   map[string]string `json:"inlinePolicies,omitempty"`
	AttachedPolicies []string          `json:"attachedPolicies,omitempty"`
}

const (
	serviceRolePath = "/aws-service-role/"
	maxRoleName     = 64
	hour            = 3600
)

var (
	roles = account.Kind[Role]{Type: account.TypeRole, Key: func(r *Role) (string, string, string) { return account.Global, r.ID, strings.ToLower(r.Name) }}

	serviceName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([a-z0-9]+)[a-z0-9.-]*\.amazonaws\.com$`) })
)

// GetRole returns the role with a name.
func GetRole(tx *store.Tx, name string) (*Role, error) {
	role, err := roles.Named(tx, account.Global, strings.ToLower(name))
	if role == nil && err == nil {
		return nil, fault.NotFound(fault.Resource{Type: account.TypeRole, ID: name}, "the role %.200q does not exist", name)
	}
	return role, err
}

// ListRoles returns every role.
func ListRoles(tx *store.Tx) ([]*Role, error) { return roles.List(tx, account.Global) }

// RoleSpec asks for a role. Only Name and TrustPolicy are required.
type RoleSpec struct {
	Name, Path, TrustPolicy, Description, PermissionsBoundary string
	MaxSessionSeconds                                         *int
	Tags                                                      []account.Tag
}

// CreateRole makes a role.
func CreateRole(tx *store.Tx, region string, spec RoleSpec) (*Role, error) {
	if strings.HasPrefix(spec.Path, serviceRolePath) {
		return nil, fault.Invalid("Path", "%s is reserved; use CreateServiceLinkedRole", serviceRolePath)
	}
	return createRole(tx, region, spec)
}

func createRole(tx *store.Tx, region string, spec RoleSpec) (*Role, error) {
	role := &Role{TrustPolicy: spec.TrustPolicy, Description: spec.Description, MaxSessionSeconds: hour, PermissionsBoundary: spec.PermissionsBoundary}
	setIfGiven(&role.MaxSessionSeconds, spec.MaxSessionSeconds)
	var bad fault.List
	checkIAMName(&bad, "RoleName", spec.Name, maxRoleName)
	role.check(&bad)
	if err := bad.Err(); err != nil {
		return nil, err
	}
	entity, err := newEntity(region, account.TypeRole, "AROA", spec.Name, spec.Path, spec.Tags)
	if err != nil {
		return nil, err
	}
	switch _, err := GetRole(tx, spec.Name); {
	case err == nil:
		return nil, fault.Exists(fault.Resource{Type: account.TypeRole, ID: spec.Name}, "a role named %s already exists", spec.Name)
	case !fault.Is(err, fault.KindNotFound):
		return nil, err
	}
	role.Entity = entity
	return role, roles.Put(tx, role)
}

func (r *Role) check(bad *fault.List) {
	r.TrustPolicy = checkPolicy(bad, "AssumeRolePolicyDocument", policy.Trust, r.TrustPolicy)
	if r.MaxSessionSeconds < hour || r.MaxSessionSeconds > 12*hour {
		bad.Add("MaxSessionDuration", "must be %d to %d seconds, not %d", hour, 12*hour, r.MaxSessionSeconds)
	}
	checkIAMDescription(bad, r.Description)
	if r.PermissionsBoundary != "" {
		checkPolicyARN(bad, "PermissionsBoundary", r.PermissionsBoundary)
	}
}

func setIfGiven[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// RoleChange has the settings of a role that are to change.
type RoleChange struct {
	TrustPolicy, Description, PermissionsBoundary *string
	MaxSessionSeconds                             *int
}

// UpdateRole changes a role's settings.
func UpdateRole(tx *store.Tx, name string, change RoleChange) error {
	return roles.Edit(tx, GetRole, name, func(r *Role) error {
		setIfGiven(&r.TrustPolicy, change.TrustPolicy)
		setIfGiven(&r.Description, change.Description)
		setIfGiven(&r.PermissionsBoundary, change.PermissionsBoundary)
		setIfGiven(&r.MaxSessionSeconds, change.MaxSessionSeconds)
		var bad fault.List
		r.check(&bad)
		return bad.Err()
	})
}

// CreateServiceLinkedRole makes the role of a service such as spot.amazonaws.com.
func CreateServiceLinkedRole(tx *store.Tx, region, service, suffix, description string) (*Role, error) {
	match := serviceName().FindStringSubmatch(service)
	if match == nil {
		return nil, fault.Invalid("AWSServiceName", "%q must be a service's name, such as spot.amazonaws.com", service)
	}
	known := map[string]string{"pcs": "PCS", "spot": "EC2Spot", "spotfleet": "EC2SpotFleet", "ec2fleet": "EC2Fleet", "fsx": "AmazonFSx"}
	name := "AWSServiceRoleFor" + cmp.Or(known[match[1]], strings.ToUpper(match[1][:1])+match[1][1:])
	if suffix != "" {
		name += "_" + suffix
	}
	role, err := createRole(tx, region, RoleSpec{
		Name: name, Path: serviceRolePath + service + "/", Description: description,
		TrustPolicy: `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":"` + service + `"},"Action":"sts:AssumeRole"}]}`,
	})
	if fault.Is(err, fault.KindExists) { // scripts expect AWS's InvalidInput and "has been taken"
		return nil, fault.Invalid("AWSServiceName", "the role name %s has been taken in this account; it needs creating only once", name)
	}
	return role, err
}

// DeleteRole deletes a role that has no policies and is in no instance profile.
func DeleteRole(tx *store.Tx, name string) error {
	role, err := GetRole(tx, name)
	if err != nil {
		return err
	}
	holders, err := ListInstanceProfilesForRole(tx, name)
	resource := fault.Resource{Type: account.TypeRole, ID: name}
	switch {
	case err != nil:
		return err
	case len(holders) > 0:
		return fault.Conflict(resource, "the role %s is in the instance profile %s; remove it from there first", name, holders[0].Name)
	case len(role.AttachedPolicies) > 0:
		return fault.Conflict(resource, "the role %s has the policy %s; detach all policies first", name, role.AttachedPolicies[0])
	case len(role.InlinePolicies) > 0:
		return fault.Conflict(resource, "the role %s has inline policies; delete them first", name)
	}
	return roles.Delete(tx, account.Global, role.ID)
}

// TagRole adds and removes a role's tags.
func TagRole(tx *store.Tx, name string, add []account.Tag, remove []string) error {
	return roles.Edit(tx, GetRole, name, func(r *Role) error { return r.changeTags(add, remove) })
}

// InlinePolicy returns the document of one of the role's inline policies.
func (r *Role) InlinePolicy(name string) (string, error) {
	document, ok := r.InlinePolicies[name]
	if !ok {
		return "", fault.NotFound(fault.Resource{Type: account.TypeRolePolicy, ID: name}, "the role %s has no inline policy %.200q", r.Name, name)
	}
	return document, nil
}

// PutRolePolicy adds or replaces an inline policy.
func PutRolePolicy(tx *store.Tx, roleName, policyName, document string) error {
	var bad fault.List
	checkIAMName(&bad, "PolicyName", policyName, maxIAMName)
	document = checkPolicy(&bad, "PolicyDocument", policy.Identity, document)
	if err := bad.Err(); err != nil {
		return err
	}
	return roles.Edit(tx, GetRole, roleName, func(r *Role) error {
		if r.InlinePolicies == nil {
			r.InlinePolicies = map[string]string{}
		}
		r.InlinePolicies[policyName] = document
		return nil
	})
}

// DeleteRolePolicy deletes an inline policy.
func DeleteRolePolicy(tx *store.Tx, roleName, policyName string) error {
	return roles.Edit(tx, GetRole, roleName, func(r *Role) error {
		_, err := r.InlinePolicy(policyName)
		delete(r.InlinePolicies, policyName)
		return err
	})
}

// AttachRolePolicy attaches a managed policy. Any well-formed ARN is taken: one from
// elsewhere allows nothing, and the groups that have the role say so.
func AttachRolePolicy(tx *store.Tx, roleName, arn string) error {
	var bad fault.List
	checkPolicyARN(&bad, "PolicyArn", arn)
	if err := bad.Err(); err != nil {
		return err
	}
	return roles.Edit(tx, GetRole, roleName, func(r *Role) error {
		if !slices.Contains(r.AttachedPolicies, arn) {
			r.AttachedPolicies = append(r.AttachedPolicies, arn)
		}
		return nil
	})
}

// DetachRolePolicy detaches a managed policy.
func DetachRolePolicy(tx *store.Tx, roleName, arn string) error {
	return roles.Edit(tx, GetRole, roleName, func(r *Role) error {
		i := slices.Index(r.AttachedPolicies, arn)
		if i < 0 {
			return fault.NotFound(fault.Resource{Type: account.TypeRolePolicy, ID: arn}, "the policy %.200q is not attached to the role %s", arn, r.Name)
		}
		r.AttachedPolicies = slices.Delete(r.AttachedPolicies, i, i+1)
		return nil
	})
}
