package ec2

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// SecurityGroup is the record of a firewall. Its rules filter nothing.
type SecurityGroup struct {
	account.Record
	VPCID       string `json:"vpcId"`
	Name        string `json:"name"`
	Description string `json:"description"`
	Rules       []Rule `json:"rules,omitempty"`
}

const (
	defaultGroupName = "default"
	maxGroupText     = 255
	maxGroupRules    = 1000
)

var securityGroups = account.Kind[SecurityGroup]{
	Type: account.TypeSecurityGroup,
	Key:  func(g *SecurityGroup) (string, string, string) { return g.Region, g.ID, "" },
	Builtin: func(region string) []*SecurityGroup {
		return []*SecurityGroup{defaultGroup(region, DefaultVPCID(region))}
	},
}

func defaultGroup(region, vpcID string) *SecurityGroup {
	id := account.DerivedID("sg", vpcID)
	fromItself := Rule{ID: account.DerivedID("sgr", id+"/in"), Traffic: Traffic{Protocol: AllProtocols, FromPort: NoPort, ToPort: NoPort, GroupID: id}}
	return &SecurityGroup{
		Record: account.Record{ID: id, Region: region}, VPCID: vpcID,
		Name: defaultGroupName, Description: "default VPC security group",
		Rules: []Rule{fromItself, allOutbound(id)},
	}
}

func allOutbound(groupID string) Rule {
	return Rule{ID: account.DerivedID("sgr", groupID+"/out"), Traffic: Traffic{Egress: true, Protocol: AllProtocols, FromPort: NoPort, ToPort: NoPort, CIDRv4: "0.0.0.0/0"}}
}

// DefaultSecurityGroupID returns the id of the default group of a region's default VPC.
func DefaultSecurityGroupID(region string) string {
	return account.DerivedID("sg", DefaultVPCID(region))
}

// GetSecurityGroup returns the security group with an id.
func GetSecurityGroup(tx *store.Tx, region, id string) (*SecurityGroup, error) {
	return securityGroups.Get(tx, region, id)
}

// ListSecurityGroups returns a region's security groups.
func ListSecurityGroups(tx *store.Tx, region string) ([]*SecurityGroup, error) {
	return securityGroups.List(tx, region)
}

// SecurityGroupNamed returns a VPC's security group with a name, in any case.
func SecurityGroupNamed(tx *store.Tx, region, vpcID, name string) (*SecurityGroup, error) {
	groups, err := ListSecurityGroups(tx, region)
	if err != nil {
		return nil, err
	}
	for _, g := range groups {
		if g.VPCID == vpcID && strings.EqualFold(g.Name, name) {
			return g, nil
		}
	}
	return nil, fault.NotFound(fault.Resource{Type: account.TypeSecurityGroup, ID: name}, "%s has no security group named %.255q", vpcID, name)
}

// SecurityGroupSpec asks for a security group. With no VPCID it is in the default VPC.
type SecurityGroupSpec struct {
	VPCID, Name, Description string
	Tags                     []account.Tag
}

// CreateSecurityGroup makes a group that, as on AWS, allows all outbound traffic.
func CreateSecurityGroup(tx *store.Tx, region string, spec SecurityGroupSpec) (*SecurityGroup, error) {
	var bad fault.List
	if !account.Printable(spec.Name, maxGroupText) || strings.HasPrefix(spec.Name, "sg-") {
		bad.Add("GroupName", "%q must be 1 to %d ASCII characters and not start with sg-", spec.Name, maxGroupText)
	}
	if !account.Printable(spec.Description, maxGroupText) {
		bad.Add("GroupDescription", "must be 1 to %d ASCII characters", maxGroupText)
	}
	if err := bad.Err(); err != nil {
		return nil, err
	}
	if spec.VPCID == "" {
		spec.VPCID = DefaultVPCID(region)
	}
	if _, err := GetVPC(tx, region, spec.VPCID); err != nil {
		return nil, err
	}
	switch other, err := SecurityGroupNamed(tx, region, spec.VPCID, spec.Name); {
	case err == nil:
		return nil, fault.Exists(fault.Resource{Type: account.TypeSecurityGroup, ID: spec.Name},
			"%s already has a security group named %q, %s; choose another name", spec.VPCID, spec.Name, other.ID)
	case !fault.Is(err, fault.KindNotFound):
		return nil, err
	}
	group := &SecurityGroup{Record: account.NewRecord(region, ids.EC2("sg")), VPCID: spec.VPCID, Name: spec.Name, Description: spec.Description}
	group.Rules = []Rule{allOutbound(group.ID)}
	return group, putTagged(tx, securityGroups, group, spec.Tags)
}

// DeleteSecurityGroup deletes a group that no other group's rules name.
func DeleteSecurityGroup(tx *store.Tx, region, id string, refuseIfUsed UseCheck) error {
	group, err := GetSecurityGroup(tx, region, id)
	if err != nil {
		return err
	}
	if group.Name == defaultGroupName {
		return fault.Denied("%s is the default security group of %s, and goes only with that VPC", id, group.VPCID)
	}
	groups, err := ListSecurityGroups(tx, region)
	if err != nil {
		return err
	}
	for _, other := range groups {
		if other.ID != id && slices.ContainsFunc(other.Rules, func(r Rule) bool { return r.GroupID == id }) {
			return fault.Conflict(fault.Resource{Type: account.TypeSecurityGroup, ID: id}, "a rule of %s names %s; revoke that rule first", other.ID, id)
		}
	}
	if err := refuseIfUsed(tx, account.TypeSecurityGroup, region, id); err != nil {
		return err
	}
	return deleteGroup(tx, group)
}

func deleteGroup(tx *store.Tx, group *SecurityGroup) error {
	for _, rule := range group.Rules {
		if err := DropTags(tx, group.Region, rule.ID); err != nil {
			return err
		}
	}
	return deleteTagged(tx, securityGroups, group.Region, group.ID)
}

// CheckGroups refuses a list of security groups that is too long or names one that does not exist.
func CheckGroups(tx *store.Tx, region, field string, groupIDs []string, limit int) error {
	if len(groupIDs) > limit {
		return fault.Invalid(field, "has %d security groups; give at most %d", len(groupIDs), limit)
	}
	for _, id := range groupIDs {
		if _, err := GetSecurityGroup(tx, region, id); err != nil {
			return err
		}
	}
	return nil
}
