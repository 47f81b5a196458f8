package ec2

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// direction is which way a security group's rule faces.
type direction bool

const (
	ingress direction = false
	egress  direction = true
)

// ports is the part that the rules of one permission share.
type ports struct {
	IPProtocol       string
	FromPort, ToPort *int
}

// permission is EC2's older form of rules: one range of ports, and a list of each kind of peer.
type permission struct {
	ports
	Groups        []groupPeer
	IPRanges      []v4Peer
	IPv6Ranges    []v6Peer
	PrefixListIDs []prefixListPeer
}

type (
	groupPeer struct {
		groupName
		UserID, Description string
	}
	v4Peer         struct{ CIDRIP, Description string }
	v6Peer         struct{ CIDRIPv6, Description string }
	prefixListPeer struct{ PrefixListID, Description string }
)

// permissions gathers the rules that face one way.
func (d direction) permissions(rules []ec2.Rule) []permission {
	list := []permission{}
	position := map[ec2.Traffic]int{}
	for _, r := range rules {
		if direction(r.Egress) != d {
			continue
		}
		shared := ec2.Traffic{Protocol: r.Protocol, FromPort: r.FromPort, ToPort: r.ToPort}
		if _, seen := position[shared]; !seen {
			position[shared] = len(list)
			p := permission{ports{IPProtocol: r.Protocol}, []groupPeer{}, []v4Peer{}, []v6Peer{}, []prefixListPeer{}}
			if r.Protocol != ec2.AllProtocols {
				p.FromPort, p.ToPort = &r.FromPort, &r.ToPort
			}
			list = append(list, p)
		}
		switch p := &list[position[shared]]; {
		case r.CIDRv4 != "":
			p.IPRanges = append(p.IPRanges, v4Peer{r.CIDRv4, r.Description})
		case r.CIDRv6 != "":
			p.IPv6Ranges = append(p.IPv6Ranges, v6Peer{r.CIDRv6, r.Description})
		case r.GroupID != "":
			p.Groups = append(p.Groups, groupPeer{groupName{GroupID: r.GroupID}, account.ID, r.Description})
		default:
			p.PrefixListIDs = append(p.PrefixListIDs, prefixListPeer{r.PrefixListID, r.Description})
		}
	}
	return list
}

func (a attributes) addPermissions(prefix string, permissions []permission) {
	for _, name := range []string{"protocol", "from-port", "to-port", "cidr", "group-id"} {
		a[prefix+name] = nil
	}
	for _, p := range permissions {
		a.add(prefix+"protocol", p.IPProtocol)
		if p.FromPort != nil {
			a.add(prefix+"from-port", strconv.Itoa(*p.FromPort))
			a.add(prefix+"to-port", strconv.Itoa(*p.ToPort))
		}
		for _, peer := range p.IPRanges {
			a.add(prefix+"cidr", peer.CIDRIP)
		}
		for _, peer := range p.Groups {
			a.add(prefix+"group-id", peer.GroupID)
		}
	}
}

// rulesInput gives rules as a list of permissions, or one rule in parameters of its own.
type rulesInput struct {
	groupName
	IPPermissions []permission
	ports
	CIDRIP string
}

// rules returns one rule for each peer of each permission.
func (d direction) rules(c *call, g *ec2.SecurityGroup, in rulesInput) ([]ec2.Rule, error) {
	if in.ports != (ports{}) || in.CIDRIP != "" {
		if in.IPPermissions != nil {
			return nil, query.Errorf(invalidCombination, "IpPermissions is given with IpProtocol, ports or CidrIp; put the whole rule in IpPermissions")
		}
		in.IPPermissions = []permission{{ports: in.ports, IPRanges: []v4Peer{{CIDRIP: in.CIDRIP}}}}
	}
	var rules []ec2.Rule
	for _, p := range in.IPPermissions {
		before := len(rules)
		add := func(peer ec2.Traffic, description string) {
			peer.Egress, peer.Protocol, peer.FromPort, peer.ToPort = bool(d), p.IPProtocol, portOrNone(p.FromPort), portOrNone(p.ToPort)
			rules = append(rules, ec2.Rule{Traffic: peer, Description: description})
		}
		for _, peer := range p.IPRanges {
			add(ec2.Traffic{CIDRv4: peer.CIDRIP}, peer.Description)
		}
		for _, peer := range p.IPv6Ranges {
			add(ec2.Traffic{CIDRv6: peer.CIDRIPv6}, peer.Description)
		}
		for _, peer := range p.PrefixListIDs {
			add(ec2.Traffic{PrefixListID: peer.PrefixListID}, peer.Description)
		}
		for _, peer := range p.Groups {
			id, err := c.peerGroupID(g.VPCID, peer)
			if err != nil {
				return nil, err
			}
			add(ec2.Traffic{GroupID: id}, peer.Description)
		}
		if len(rules) == before {
			add(ec2.Traffic{}, "") // to be refused for having no peer
		}
	}
	return rules, nil
}

func portOrNone(port *int) int {
	if port == nil {
		return ec2.NoPort
	}
	return *port
}

func (c *call) peerGroupID(vpcID string, peer groupPeer) (string, error) {
	if peer.UserID != "" && peer.UserID != account.ID {
		return "", fault.Invalid("UserId", "Muster has one account, %s, and not %q; remove it", account.ID, peer.UserID)
	}
	if err := exactlyOne("a peer's GroupId", peer.GroupID, "GroupName", peer.GroupName); err != nil || peer.GroupID != "" {
		return peer.GroupID, err
	}
	if strings.HasPrefix(peer.GroupName, "sg-") { // the AWS CLI's --source-group, after --group-name
		return peer.GroupName, nil
	}
	g, err := c.groupNamed(vpcID, peer.GroupName)
	if err != nil {
		return "", err
	}
	return g.ID, nil
}

type rule struct {
	SecurityGroupRuleID, SecurityGroupRuleARN, GroupID, GroupOwnerID string
	IsEgress                                                         bool
	IPProtocol                                                       string
	FromPort, ToPort                                                 int
	CIDRIPv4, CIDRIPv6, PrefixListID, Description                    string
	ReferencedGroupInfo                                              *groupPeer
	Tags                                                             []account.Tag `reply:"tagSet"`
}

func (c *call) toRule(groupID string, r ec2.Rule, tags []account.Tag) rule {
	out := rule{
		SecurityGroupRuleID: r.ID, SecurityGroupRuleARN: c.arn(account.TypeSecurityGroupRule, r.ID), GroupID: groupID, GroupOwnerID: account.ID,
		IsEgress: r.Egress, IPProtocol: r.Protocol, FromPort: r.FromPort, ToPort: r.ToPort,
		CIDRIPv4: r.CIDRv4, CIDRIPv6: r.CIDRv6, PrefixListID: r.PrefixListID, Description: r.Description, Tags: tags,
	}
	if r.GroupID != "" {
		out.ReferencedGroupInfo = &groupPeer{groupName: groupName{GroupID: r.GroupID}, UserID: account.ID}
	}
	return out
}

func (r rule) key() string { return r.SecurityGroupRuleID }

func (r rule) attributes() attributes {
	return attributes{"group-id": {r.GroupID}, "security-group-rule-id": {r.SecurityGroupRuleID}}.withTags(r.Tags)
}

type authorized struct {
	done
	Rules []rule `reply:"securityGroupRuleSet"`
}

func (d direction) authorize(c *call, in struct {
	tagging
	rulesInput
}) (out authorized, err error) {
	tags, err := in.tagsFor(account.TypeSecurityGroupRule)
	if err != nil {
		return out, err
	}
	g, err := c.group(in.groupName)
	if err != nil {
		return out, err
	}
	rules, err := d.rules(c, g, in.rulesInput)
	if err != nil {
		return out, err
	}
	if len(rules) == 0 {
		return out, query.Errorf(missingParameter, "IpPermissions is required")
	}
	rules, err = ec2.AuthorizeRules(c.tx, c.region, g.ID, rules, tags)
	return authorized{done{true}, query.List(rules, func(r ec2.Rule) rule { return c.toRule(g.ID, r, tags) })}, err
}

func (d direction) revoke(c *call, in struct {
	common
	rulesInput
	RuleIDs []string `query:"SecurityGroupRuleId"`
}) (done, error) {
	g, err := c.group(in.groupName)
	if err != nil {
		return done{}, err
	}
	rules, err := d.rules(c, g, in.rulesInput)
	if err != nil {
		return done{}, err
	}
	byID := query.List(in.RuleIDs, func(id string) ec2.Rule { return ec2.Rule{ID: id, Traffic: ec2.Traffic{Egress: bool(d)}} })
	if len(rules)+len(byID) == 0 {
		return done{}, query.Errorf(missingParameter, "IpPermissions or SecurityGroupRuleId is required")
	}
	err = ec2.RevokeRules(c.tx, c.region, g.ID, slices.Concat(rules, byID))
	if len(byID) == 0 {
		err = recode(err, fault.KindNotFound, "InvalidPermission.NotFound")
	}
	return done{true}, err
}

type ruleList struct {
	Rules     []rule `reply:"securityGroupRuleSet"`
	NextToken string
}

func describeRules(c *call, in struct {
	paging
	IDs []string `query:"SecurityGroupRuleId"`
}) (out ruleList, err error) {
	groups, err := ec2.ListSecurityGroups(c.tx, c.region)
	if err != nil {
		return out, err
	}
	for _, g := range groups {
		for _, r := range g.Rules {
			out.Rules = append(out.Rules, c.toRule(g.ID, r, c.tags(r.ID)))
		}
	}
	out.Rules, out.NextToken, err = describe(in.paging, out.Rules, byID[rule](c, account.TypeSecurityGroupRule, in.IDs))
	return out, err
}
