package account

import (
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// SecurityGroup is the record of a firewall. Its rules filter nothing.
type SecurityGroup struct {
	Record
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

var securityGroups = kind[SecurityGroup]{
	typ: TypeSecurityGroup,
	key: func(g *SecurityGroup) (string, string, string) { return g.Region, g.ID, "" },
	builtin: func(region string) []*SecurityGroup {
		return []*SecurityGroup{defaultGroup(region, DefaultVPCID(region))}
	},
}

func defaultGroup(region, vpcID string) *SecurityGroup {
	id := derivedID("sg", vpcID)
	fromItself := Rule{ID: derivedID("sgr", id+"/in"), Traffic: Traffic{Protocol: AllProtocols, FromPort: NoPort, ToPort: NoPort, GroupID: id}}
	return &SecurityGroup{
		Record: Record{ID: id, Region: region}, VPCID: vpcID,
		Name: defaultGroupName, Description: "default VPC security group",
		Rules: []Rule{fromItself, allOutbound(id)},
	}
}

func allOutbound(groupID string) Rule {
	return Rule{ID: derivedID("sgr", groupID+"/out"), Traffic: Traffic{Egress: true, Protocol: AllProtocols, FromPort: NoPort, ToPort: NoPort, CIDRv4: "0.0.0.0/0"}}
}

// DefaultSecurityGroupID returns the id of the default group of a region's default VPC.
func DefaultSecurityGroupID(region string) string { return derivedID("sg", DefaultVPCID(region)) }

// GetSecurityGroup returns the security group with an id.
func GetSecurityGroup(tx *store.Tx, region, id string) (*SecurityGroup, error) {
	return securityGroups.get(tx, region, id)
}

// ListSecurityGroups returns a region's security groups.
func ListSecurityGroups(tx *store.Tx, region string) ([]*SecurityGroup, error) {
	return securityGroups.list(tx, region)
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
	return nil, fault.NotFound(fault.Resource{Type: TypeSecurityGroup, ID: name}, "%s has no security group named %.255q", vpcID, name)
}

// SecurityGroupSpec asks for a security group. With no VPCID it is in the default VPC.
type SecurityGroupSpec struct {
	VPCID, Name, Description string
	Tags                     []Tag
}

// CreateSecurityGroup makes a group that, as on AWS, allows all outbound traffic.
func CreateSecurityGroup(tx *store.Tx, region string, spec SecurityGroupSpec) (*SecurityGroup, error) {
	var bad fault.List
	if !printable(spec.Name, maxGroupText) || strings.HasPrefix(spec.Name, "sg-") {
		bad.Add("GroupName", "%q must be 1 to %d ASCII characters and not start with sg-", spec.Name, maxGroupText)
	}
	if !printable(spec.Description, maxGroupText) {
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
		return nil, fault.Exists(fault.Resource{Type: TypeSecurityGroup, ID: spec.Name},
			"%s already has a security group named %q, %s; choose another name", spec.VPCID, spec.Name, other.ID)
	case !fault.Is(err, fault.KindNotFound):
		return nil, err
	}
	group := &SecurityGroup{Record: newRecord(region, ids.EC2("sg")), VPCID: spec.VPCID, Name: spec.Name, Description: spec.Description}
	group.Rules = []Rule{allOutbound(group.ID)}
	return group, securityGroups.putTagged(tx, group, spec.Tags)
}

// DeleteSecurityGroup deletes a group that no other group's rules name.
func DeleteSecurityGroup(tx *store.Tx, region, id string) error {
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
			return fault.Conflict(fault.Resource{Type: TypeSecurityGroup, ID: id}, "a rule of %s names %s; revoke that rule first", other.ID, id)
		}
	}
	if err := dependentFileSystem(tx, TypeSecurityGroup, region, id); err != nil {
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
	return securityGroups.delete(tx, group.Region, group.ID)
}

func checkGroups(tx *store.Tx, region, field string, groupIDs []string, limit int) error {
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
