// Package environment answers what a template asks about the account: parameters,
// secrets, zones, and the things that parameters of AWS's own types name.
package environment

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/secrets"
	"github.com/muster-hpc/muster/internal/aws/ssm"
	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Region is a template.Environment that knows nothing of stacks.
type Region struct {
	template.Offline
	Name       string
	DB         *store.DB
	Parameters ssm.Parameters
	// HasImage reports whether the image store has an image of an id.
	HasImage func(id string) (bool, error)
}

// The parameter types that name something here.
const (
	typeZone      = "AWS::EC2::AvailabilityZone::Name"
	typeImage     = "AWS::EC2::Image::Id"
	typeKeyPair   = "AWS::EC2::KeyPair::KeyName"
	typeGroupName = "AWS::EC2::SecurityGroup::GroupName"
	typeGroup     = "AWS::EC2::SecurityGroup::Id"
	typeSubnet    = "AWS::EC2::Subnet::Id"
	typeVPC       = "AWS::EC2::VPC::Id"
	typeParameter = "AWS::SSM::Parameter::Name"
)

// SSMParameter implements template.Environment.
func (r Region) SSMParameter(ctx context.Context, reference template.SSMReference) (template.Value, error) {
	name := reference.Name
	if reference.Version != "" {
		name += ":" + reference.Version
	}
	found, err := r.Parameters.Lookup(ctx, r.Name, name)
	if err != nil {
		return template.Value{}, err
	}
	if found.Type == ssm.ParameterSecureString && !reference.Secure {
		return template.Value{}, fmt.Errorf("%s is a SecureString; read it with {{resolve:ssm-secure:%[1]s}}", reference.Name)
	}
	return template.Text(found.Value), nil
}

// SecretString implements template.Environment.
func (r Region) SecretString(ctx context.Context, reference template.SecretReference) (template.Value, error) {
	found, err := store.Read(ctx, r.DB, func(tx *store.Tx) (*secrets.Secret, error) { return secrets.GetSecret(tx, r.Name, reference.ID) })
	switch {
	case err != nil:
	case found.Owner != "":
		// People deploy strangers' templates, and such a secret is a cluster's key.
		err = fmt.Errorf("the secret %s is managed by %s, and a template cannot read it; have the node fetch it at boot", found.Name, found.Owner)
	case found.VersionID == "" || found.Binary:
		err = fault.NotFound(fault.Resource{Type: account.TypeSecret, ID: found.Name}, "the secret %s has no string value; give it one with `aws secretsmanager put-secret-value`", found.Name)
	case reference.VersionStage != "" && reference.VersionStage != "AWSCURRENT" || reference.VersionID != "" && reference.VersionID != found.VersionID:
		err = fmt.Errorf("only the current version of the secret %s is kept; leave the version out", found.Name)
	default:
		return template.Text(found.Value), nil
	}
	return template.Value{}, err
}

func zoneNames(region string) (names []string) {
	for _, zone := range account.Zones(region) {
		names = append(names, zone.Name)
	}
	return names
}

// Zones implements template.Environment.
func (r Region) Zones(_ context.Context, region string) (template.Value, error) {
	if region == "" {
		region = r.Name
	}
	return template.ValueOf(zoneNames(region))
}

// CheckParameter implements template.Environment. It passes the types of which Muster has nothing, such as hosted zones.
func (r Region) CheckParameter(ctx context.Context, awsType, value string) error {
	return r.DB.View(ctx, func(tx *store.Tx) (err error) {
		switch awsType {
		case typeZone:
			if zones := zoneNames(r.Name); !slices.Contains(zones, value) {
				err = fmt.Errorf("%s has no zone %.100q; it has %s", r.Name, value, strings.Join(zones, ", "))
			}
		case typeImage:
			err = r.checkImage(tx, value)
		case typeKeyPair:
			_, err = ec2.GetKeyPair(tx, r.Name, value)
		case typeGroupName:
			var groups []*ec2.SecurityGroup
			groups, err = ec2.ListSecurityGroups(tx, r.Name)
			if err == nil && !slices.ContainsFunc(groups, func(g *ec2.SecurityGroup) bool { return g.Name == value }) {
				err = fmt.Errorf("no security group in %s is named %.100q; `aws ec2 describe-security-groups` lists them", r.Name, value)
			}
		case typeParameter:
			_, err = r.Parameters.Find(tx, r.Name, value)
		case typeGroup, typeSubnet, typeVPC:
			_, err = r.attributes(tx, awsType, value)
		}
		return err
	})
}

func (r Region) checkImage(tx *store.Tx, id string) error {
	exists, err := ec2.ImageAlias(tx, id)
	if !exists && err == nil {
		exists, err = r.HasImage(id)
	}
	if !exists && err == nil {
		return account.Missing(account.TypeImage, r.Name, id)
	}
	return err
}

// attributes returns what a rule may ask about a thing, other than its tags.
func (r Region) attributes(tx *store.Tx, awsType, id string) (map[string]string, error) {
	switch awsType {
	case typeSubnet:
		subnet, err := ec2.GetSubnet(tx, r.Name, id)
		if err != nil || subnet.Adopted {
			return nil, err
		}
		return map[string]string{"VpcId": subnet.VPCID, "AvailabilityZone": subnet.Zone}, nil
	case typeGroup:
		group, err := ec2.GetSecurityGroup(tx, r.Name, id)
		if err != nil || group.Adopted {
			return nil, err
		}
		return map[string]string{"VpcId": group.VPCID}, nil
	case typeVPC:
		if _, err := ec2.GetVPC(tx, r.Name, id); err != nil {
			return nil, err
		}
		if group, _ := ec2.SecurityGroupNamed(tx, r.Name, id, "default"); group != nil {
			return map[string]string{"DefaultSecurityGroup": group.ID}, nil
		}
	}
	return nil, nil
}

// Describe implements template.Environment. What is not known here, such as an
// adopted subnet's VPC, is unknown, and so fails no rule.
func (r Region) Describe(ctx context.Context, awsType, id, attribute string) (template.Value, error) {
	return store.Read(ctx, r.DB, func(tx *store.Tx) (template.Value, error) {
		attributes, err := r.attributes(tx, awsType, id)
		if key, isTag := strings.CutPrefix(attribute, "Tags."); isTag && err == nil {
			tagged, err := ec2.ListTags(tx, r.Name)
			if tagged[id] == nil {
				return template.Text(""), err
			}
			return template.Text(tagged[id].Tags[key]), err
		}
		if text, known := attributes[attribute]; known {
			return template.Text(text), nil
		}
		return template.Unknown(), err
	})
}

// All implements template.Environment.
func (r Region) All(ctx context.Context, awsType string) (template.Value, error) {
	found, err := store.Read(ctx, r.DB, func(tx *store.Tx) ([]string, error) {
		switch awsType {
		case typeSubnet:
			all, err := ec2.ListSubnets(tx, r.Name)
			return idsOf(all, func(s *ec2.Subnet) string { return s.ID }), err
		case typeGroup:
			all, err := ec2.ListSecurityGroups(tx, r.Name)
			return idsOf(all, func(g *ec2.SecurityGroup) string { return g.ID }), err
		}
		all, err := ec2.ListVPCs(tx, r.Name)
		return idsOf(all, func(v *ec2.VPC) string { return v.ID }), err
	})
	if err != nil {
		return template.Value{}, err
	}
	return template.ValueOf(found)
}

func idsOf[T any](all []T, id func(T) string) []string {
	found := make([]string, len(all))
	for i, item := range all {
		found[i] = id(item)
	}
	return found
}
