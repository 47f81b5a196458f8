package ec2

import (
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
)

type placementGroup struct {
	GroupID, GroupName, GroupARN, State, Strategy, SpreadLevel string
	PartitionCount                                             *int
	Tags                                                       []account.Tag `reply:"tagSet"`
}

func (c *call) toPlacementGroup(g *ec2.PlacementGroup) placementGroup {
	out := placementGroup{
		GroupID: g.ID, GroupName: g.Name, GroupARN: c.arn(account.TypePlacementGroup, g.Name), State: available,
		Strategy: g.Strategy, SpreadLevel: g.SpreadLevel, Tags: c.tags(g.ID),
	}
	if g.PartitionCount > 0 {
		out.PartitionCount = &g.PartitionCount
	}
	return out
}

func (g placementGroup) key() string { return g.GroupID }

func (g placementGroup) attributes() attributes {
	return attributes{
		"group-name": {g.GroupName}, "group-arn": {g.GroupARN}, "state": {g.State}, "strategy": {g.Strategy}, "spread-level": {g.SpreadLevel},
	}.withTags(g.Tags)
}

type placementGroupOutput struct{ PlacementGroup placementGroup }

func createPlacementGroup(c *call, in struct {
	tagging
	GroupName             string `query:",required"`
	Strategy, SpreadLevel string
	PartitionCount        int
}) (out placementGroupOutput, err error) {
	tags, err := in.tagsFor(account.TypePlacementGroup)
	if err != nil {
		return out, err
	}
	g, err := ec2.CreatePlacementGroup(c.tx, c.region, ec2.PlacementGroupSpec{
		Name: in.GroupName, Strategy: in.Strategy, SpreadLevel: in.SpreadLevel, PartitionCount: in.PartitionCount, Tags: tags,
	})
	if err != nil {
		return out, err
	}
	out.PlacementGroup = c.toPlacementGroup(g)
	out.PlacementGroup.Tags = tags
	return out, nil
}

type placementGroupList struct {
	Groups []placementGroup `reply:"placementGroupSet"`
}

func describePlacementGroups(c *call, in struct {
	filtering
	IDs   []string `query:"GroupId"`
	Names []string `query:"GroupName"`
}) (out placementGroupList, err error) {
	all, err := ec2.ListPlacementGroups(c.tx, c.region)
	if err != nil {
		return out, err
	}
	byName := byID[placementGroup](c, account.TypePlacementGroup, in.Names)
	byName.of = func(g placementGroup) string { return g.GroupName }
	out.Groups, _, err = describe(paging{filtering: in.filtering}, query.List(all, c.toPlacementGroup),
		byID[placementGroup](c, account.TypePlacementGroup, in.IDs), byName)
	return out, err
}

func deletePlacementGroup(c *call, in struct {
	common
	GroupName string `query:",required"`
}) (done, error) {
	return done{true}, ec2.DeletePlacementGroup(c.tx, c.region, in.GroupName)
}
