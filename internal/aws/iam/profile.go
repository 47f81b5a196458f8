package iam

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// InstanceProfile is the record of what gives instances a role.
type InstanceProfile struct {
	Entity
	// RoleName is empty while the profile has no role.
	RoleName string `json:"roleName,omitempty"`
}

// Profiles are keyed by ARN, and their names are not kept unique here: adopted
// ones of two accounts may share one.
var profiles = account.Kind[InstanceProfile]{Type: account.TypeInstanceProfile, Key: func(p *InstanceProfile) (string, string, string) { return account.Global, p.ARN, "" }}

// GetInstanceProfile returns the profile with an ARN.
func GetInstanceProfile(tx *store.Tx, arn string) (*InstanceProfile, error) {
	profile, err := profiles.Find(tx, account.Global, arn)
	if profile != nil || err != nil {
		return profile, err
	}
	hint := ""
	if near, err := InstanceProfileNamed(tx, arn[strings.LastIndex(arn, "/")+1:]); err == nil {
		hint = " (did you mean " + near.ARN + "?)"
	}
	return nil, fault.NotFound(fault.Resource{Type: account.TypeInstanceProfile, ID: arn},
		"the instance profile %.700q does not exist%s; if it is from your AWS account, `muster adopt %.700s` makes it exist here", arn, hint, arn)
}

// InstanceProfileNamed returns the oldest profile with a name.
func InstanceProfileNamed(tx *store.Tx, name string) (*InstanceProfile, error) {
	all, err := ListInstanceProfiles(tx)
	if err != nil {
		return nil, err
	}
	for _, profile := range all {
		if strings.EqualFold(profile.Name, name) {
			return profile, nil
		}
	}
	return nil, fault.NotFound(fault.Resource{Type: account.TypeInstanceProfile, ID: name}, "the instance profile %.200q does not exist", name)
}

// ListInstanceProfiles returns every profile.
func ListInstanceProfiles(tx *store.Tx) ([]*InstanceProfile, error) {
	return profiles.List(tx, account.Global)
}

// ListInstanceProfilesForRole returns the profiles that hold a role.
func ListInstanceProfilesForRole(tx *store.Tx, roleName string) ([]*InstanceProfile, error) {
	role, err := GetRole(tx, roleName)
	if err != nil {
		return nil, err
	}
	all, err := ListInstanceProfiles(tx)
	return slices.DeleteFunc(all, func(p *InstanceProfile) bool { return p.RoleName != role.Name }), err
}

// CreateInstanceProfile makes a profile with no role. The path may be empty.
func CreateInstanceProfile(tx *store.Tx, region, name, path string, tags []account.Tag) (*InstanceProfile, error) {
	var bad fault.List
	checkIAMName(&bad, "InstanceProfileName", name, maxIAMName)
	if err := bad.Err(); err != nil {
		return nil, err
	}
	entity, err := newEntity(region, account.TypeInstanceProfile, "AIPA", name, path, tags)
	if err != nil {
		return nil, err
	}
	switch other, err := InstanceProfileNamed(tx, name); {
	case err == nil:
		return nil, fault.Exists(fault.Resource{Type: account.TypeInstanceProfile, ID: name}, "an instance profile named %s already exists: %s", name, other.ARN)
	case !fault.Is(err, fault.KindNotFound):
		return nil, err
	}
	profile := &InstanceProfile{Entity: entity}
	return profile, profiles.Put(tx, profile)
}

// DeleteInstanceProfile deletes a profile that has no role.
func DeleteInstanceProfile(tx *store.Tx, name string) error {
	profile, err := InstanceProfileNamed(tx, name)
	if err != nil {
		return err
	}
	if profile.RoleName != "" {
		return fault.Conflict(fault.Resource{Type: account.TypeInstanceProfile, ID: name},
			"the instance profile %s has the role %s; remove the role first", name, profile.RoleName)
	}
	return profiles.Delete(tx, account.Global, profile.ARN)
}

// TagInstanceProfile adds and removes a profile's tags.
func TagInstanceProfile(tx *store.Tx, name string, add []account.Tag, remove []string) error {
	return profiles.Edit(tx, InstanceProfileNamed, name, func(p *InstanceProfile) error { return p.changeTags(add, remove) })
}

// AddRoleToInstanceProfile gives a profile its one role.
func AddRoleToInstanceProfile(tx *store.Tx, name, roleName string) error {
	return profiles.Edit(tx, InstanceProfileNamed, name, func(p *InstanceProfile) error {
		role, err := GetRole(tx, roleName)
		if err != nil {
			return err
		}
		if p.RoleName != "" {
			return fault.Quota(fault.Resource{Type: account.TypeInstanceProfile, ID: name},
				"an instance profile holds one role, and %s has %s; remove that first", name, p.RoleName)
		}
		p.RoleName = role.Name
		return nil
	})
}

// RemoveRoleFromInstanceProfile takes a profile's role away.
func RemoveRoleFromInstanceProfile(tx *store.Tx, name, roleName string) error {
	return profiles.Edit(tx, InstanceProfileNamed, name, func(p *InstanceProfile) error {
		if p.RoleName == "" || !strings.EqualFold(p.RoleName, roleName) {
			return fault.NotFound(fault.Resource{Type: account.TypeRole, ID: roleName}, "the instance profile %s does not have the role %.200q", name, roleName)
		}
		p.RoleName = ""
		return nil
	})
}

// PCSRoleProblems returns, as sentences, why AWS PCS would refuse a profile.
// Nothing is known against an adopted one.
func PCSRoleProblems(tx *store.Tx, profile *InstanceProfile) ([]string, error) {
	if profile.Adopted {
		return nil, nil
	}
	if profile.RoleName == "" {
		return []string{fmt.Sprintf("AWS would refuse the instance profile %s: it has no role. Add one with `aws iam add-role-to-instance-profile`.", profile.Name)}, nil
	}
	role, err := GetRole(tx, profile.RoleName)
	if err != nil || strings.HasPrefix(role.Name, "AWSPCS") || strings.Contains(role.Path, "/aws-pcs/") {
		return nil, err
	}
	return []string{fmt.Sprintf("AWS would refuse the instance profile %s: its role, %s, needs a name that starts with AWSPCS or a path that contains /aws-pcs/.", profile.Name, role.Name)}, nil
}

// AdoptProfile makes the ARN of an instance profile from elsewhere exist here.
func AdoptProfile(tx *store.Tx, arn string) (description string, created bool, err error) {
	path, name := account.SplitProfileARN(arn)
	entity := Entity{Record: account.AdoptedRecord(account.Global, "AIPA"+ids.Upper(17)), Path: path, Name: name, ARN: arn}
	return profiles.Adopt(tx, account.Global, arn, "an instance profile, whose nodes may read objects", func() error {
		return profiles.Put(tx, &InstanceProfile{Entity: entity})
	})
}
