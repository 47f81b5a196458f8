package rights

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam"
	"github.com/muster-hpc/muster/internal/aws/iam/policy"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// role is a role with its policies read.
type role struct {
	arn, id  string
	tags     map[string]string
	policies []*policy.Document
	boundary *policy.Document
	// trust is nil for a role that is not stored, but stands in for one.
	trust *policy.Document
	// unworded has the ARNs of the policies whose statements Muster does not have.
	unworded []string
	// fix says how to give it a permission.
	fix string
}

func (r *role) name() string { return path.Base(r.arn) }

func roleOfProfile(tx *store.Tx, arn string) (*role, error) {
	standInARN := strings.Replace(arn, ":instance-profile/", ":role/", 1)
	profile, err := iam.GetInstanceProfile(tx, arn)
	switch {
	case fault.Is(err, fault.KindNotFound):
		return &role{arn: standInARN, fix: "Its instance profile " + arn + " has been deleted; make that again, with a role"}, nil
	case err != nil:
		return nil, err
	case profile.RoleName != "":
		return readRole(tx, profile.RoleName)
	}
	addRole := "give it a role with `aws iam add-role-to-instance-profile --instance-profile-name " + profile.Name + "`"
	if !profile.Adopted {
		return &role{arn: standInARN, fix: "Its instance profile has no role; " + addRole}, nil
	}
	r := readerOfObjects(standInARN)
	r.fix = "An adopted instance profile may only read objects; for more, " + addRole
	return r, nil
}

// readerOfObjects stands in for a role of which nothing is known.
func readerOfObjects(arn string) *role {
	const name = "AmazonS3ReadOnlyAccess"
	text, _ := policy.Managed(name)
	return &role{arn: arn, policies: []*policy.Document{parse(name, policy.Identity, text)}}
}

// parse leaves a stored policy's defects to its evaluation, which names them and never allows more for them.
func parse(name string, kind policy.Kind, text string) *policy.Document {
	document, _ := policy.Parse(name, kind, text)
	return document
}

func readRole(tx *store.Tx, name string) (*role, error) {
	stored, err := iam.GetRole(tx, name)
	if err != nil {
		return nil, err
	}
	r := &role{
		arn: stored.ARN, id: stored.ID, tags: stored.Tags, trust: parse("its trust policy", policy.Trust, stored.TrustPolicy),
		fix: "Allow it in a policy of the role " + stored.Name + "; running nodes have the change at once",
	}
	for _, name := range slices.Sorted(maps.Keys(stored.InlinePolicies)) {
		r.policies = append(r.policies, parse("the inline policy "+name, policy.Identity, stored.InlinePolicies[name]))
	}
	for _, arn := range stored.AttachedPolicies {
		document, err := r.readManaged(tx, arn)
		if err != nil {
			return nil, err
		}
		r.policies = append(r.policies, document)
	}
	if stored.PermissionsBoundary != "" {
		r.boundary, err = r.readManaged(tx, stored.PermissionsBoundary)
	}
	if len(r.unworded) > 0 {
		r.fix += ". Muster does not have the statements of " + strings.Join(r.unworded, " or ")
	}
	return r, err
}

// readManaged gives a policy that is not known no statements.
func (r *role) readManaged(tx *store.Tx, arn string) (*policy.Document, error) {
	stored, err := iam.GetPolicy(tx, arn)
	if fault.Is(err, fault.KindNotFound) || err == nil && stored.Unworded {
		r.unworded = append(r.unworded, arn)
		return &policy.Document{Name: arn}, nil
	} else if err != nil {
		return nil, err
	}
	version, err := stored.Version(stored.DefaultVersion)
	return parse(arn, policy.Identity, version.Document), err
}

// session returns the role as an instance or a function has it.
func (r *role) session(region, name string) *policy.Principal {
	keys := policy.Keys{}
	keys.Set("aws:PrincipalArn", r.arn)
	keys.Set("aws:PrincipalAccount", account.ID)
	keys.Set("aws:PrincipalType", "AssumedRole")
	keys.Set("aws:PrincipalIsAWSService", "false")
	keys.Set("aws:ViaAWSService", "false")
	keys.Set("aws:userid", r.id+":"+name)
	keys.SetTags("aws:PrincipalTag", r.tags)
	return &policy.Principal{
		Account: account.ID, RoleARN: r.arn, SessionARN: account.ARN("sts", region, fmt.Sprintf("assumed-role/%s/%s", r.name(), name)),
		Policies: r.policies, Boundary: r.boundary, Keys: keys, Fix: r.fix,
	}
}

func (r *role) onInstance(region, instanceID, vpcID string) *policy.Principal {
	principal := r.session(region, instanceID)
	principal.Keys.Set("ec2:SourceInstanceARN", account.ARN("ec2", region, "instance/"+instanceID))
	principal.Keys.Set("aws:Ec2InstanceSourceVpc", vpcID)
	return principal
}
