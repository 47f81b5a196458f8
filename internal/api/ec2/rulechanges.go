package ec2

import (
	"slices"

	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

func (c *call) ruleOf(g *ec2.SecurityGroup, id string) (ec2.Rule, error) {
	if i := slices.IndexFunc(g.Rules, func(r ec2.Rule) bool { return r.ID == id }); i >= 0 {
		return g.Rules[i], nil
	}
	return ec2.Rule{}, account.Missing(account.TypeSecurityGroupRule, c.region, id)
}

type ruleUpdate struct {
	SecurityGroupRuleID string `query:",required"`
	SecurityGroupRule   struct {
		ports
		CIDRIPv4, CIDRIPv6, PrefixListID, ReferencedGroupID, Description string
	} `query:",required"`
}

func modifyRules(c *call, in struct {
	common
	GroupID string       `query:",required"`
	Updates []ruleUpdate `query:"SecurityGroupRule,required"`
}) (done, error) {
	g, err := ec2.GetSecurityGroup(c.tx, c.region, in.GroupID)
	if err != nil {
		return done{}, err
	}
	for _, update := range in.Updates {
		r, err := c.ruleOf(g, update.SecurityGroupRuleID)
		if err != nil {
			return done{}, err
		}
		to := update.SecurityGroupRule
		if _, err := theOne("CidrIpv4, CidrIpv6, PrefixListId and ReferencedGroupId", to.CIDRIPv4, to.CIDRIPv6, to.PrefixListID, to.ReferencedGroupID); err != nil {
			return done{}, err
		}
		r.Description, r.Traffic = to.Description, ec2.Traffic{
			Egress: r.Egress, Protocol: to.IPProtocol, FromPort: portOrNone(to.FromPort), ToPort: portOrNone(to.ToPort),
			CIDRv4: to.CIDRIPv4, CIDRv6: to.CIDRIPv6, PrefixListID: to.PrefixListID, GroupID: to.ReferencedGroupID,
		}
		if err := ec2.ModifyRule(c.tx, c.region, g.ID, r); err != nil {
			return done{}, err
		}
	}
	return done{true}, nil
}

type ruleDescription struct {
	SecurityGroupRuleID string `query:",required"`
	Description         string
}

func (d direction) updateDescriptions(c *call, in struct {
	common
	groupName
	IPPermissions []permission
	ByID          []ruleDescription `query:"SecurityGroupRuleDescription"`
}) (done, error) {
	g, err := c.group(in.groupName)
	if err != nil {
		return done{}, err
	}
	rules, err := d.rules(c, g, rulesInput{IPPermissions: in.IPPermissions})
	if err != nil {
		return done{}, err
	}
	for _, described := range in.ByID {
		r, err := c.ruleOf(g, described.SecurityGroupRuleID)
		if err != nil {
			return done{}, err
		}
		r.Egress, r.Description = bool(d), described.Description
		rules = append(rules, r)
	}
	if len(rules) == 0 {
		return done{}, query.Errorf(missingParameter, "IpPermissions or SecurityGroupRuleDescription is required")
	}
	for _, r := range rules {
		if err := ec2.ModifyRule(c.tx, c.region, g.ID, r); err != nil {
			return done{}, recode(err, fault.KindNotFound, "InvalidPermission.NotFound")
		}
	}
	return done{true}, nil
}
