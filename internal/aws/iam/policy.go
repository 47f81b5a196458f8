package iam

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Policy is a managed policy.
type Policy struct {
	Entity
	Description string `json:"description,omitempty"`
	// Versions has the oldest first.
	Versions       []PolicyVersion `json:"versions"`
	DefaultVersion string          `json:"defaultVersion"`
	// VersionsMade counts deleted versions too, so that no id is used twice.
	VersionsMade int `json:"versionsMade"`
	// Unworded marks one of AWS's own whose statements Muster does not have.
	Unworded bool `json:"-"`
}

// PolicyVersion is one document of a managed policy.
type PolicyVersion struct {
	ID        string    `json:"id"`
	Document  string    `json:"document"`
	CreatedAt time.Time `json:"createdAt"`
}

const maxPolicyVersions = 5

var policies = account.Kind[Policy]{Type: account.TypePolicy, Key: func(p *Policy) (string, string, string) { return account.Global, p.ARN, strings.ToLower(p.Name) }}

// GetPolicy returns the managed policy with an ARN. Any ARN of AWS's own names one.
func GetPolicy(tx *store.Tx, arn string) (*Policy, error) {
	if own := awsPolicy(arn); own != nil {
		return own, nil
	}
	found, err := policies.Find(tx, account.Global, arn)
	if found == nil && err == nil {
		return nil, fault.NotFound(fault.Resource{Type: account.TypePolicy, ID: arn}, "the policy %.700q does not exist", arn)
	}
	return found, err
}

// ListPolicies returns the account's own managed policies.
func ListPolicies(tx *store.Tx) ([]*Policy, error) { return policies.List(tx, account.Global) }

// PolicySpec asks for a managed policy. Only Name and Document are required.
type PolicySpec struct {
	Name, Path, Description, Document string
	Tags                              []account.Tag
}

// CreatePolicy makes a managed policy. The region chooses only the ARN's partition.
func CreatePolicy(tx *store.Tx, region string, spec PolicySpec) (*Policy, error) {
	var bad fault.List
	checkIAMName(&bad, "PolicyName", spec.Name, maxIAMName)
	spec.Document = checkPolicy(&bad, "PolicyDocument", policy.Identity, spec.Document)
	checkIAMDescription(&bad, spec.Description)
	if err := bad.Err(); err != nil {
		return nil, err
	}
	entity, err := newEntity(region, account.TypePolicy, "ANPA", spec.Name, spec.Path, spec.Tags)
	if err != nil {
		return nil, err
	}
	if other, err := policies.Named(tx, account.Global, strings.ToLower(spec.Name)); err != nil {
		return nil, err
	} else if other != nil {
		return nil, fault.Exists(fault.Resource{Type: account.TypePolicy, ID: spec.Name}, "a policy named %s already exists: %s", spec.Name, other.ARN)
	}
	made := &Policy{Entity: entity, Description: spec.Description}
	made.DefaultVersion = made.addVersion(spec.Document).ID
	return made, policies.Put(tx, made)
}

func (p *Policy) addVersion(document string) PolicyVersion {
	p.VersionsMade++
	version := PolicyVersion{ID: "v" + strconv.Itoa(p.VersionsMade), Document: document, CreatedAt: account.Now()}
	p.Versions = append(p.Versions, version)
	return version
}

// Version returns one of the policy's versions.
func (p *Policy) Version(id string) (PolicyVersion, error) {
	for _, version := range p.Versions {
		if version.ID == id {
			return version, nil
		}
	}
	return PolicyVersion{}, fault.NotFound(fault.Resource{Type: account.TypePolicy, ID: p.ARN}, "the policy %s has no version %.40q", p.ARN, id)
}

// ownPolicy is GetPolicy for a policy that is to be changed.
func ownPolicy(tx *store.Tx, arn string) (*Policy, error) {
	if awsPolicy(arn) != nil {
		return nil, fault.Denied("%s is AWS's, and cannot be changed; make a policy of your own", arn)
	}
	return GetPolicy(tx, arn)
}

// TagPolicy adds and removes a managed policy's tags.
func TagPolicy(tx *store.Tx, arn string, add []account.Tag, remove []string) error {
	return policies.Edit(tx, ownPolicy, arn, func(p *Policy) error { return p.changeTags(add, remove) })
}

// CreatePolicyVersion adds a version to a managed policy.
func CreatePolicyVersion(tx *store.Tx, arn, document string, setDefault bool) (version PolicyVersion, err error) {
	var bad fault.List
	if document = checkPolicy(&bad, "PolicyDocument", policy.Identity, document); bad.Err() != nil {
		return version, bad.Err()
	}
	err = policies.Edit(tx, ownPolicy, arn, func(p *Policy) error {
		if len(p.Versions) >= maxPolicyVersions {
			return fault.Quota(fault.Resource{Type: account.TypePolicy, ID: arn}, "a policy can have %d versions; delete one of those of %s first", maxPolicyVersions, arn)
		}
		if version = p.addVersion(document); setDefault {
			p.DefaultVersion = version.ID
		}
		return nil
	})
	return version, err
}

// ReplacePolicyDocument leaves a managed policy one version, a new one.
func ReplacePolicyDocument(tx *store.Tx, arn, document string) error {
	if err := policies.Edit(tx, ownPolicy, arn, func(p *Policy) error { p.Versions = nil; return nil }); err != nil {
		return err
	}
	_, err := CreatePolicyVersion(tx, arn, document, true)
	return err
}

// SetDefaultPolicyVersion chooses the version of a managed policy that counts.
func SetDefaultPolicyVersion(tx *store.Tx, arn, id string) error {
	return policies.Edit(tx, ownPolicy, arn, func(p *Policy) error {
		_, err := p.Version(id)
		p.DefaultVersion = id
		return err
	})
}

// DeletePolicyVersion deletes a version other than the default one.
func DeletePolicyVersion(tx *store.Tx, arn, id string) error {
	return policies.Edit(tx, ownPolicy, arn, func(p *Policy) error {
		if id == p.DefaultVersion {
			return fault.Conflict(fault.Resource{Type: account.TypePolicy, ID: arn}, "%s is the default version of %s; make another the default first", id, arn)
		}
		_, err := p.Version(id)
		p.Versions = slices.DeleteFunc(p.Versions, func(v PolicyVersion) bool { return v.ID == id })
		return err
	})
}

// RolesWithPolicy returns the roles that a managed policy is attached to.
func RolesWithPolicy(tx *store.Tx, arn string) ([]*Role, error) {
	all, err := ListRoles(tx)
	return slices.DeleteFunc(all, func(r *Role) bool { return !slices.Contains(r.AttachedPolicies, arn) }), err
}

// DeletePolicy deletes a managed policy that is attached to no role, with all of its versions.
func DeletePolicy(tx *store.Tx, arn string) error {
	if _, err := ownPolicy(tx, arn); err != nil {
		return err
	}
	holders, err := RolesWithPolicy(tx, arn)
	if err != nil {
		return err
	}
	if len(holders) > 0 {
		return fault.Conflict(fault.Resource{Type: account.TypePolicy, ID: arn}, "the policy %s is attached to the role %s; detach it first", arn, holders[0].Name)
	}
	return policies.Delete(tx, account.Global, arn)
}
