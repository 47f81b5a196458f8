package awstypes

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// rule is a permission in either direction, in a group's own lists or as a resource.
type rule struct {
	Protocol         string `json:"IpProtocol"`
	FromPort, ToPort *int
	Description      string
	CIDRv4           string `json:"CidrIp"`
	CIDRv6           string `json:"CidrIpv6"`
	SourceGroup      string `json:"SourceSecurityGroupId"`
	SourceGroupName  string `json:"SourceSecurityGroupName"`
	SourceList       string `json:"SourcePrefixListId"`
	DestinationGroup string `json:"DestinationSecurityGroupId"`
	DestinationList  string `json:"DestinationPrefixListId"`
}

const (
	inbound  = false
	outbound = true
)

// otherEnds returns the properties of which a rule has exactly one.
func otherEnds(egress bool) []string {
	if egress {
		return []string{"CidrIp", "CidrIpv6", "DestinationSecurityGroupId", "DestinationPrefixListId"}
	}
	return []string{"CidrIp", "CidrIpv6", "SourceSecurityGroupId", "SourceSecurityGroupName", "SourcePrefixListId"}
}

// trafficProperties returns those of a rule that say what it allows.
func trafficProperties(egress bool) schema.Properties {
	properties := schema.Properties{"IpProtocol": schema.String().Required(), "FromPort": schema.Integer(), "ToPort": schema.Integer()}
	for _, name := range otherEnds(egress) {
		properties[name] = schema.String()
	}
	if !egress {
		properties["SourceSecurityGroupOwnerId"] = schema.String()
	}
	return properties
}

func ruleList(egress bool) schema.Shape {
	properties := trafficProperties(egress)
	properties["Description"] = schema.String()
	return schema.List(schema.Object(properties))
}

// checkRuleList holds each rule of one of a group's lists to one other end.
func checkRuleList(group map[string]any, name string, egress bool) (problems []schema.Problem) {
	list, _ := group[name].([]any)
	for i, item := range list {
		if listed, known := item.(map[string]any); known {
			problems = append(problems, exactlyOne(schema.Path{name, strconv.Itoa(i)}, listed, otherEnds(egress)...)...)
		}
	}
	return problems
}

// domain returns the rule as it would be in a group.
func (r rule) domain(tx *store.Tx, group *ec2.SecurityGroup, egress bool) (ec2.Rule, error) {
	var err error
	if r.SourceGroupName != "" {
		r.SourceGroup, err = groupID(tx, group.Region, group.VPCID, r.SourceGroupName)
	}
	return ec2.Rule{Description: r.Description, Traffic: ec2.Traffic{
		Egress: egress, Protocol: r.Protocol, FromPort: *cmp.Or(r.FromPort, new(ec2.NoPort)), ToPort: *cmp.Or(r.ToPort, new(ec2.NoPort)),
		CIDRv4: r.CIDRv4, CIDRv6: r.CIDRv6, GroupID: r.SourceGroup + r.DestinationGroup, PrefixListID: r.SourceList + r.DestinationList,
	}}, err
}

// groupID takes an id for a name too: on AWS, the Ref of a group with no VpcId
// is its name, and here it is always its id.
func groupID(tx *store.Tx, region, vpcID, name string) (string, error) {
	if strings.HasPrefix(name, "sg-") {
		return name, nil
	}
	group, err := ec2.SecurityGroupNamed(tx, region, vpcID, name)
	if err != nil {
		return "", err
	}
	return group.ID, nil
}

type securityGroup struct {
	ID          string `json:"Id"`
	GroupID     string `json:"GroupId"`
	VPCID       string `json:"VpcId"`
	Name        string `json:"GroupName"`
	Description string `json:"GroupDescription"`
	Ingress     []rule `json:"SecurityGroupIngress"`
	Egress      []rule `json:"SecurityGroupEgress"`
	Tags        tags
}

const (
	securityGroupTypeName = "AWS::EC2::SecurityGroup"
	longestGroupName      = 250 // leaves room for a prefix
)

func securityGroupType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: securityGroupTypeName, Description: "A record of a firewall.", Identifier: []string{"Id"},
			Properties: schema.Properties{
				"Id": output(), "GroupId": output(), "VpcId": fixed().Attribute(),
				"GroupName": generatedName(longestGroupName).Length(1, 255).Attribute(), "GroupDescription": parent(),
				"SecurityGroupIngress": ruleList(inbound), "SecurityGroupEgress": ruleList(outbound), "Tags": schema.TagList(),
			},
			Rules: func(group map[string]any) []schema.Problem {
				return append(checkRuleList(group, "SecurityGroupIngress", inbound), checkRuleList(group, "SecurityGroupEgress", outbound)...)
			},
		},
		Handler: resource.Stored[securityGroup]{
			OnCreate: createSecurityGroup,
			OnUpdate: func(tx *store.Tx, call resource.Call, old, p *securityGroup) error {
				return cmp.Or(p.setRules(tx, call.Region, old), retagEC2(tx, call.Region, p.ID, old.Tags, p.Tags))
			},
			OnRead: func(tx *store.Tx, region string, p *securityGroup) error {
				return errorOf(ec2.GetSecurityGroup(tx, region, p.ID))
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *securityGroup) error {
				return ec2.DeleteSecurityGroup(tx, call.Region, p.ID, filesystem.RefuseIfUsed)
			},
		},
	}
}

func createSecurityGroup(tx *store.Tx, call resource.Call, p *securityGroup) error {
	if strings.HasPrefix(p.Name, "sg-") && wasGenerated(p.Name, longestGroupName, call, securityGroupTypeName) {
		p.Name = "CFN-" + p.Name // the stack's name made it look like an id
	}
	made, err := ec2.CreateSecurityGroup(tx, call.Region, ec2.SecurityGroupSpec{VPCID: p.VPCID, Name: p.Name, Description: p.Description, Tags: p.Tags})
	if err != nil {
		return err
	}
	p.ID, p.GroupID, p.VPCID = made.ID, made.ID, made.VPCID
	return p.setRules(tx, call.Region, &securityGroup{})
}

// setRules takes the group from old's lists of rules to its own. Rules that were added in other ways stay.
func (p *securityGroup) setRules(tx *store.Tx, region string, old *securityGroup) error {
	group, err := ec2.GetSecurityGroup(tx, region, p.ID)
	if err != nil {
		return err
	}
	before, err := old.rules(tx, group)
	if err != nil {
		return err
	}
	after, err := p.rules(tx, group)
	if err != nil {
		return err
	}
	if len(p.Egress) > 0 {
		if err := ec2.RevokeDefaultEgress(tx, region, p.ID); err != nil {
			return err
		}
	}
	if err := each(without(before, after), func(r ec2.Rule) error {
		return unlessGone(ec2.RevokeRules(tx, region, p.ID, []ec2.Rule{r}))
	}); err != nil {
		return err
	}
	// A rule may be listed twice, as when two parameters have one value.
	if err := each(after, func(r ec2.Rule) error {
		if _, err := ec2.AuthorizeRules(tx, region, p.ID, []ec2.Rule{r}, nil); !fault.Is(err, fault.KindExists) {
			return err
		}
		return nil
	}); err != nil || len(old.Egress) == 0 {
		return err
	}
	return ec2.RestoreDefaultEgress(tx, region, p.ID)
}

func (p *securityGroup) rules(tx *store.Tx, group *ec2.SecurityGroup) ([]ec2.Rule, error) {
	var all []ec2.Rule
	for i, listed := range slices.Concat(p.Ingress, p.Egress) {
		r, err := listed.domain(tx, group, i >= len(p.Ingress))
		if err != nil {
			return nil, err
		}
		all = append(all, r)
	}
	return all, nil
}

// loneRule is a rule that is a resource of its own.
type loneRule struct {
	rule
	ID        string `json:"Id"`
	GroupID   string `json:"GroupId"`
	GroupName string
}

func ingressType() resource.Type {
	return ruleType("AWS::EC2::SecurityGroupIngress", "inbound", inbound, schema.Properties{"GroupId": fixed(), "GroupName": fixed()})
}

func egressType() resource.Type {
	return ruleType("AWS::EC2::SecurityGroupEgress", "outbound", outbound, schema.Properties{"GroupId": parent()})
}

func ruleType(name, direction string, egress bool, group schema.Properties) resource.Type {
	properties := schema.Properties{"Id": output(), "Description": schema.String()}
	maps.Copy(properties, group)
	for name, shape := range trafficProperties(egress) {
		properties[name] = shape.CreateOnly()
	}
	return resource.Type{
		Schema: schema.Schema{
			Name: name, Description: "A record of an " + direction + " rule of a security group.", Identifier: []string{"Id"}, Properties: properties,
			Rules: func(lone map[string]any) []schema.Problem { return exactlyOne(nil, lone, otherEnds(egress)...) },
		},
		Handler: resource.Stored[loneRule]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *loneRule) error { return p.create(tx, call.Region, egress) },
			OnUpdate: func(tx *store.Tx, call resource.Call, _, p *loneRule) error {
				r, err := p.find(tx, call.Region)
				if err != nil {
					return err
				}
				r.Description = p.Description
				return ec2.ModifyRule(tx, call.Region, p.GroupID, r)
			},
			OnRead: func(tx *store.Tx, region string, p *loneRule) error { return errorOf(p.find(tx, region)) },
			OnDelete: func(tx *store.Tx, call resource.Call, p *loneRule) error {
				if err := ec2.RevokeRules(tx, call.Region, p.GroupID, []ec2.Rule{{ID: p.ID, Traffic: ec2.Traffic{Egress: egress}}}); err != nil || !egress {
					return err
				}
				return ec2.RestoreDefaultEgress(tx, call.Region, p.GroupID)
			},
		},
	}
}

func (p *loneRule) create(tx *store.Tx, region string, egress bool) (err error) {
	if p.GroupID == "" {
		if p.GroupName == "" {
			return fault.Invalid("GroupId", "is required, or else GroupName")
		}
		if p.GroupID, err = groupID(tx, region, ec2.DefaultVPCID(region), p.GroupName); err != nil {
			return err
		}
	}
	group, err := ec2.GetSecurityGroup(tx, region, p.GroupID)
	if err != nil {
		return err
	}
	r, err := p.domain(tx, group, egress)
	if err == nil && egress { // as on AWS, a first outbound rule takes the place of the default one
		err = ec2.RevokeDefaultEgress(tx, region, p.GroupID)
	}
	if err != nil {
		return err
	}
	made, err := ec2.AuthorizeRules(tx, region, p.GroupID, []ec2.Rule{r}, nil)
	if err == nil {
		p.ID = made[0].ID
	}
	return err
}

func (p *loneRule) find(tx *store.Tx, region string) (ec2.Rule, error) {
	group, err := ec2.GetSecurityGroup(tx, region, p.GroupID)
	if err != nil {
		return ec2.Rule{}, err
	}
	if at := slices.IndexFunc(group.Rules, func(r ec2.Rule) bool { return r.ID == p.ID }); at >= 0 {
		return group.Rules[at], nil
	}
	return ec2.Rule{}, account.Missing(account.TypeSecurityGroupRule, region, p.ID)
}
