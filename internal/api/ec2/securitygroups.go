package ec2

import (
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// groupName is how requests and replies name a security group.
type groupName struct{ GroupID, GroupName string }

// group looks for a name in the default VPC, as EC2 does.
func (c *call) group(ref groupName) (*ec2.SecurityGroup, error) {
	if err := exactlyOne("GroupId", ref.GroupID, "GroupName", ref.GroupName); err != nil {
		return nil, err
	}
	if ref.GroupID != "" {
		return ec2.GetSecurityGroup(c.tx, c.region, ref.GroupID)
	}
	return c.groupNamed(ec2.DefaultVPCID(c.region), ref.GroupName)
}

func (c *call) groupNamed(vpcID, name string) (*ec2.SecurityGroup, error) {
	g, err := ec2.SecurityGroupNamed(c.tx, c.region, vpcID, name)
	return g, recode(err, fault.KindNotFound, groupNotFound)
}

type securityGroup struct {
	groupName
	GroupDescription, VPCID, OwnerID, SecurityGroupARN string
	IPPermissions, IPPermissionsEgress                 []permission
	Tags                                               []account.Tag `reply:"tagSet"`
}

func (c *call) toGroup(g *ec2.SecurityGroup) securityGroup {
	return securityGroup{
		groupName: groupName{g.ID, g.Name}, GroupDescription: g.Description, VPCID: g.VPCID, OwnerID: account.ID,
		SecurityGroupARN: c.arn(account.TypeSecurityGroup, g.ID), Tags: c.tags(g.ID),
		IPPermissions: ingress.permissions(g.Rules), IPPermissionsEgress: egress.permissions(g.Rules),
	}
}

func (g securityGroup) key() string { return g.GroupID }

func (g securityGroup) attributes() attributes {
	a := attributes{
		"group-id": {g.GroupID}, "group-name": {g.GroupName}, "description": {g.GroupDescription}, "vpc-id": {g.VPCID}, "owner-id": {g.OwnerID},
	}
	a.addPermissions("ip-permission.", g.IPPermissions)
	a.addPermissions("egress.ip-permission.", g.IPPermissionsEgress)
	return a.withTags(g.Tags)
}

type createdGroup struct {
	done
	GroupID, SecurityGroupARN string
	Tags                      []account.Tag `reply:"tagSet"`
}

func createSecurityGroup(c *call, in struct {
	tagging
	GroupName, GroupDescription string `query:",required"`
	VPCID                       string
}) (createdGroup, error) {
	tags, err := in.tagsFor(account.TypeSecurityGroup)
	if err != nil {
		return createdGroup{}, err
	}
	g, err := ec2.CreateSecurityGroup(c.tx, c.region, ec2.SecurityGroupSpec{
		VPCID: in.VPCID, Name: in.GroupName, Description: in.GroupDescription, Tags: tags,
	})
	if err != nil {
		return createdGroup{}, err
	}
	return createdGroup{done{true}, g.ID, c.arn(account.TypeSecurityGroup, g.ID), tags}, nil
}

type groupList struct {
	Groups    []securityGroup `reply:"securityGroupInfo"`
	NextToken string
}

func describeSecurityGroups(c *call, in struct {
	paging
	IDs   []string `query:"GroupId"`
	Names []string `query:"GroupName"`
}) (out groupList, err error) {
	for _, name := range in.Names {
		g, err := c.group(groupName{GroupName: name})
		if err != nil {
			return out, err
		}
		in.IDs = append(in.IDs, g.ID)
	}
	all, err := ec2.ListSecurityGroups(c.tx, c.region)
	if err != nil {
		return out, err
	}
	out.Groups, out.NextToken, err = describe(in.paging, query.List(all, c.toGroup), byID[securityGroup](c, account.TypeSecurityGroup, in.IDs))
	return out, err
}

type deletedGroup struct {
	done
	GroupID string
}

func deleteSecurityGroup(c *call, in struct {
	common
	groupName
}) (deletedGroup, error) {
	g, err := c.group(in.groupName)
	if err != nil {
		return deletedGroup{}, err
	}
	if err := ec2.DeleteSecurityGroup(c.tx, c.region, g.ID, filesystem.RefuseIfUsed); err != nil {
		return deletedGroup{}, recode(err, fault.KindDenied, "CannotDelete")
	}
	return deletedGroup{done{true}, g.ID}, c.checkUnused(g.ID)
}
