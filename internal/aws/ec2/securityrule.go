package ec2

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Rule is one permission of a security group.
type Rule struct {
	ID string `json:"id"`
	Traffic
	Description string `json:"description,omitempty"`
}

// Traffic is what a rule allows, and is unique in its group.
type Traffic struct {
	Egress bool `json:"egress,omitempty"`
	// Protocol is tcp, udp, icmp, icmpv6, another's number, or AllProtocols.
	Protocol string `json:"protocol"`
	// A port that is not given is NoPort.
	FromPort int `json:"fromPort"`
	ToPort   int `json:"toPort"`
	// One of these four is the other end.
	CIDRv4       string `json:"cidrV4,omitempty"`
	CIDRv6       string `json:"cidrV6,omitempty"`
	GroupID      string `json:"groupId,omitempty"`
	PrefixListID string `json:"prefixListId,omitempty"`
}

// EC2's words for "any".
const (
	AllProtocols = "-1"
	NoPort       = -1
)

// AuthorizeRules adds rules to a group, each with the given tags, and returns them with their ids.
func AuthorizeRules(tx *store.Tx, region, groupID string, rules []Rule, tags []account.Tag) ([]Rule, error) {
	group, err := GetSecurityGroup(tx, region, groupID)
	if err != nil {
		return nil, err
	}
	before := len(group.Rules)
	if before+len(rules) > maxGroupRules {
		return nil, fault.Quota(fault.Resource{Type: account.TypeSecurityGroupRule}, "a security group can have %d rules; use a second group", maxGroupRules)
	}
	for _, rule := range rules {
		rule.ID = ids.EC2("sgr")
		if err := group.admit(tx, &rule); err != nil {
			return nil, err
		}
		if err := tagNew(tx, account.TypeSecurityGroupRule, region, rule.ID, tags); err != nil {
			return nil, err
		}
		group.Rules = append(group.Rules, rule)
	}
	return group.Rules[before:], securityGroups.Put(tx, group)
}

// admit normalises a new or changed rule, and checks it against the group's others.
func (g *SecurityGroup) admit(tx *store.Tx, rule *Rule) error {
	if err := rule.normalise(); err != nil {
		return err
	}
	if rule.Description != "" && !account.Printable(rule.Description, maxGroupText) {
		return fault.Invalid("Description", "must be at most %d ASCII characters", maxGroupText)
	}
	if rule.GroupID != "" {
		if _, err := GetSecurityGroup(tx, g.Region, rule.GroupID); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(g.Rules, func(r Rule) bool { return r.Traffic == rule.Traffic && r.ID != rule.ID }) {
		return fault.Exists(fault.Resource{Type: account.TypeSecurityGroupRule}, "the rule for %s already exists in %s", rule.Traffic, g.ID)
	}
	return nil
}

// position finds a rule by its direction and id, or else by its traffic.
func (g *SecurityGroup) position(rule Rule) (int, error) {
	label := rule.ID
	matches := func(r Rule) bool { return r.ID == rule.ID && r.Egress == rule.Egress }
	if rule.ID == "" {
		if err := rule.normalise(); err != nil {
			return 0, err
		}
		label = "for " + rule.String()
		matches = func(r Rule) bool { return r.Traffic == rule.Traffic }
	}
	if i := slices.IndexFunc(g.Rules, matches); i >= 0 {
		return i, nil
	}
	return 0, fault.NotFound(fault.Resource{Type: account.TypeSecurityGroupRule, ID: rule.ID}, "%s has no rule %.200s", g.ID, label)
}

// ModifyRule replaces the rule that has the same direction and id or, given no id, the same traffic.
func ModifyRule(tx *store.Tx, region, groupID string, rule Rule) error {
	group, err := GetSecurityGroup(tx, region, groupID)
	if err != nil {
		return err
	}
	i, err := group.position(rule)
	if err != nil {
		return err
	}
	rule.ID = group.Rules[i].ID
	if err := group.admit(tx, &rule); err != nil {
		return err
	}
	group.Rules[i] = rule
	return securityGroups.Put(tx, group)
}

// RevokeRules removes rules, each given by its direction and id, or else by its traffic.
func RevokeRules(tx *store.Tx, region, groupID string, rules []Rule) error {
	group, err := GetSecurityGroup(tx, region, groupID)
	if err != nil {
		return err
	}
	for _, rule := range rules {
		i, err := group.position(rule)
		if err != nil {
			return err
		}
		if err := DropTags(tx, region, group.Rules[i].ID); err != nil {
			return err
		}
		group.Rules = slices.Delete(group.Rules, i, i+1)
	}
	return securityGroups.Put(tx, group)
}

func checkRuleExists(tx *store.Tx, region, id string) error {
	groups, err := ListSecurityGroups(tx, region)
	if err != nil {
		return err
	}
	for _, g := range groups {
		if slices.ContainsFunc(g.Rules, func(r Rule) bool { return r.ID == id }) {
			return nil
		}
	}
	return account.Missing(account.TypeSecurityGroupRule, region, id)
}

func (t Traffic) String() string {
	direction := "from"
	if t.Egress {
		direction = "to"
	}
	return fmt.Sprintf("protocol %s, ports %d to %d, %s %s", t.Protocol, t.FromPort, t.ToPort, direction, t.CIDRv4+t.CIDRv6+t.GroupID+t.PrefixListID)
}

// normalise checks t and gives it the one spelling by which it is compared.
func (t *Traffic) normalise() error {
	var bad fault.List
	t.Protocol = strings.ToLower(t.Protocol)
	if name, ok := map[string]string{"all": AllProtocols, "1": "icmp", "6": "tcp", "17": "udp", "58": "icmpv6"}[t.Protocol]; ok {
		t.Protocol = name
	}
	switch t.Protocol {
	case "tcp", "udp":
		if t.FromPort < 0 || t.FromPort > t.ToPort || t.ToPort > 65535 {
			bad.Add("FromPort", "%s needs FromPort and ToPort, in order and within 0 to 65535", t.Protocol)
		}
	case "icmp", "icmpv6":
		if min(t.FromPort, t.ToPort) < NoPort || max(t.FromPort, t.ToPort) > 255 {
			bad.Add("FromPort", "ICMP's type (FromPort) and code (ToPort) must be within -1 to 255")
		}
	default:
		if n, err := strconv.Atoi(t.Protocol); err != nil || n < -1 || n > 255 {
			bad.Add("IpProtocol", "%q must be tcp, udp, icmp, icmpv6, a protocol's number, or -1 for all", t.Protocol)
		}
		t.FromPort, t.ToPort = NoPort, NoPort // as on AWS, other protocols allow every port
	}
	canonical := func(field, cidr string, v4 bool, example string) string {
		block, err := netip.ParsePrefix(cidr)
		if err != nil || block.Addr().Is4() != v4 {
			bad.Add(field, "%q must be a range such as %s", cidr, example)
		}
		return block.Masked().String()
	}
	switch {
	case t.CIDRv4 != "":
		t.CIDRv4 = canonical("CidrIp", t.CIDRv4, true, "10.0.0.0/16")
	case t.CIDRv6 != "":
		t.CIDRv6 = canonical("CidrIpv6", t.CIDRv6, false, "::/0")
	case t.GroupID == "" && !strings.HasPrefix(t.PrefixListID, "pl-"):
		bad.Add("IpPermissions", "a rule needs an address range, a security group or a prefix list (pl-…)")
	}
	return bad.Err()
}
