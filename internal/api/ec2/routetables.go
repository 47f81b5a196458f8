package ec2

import (
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
)

// destination is the ways to say what a route matches. One is set.
type destination struct{ DestinationCIDRBlock, DestinationIPv6CIDRBlock, DestinationPrefixListID string }

func toDestination(stored string) destination {
	switch {
	case strings.HasPrefix(stored, "pl-"):
		return destination{DestinationPrefixListID: stored}
	case strings.Contains(stored, ":"):
		return destination{DestinationIPv6CIDRBlock: stored}
	}
	return destination{DestinationCIDRBlock: stored}
}

func (d destination) stored() (string, error) {
	return theOne("DestinationCidrBlock, DestinationIpv6CidrBlock and DestinationPrefixListId",
		d.DestinationCIDRBlock, d.DestinationIPv6CIDRBlock, d.DestinationPrefixListID)
}

// target is the ways to say where a route leads. One is set.
type target struct {
	GatewayID, NatGatewayID, TransitGatewayID, VPCPeeringConnectionID, EgressOnlyInternetGatewayID, NetworkInterfaceID string
}

func toTarget(id string) target {
	switch prefix, _, _ := strings.Cut(id, "-"); prefix {
	case "nat":
		return target{NatGatewayID: id}
	case "tgw":
		return target{TransitGatewayID: id}
	case "pcx":
		return target{VPCPeeringConnectionID: id}
	case "eigw":
		return target{EgressOnlyInternetGatewayID: id}
	case "eni":
		return target{NetworkInterfaceID: id}
	}
	return target{GatewayID: id}
}

func (t target) stored() (string, error) {
	return theOne("GatewayId, NatGatewayId and the other targets",
		t.GatewayID, t.NatGatewayID, t.TransitGatewayID, t.VPCPeeringConnectionID, t.EgressOnlyInternetGatewayID, t.NetworkInterfaceID)
}

type route struct {
	destination
	target
	State, Origin string
}

func toRoute(r ec2.Route) route {
	out := route{toDestination(r.Destination), toTarget(r.Target), "active", "CreateRoute"}
	if r.Target == ec2.LocalTarget {
		out.Origin = "CreateRouteTable"
	}
	return out
}

type tableAssociation struct {
	RouteTableAssociationID, RouteTableID, SubnetID string
	Main                                            bool
	AssociationState                                associationState
}

type associationState struct{ State string }

var associated = associationState{"associated"}

type routeTable struct {
	RouteTableID, VPCID, OwnerID string
	Routes                       []route            `reply:"routeSet"`
	Associations                 []tableAssociation `reply:"associationSet"`
	Tags                         []account.Tag      `reply:"tagSet"`
}

func (c *call) toRouteTable(t *ec2.RouteTable) routeTable {
	associations := query.List(t.Associations, func(a ec2.RouteTableAssociation) tableAssociation {
		return tableAssociation{a.ID, t.ID, a.SubnetID, false, associated}
	})
	if t.Main {
		associations = append(associations, tableAssociation{"rtbassoc-" + strings.TrimPrefix(t.ID, "rtb-"), t.ID, "", true, associated})
	}
	return routeTable{t.ID, t.VPCID, account.ID, query.List(t.Routes, toRoute), associations, c.tags(t.ID)}
}

func (t routeTable) key() string { return t.RouteTableID }

func (t routeTable) attributes() attributes {
	return attributes{
		"route-table-id": {t.RouteTableID}, "vpc-id": {t.VPCID}, "owner-id": {t.OwnerID},
		"association.route-table-association-id": query.List(t.Associations, func(a tableAssociation) string { return a.RouteTableAssociationID }),
		"association.subnet-id":                  query.List(t.Associations, func(a tableAssociation) string { return a.SubnetID }),
		"association.main":                       query.List(t.Associations, func(a tableAssociation) string { return strconv.FormatBool(a.Main) }),
		"route.destination-cidr-block":           query.List(t.Routes, func(r route) string { return r.DestinationCIDRBlock }),
		"route.gateway-id":                       query.List(t.Routes, func(r route) string { return r.GatewayID }),
		"route.nat-gateway-id":                   query.List(t.Routes, func(r route) string { return r.NatGatewayID }),
	}.withTags(t.Tags)
}

type routeTableOutput struct {
	RouteTable  routeTable
	ClientToken string
}

func createRouteTable(c *call, in struct {
	tagging
	VPCID       string `query:",required"`
	ClientToken string
}) (out routeTableOutput, err error) {
	tags, err := in.tagsFor(account.TypeRouteTable)
	if err != nil {
		return out, err
	}
	t, err := ec2.CreateRouteTableOnce(c.tx, c.region, in.VPCID, in.ClientToken, tags)
	if err != nil {
		return out, err
	}
	out = routeTableOutput{c.toRouteTable(t), in.ClientToken}
	out.RouteTable.Tags = tags
	return out, nil
}

type routeTableList struct {
	Tables    []routeTable `reply:"routeTableSet"`
	NextToken string
}

func describeRouteTables(c *call, in struct {
	paging
	IDs []string `query:"RouteTableId"`
}) (out routeTableList, err error) {
	all, err := ec2.ListRouteTables(c.tx, c.region)
	if err != nil {
		return out, err
	}
	out.Tables, out.NextToken, err = describe(in.paging, query.List(all, c.toRouteTable), byID[routeTable](c, account.TypeRouteTable, in.IDs))
	return out, err
}

type tableRef struct {
	common
	RouteTableID string `query:",required"`
}

func deleteRouteTable(c *call, in tableRef) (done, error) {
	return done{true}, ec2.DeleteRouteTable(c.tx, c.region, in.RouteTableID)
}

type routeInput struct {
	tableRef
	destination
	target
}

func (in routeInput) route() (r ec2.Route, err error) {
	if r.Destination, err = in.destination.stored(); err == nil {
		r.Target, err = in.target.stored()
	}
	return r, err
}

func createRoute(c *call, in routeInput) (done, error) {
	r, err := in.route()
	if err != nil {
		return done{}, err
	}
	return done{true}, ec2.CreateRoute(c.tx, c.region, in.RouteTableID, r)
}

func replaceRoute(c *call, in routeInput) (done, error) {
	r, err := in.route()
	if err != nil {
		return done{}, err
	}
	return done{true}, ec2.ReplaceRoute(c.tx, c.region, in.RouteTableID, r)
}

func deleteRoute(c *call, in struct {
	tableRef
	destination
}) (done, error) {
	stored, err := in.stored()
	if err != nil {
		return done{}, err
	}
	return done{true}, ec2.DeleteRoute(c.tx, c.region, in.RouteTableID, stored)
}

type associationOutput struct {
	AssociationID, NewAssociationID string
	AssociationState                associationState
}

func associateRouteTable(c *call, in struct {
	tableRef
	SubnetID string `query:",required"`
}) (associationOutput, error) {
	id, err := ec2.AssociateRouteTable(c.tx, c.region, in.RouteTableID, in.SubnetID)
	return associationOutput{AssociationID: id, AssociationState: associated}, err
}

func replaceRouteTableAssociation(c *call, in struct {
	tableRef
	AssociationID string `query:",required"`
}) (out associationOutput, err error) {
	_, old, err := ec2.GetRouteTableAssociation(c.tx, c.region, in.AssociationID)
	if err != nil {
		return out, err
	}
	if err := ec2.DisassociateRouteTable(c.tx, c.region, old.ID); err != nil {
		return out, err
	}
	id, err := ec2.AssociateRouteTable(c.tx, c.region, in.RouteTableID, old.SubnetID)
	return associationOutput{NewAssociationID: id, AssociationState: associated}, err
}

func disassociateRouteTable(c *call, in struct {
	common
	AssociationID string `query:",required"`
}) (done, error) {
	return done{true}, ec2.DisassociateRouteTable(c.tx, c.region, in.AssociationID)
}
