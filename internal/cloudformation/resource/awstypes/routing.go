package awstypes

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/store"
)

type internetGateway struct {
	ID   string `json:"InternetGatewayId"`
	Tags tags
}

func internetGatewayType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::EC2::InternetGateway", Description: "A record of a VPC's way out.", Identifier: []string{"InternetGatewayId"},
			Properties: schema.Properties{"InternetGatewayId": output(), "Tags": schema.TagList()},
		},
		Handler: resource.Stored[internetGateway]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *internetGateway) error {
				made, err := ec2.CreateInternetGateway(tx, call.Region, p.Tags)
				if err == nil {
					p.ID = made.ID
				}
				return err
			},
			OnUpdate: func(tx *store.Tx, call resource.Call, old, p *internetGateway) error {
				return retagEC2(tx, call.Region, p.ID, old.Tags, p.Tags)
			},
			OnRead: func(tx *store.Tx, region string, p *internetGateway) error {
				return errorOf(ec2.GetInternetGateway(tx, region, p.ID))
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *internetGateway) error {
				return ec2.DeleteInternetGateway(tx, call.Region, p.ID)
			},
		},
	}
}

type gatewayAttachment struct {
	AttachmentType string
	GatewayID      string `json:"InternetGatewayId"`
	VPCID          string `json:"VpcId"`
}

func gatewayAttachmentType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::EC2::VPCGatewayAttachment", Description: "A record of a gateway's place in a VPC.", Identifier: []string{"AttachmentType", "VpcId"},
			Properties: schema.Properties{
				"AttachmentType": output(), "VpcId": parent(), "InternetGatewayId": schema.String().Required(),
				"VpnGatewayId": schema.String().Refused("names a VPN gateway, and Muster has none; remove the attachment"),
			},
		},
		Handler: resource.Stored[gatewayAttachment]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *gatewayAttachment) error {
				p.AttachmentType = "IGW"
				return p.attach(tx, call.Region)
			},
			OnUpdate: func(tx *store.Tx, call resource.Call, old, p *gatewayAttachment) error {
				return cmp.Or(old.detach(tx, call.Region), p.attach(tx, call.Region))
			},
			OnRead: func(tx *store.Tx, region string, p *gatewayAttachment) error {
				gateway, err := ec2.GetInternetGateway(tx, region, p.GatewayID)
				if err == nil && gateway.VPCID != p.VPCID {
					return account.Missing(account.TypeGatewayAttachment, region, p.GatewayID)
				}
				return err
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *gatewayAttachment) error { return p.detach(tx, call.Region) },
		},
	}
}

// attach gives a VPC its gateway. When the attachment is replaced by one in
// another VPC, the old one is deleted only afterwards, so this fails, as it does on AWS.
func (p *gatewayAttachment) attach(tx *store.Tx, region string) error {
	return ec2.AttachInternetGateway(tx, region, p.GatewayID, p.VPCID)
}

func (p *gatewayAttachment) detach(tx *store.Tx, region string) error {
	return ec2.DetachInternetGateway(tx, region, p.GatewayID, p.VPCID)
}

type routeTable struct {
	ID    string `json:"RouteTableId"`
	VPCID string `json:"VpcId"`
	Tags  tags
}

func routeTableType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::EC2::RouteTable", Description: "A record of where a VPC's traffic would go.", Identifier: []string{"RouteTableId"},
			Properties: schema.Properties{"RouteTableId": output(), "VpcId": parent(), "Tags": schema.TagList()},
		},
		Handler: resource.Stored[routeTable]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *routeTable) error {
				made, err := ec2.CreateRouteTable(tx, call.Region, p.VPCID, p.Tags)
				if err == nil {
					p.ID = made.ID
				}
				return err
			},
			OnUpdate: func(tx *store.Tx, call resource.Call, old, p *routeTable) error {
				return retagEC2(tx, call.Region, p.ID, old.Tags, p.Tags)
			},
			OnRead: func(tx *store.Tx, region string, p *routeTable) error {
				return errorOf(ec2.GetRouteTable(tx, region, p.ID))
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *routeTable) error {
				return ec2.DeleteRouteTable(tx, call.Region, p.ID)
			},
		},
	}
}

var (
	routeDestinations = []string{"DestinationCidrBlock", "DestinationIpv6CidrBlock", "DestinationPrefixListId"}
	routeTargets      = []string{
		"GatewayId", "NatGatewayId", "CarrierGatewayId", "CoreNetworkArn", "EgressOnlyInternetGatewayId", "InstanceId",
		"LocalGatewayId", "NetworkInterfaceId", "TransitGatewayId", "VpcEndpointId", "VpcPeeringConnectionId",
	}
)

// route is a map because all its properties are strings, and most are only other names for its target.
type route map[string]string

func routeType() resource.Type {
	properties := schema.Properties{"RouteTableId": parent(), "CidrBlock": output()}
	for _, name := range routeDestinations {
		properties[name] = fixed()
	}
	for _, name := range routeTargets {
		properties[name] = schema.String()
	}
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::EC2::Route", Description: "A record of one entry of a route table.", Identifier: []string{"RouteTableId", "CidrBlock"},
			Properties: properties,
			Rules: func(route map[string]any) []schema.Problem {
				return append(exactlyOne(nil, route, routeDestinations...), exactlyOne(nil, route, routeTargets...)...)
			},
		},
		Handler: resource.Stored[route]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *route) error {
				return p.put(tx, call.Region, ec2.CreateRoute)
			},
			OnUpdate: func(tx *store.Tx, call resource.Call, _, p *route) error {
				return p.put(tx, call.Region, ec2.ReplaceRoute)
			},
			OnRead: func(tx *store.Tx, region string, p *route) error {
				table, err := ec2.GetRouteTable(tx, region, p.table())
				if err == nil && !slices.ContainsFunc(table.Routes, func(r ec2.Route) bool { return r.Destination == p.destination() }) {
					return account.Missing(account.TypeRoute, region, p.destination())
				}
				return err
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *route) error {
				return ec2.DeleteRoute(tx, call.Region, p.table(), p.destination())
			},
		},
	}
}

func (r route) table() string       { return r["RouteTableId"] }
func (r route) destination() string { return r["CidrBlock"] }

func (r route) put(tx *store.Tx, region string, put func(tx *store.Tx, region, tableID string, route ec2.Route) error) error {
	destination := r.oneOf(routeDestinations)
	if block, err := netip.ParsePrefix(destination); err == nil {
		destination = block.Masked().String()
	}
	r["CidrBlock"] = destination
	return put(tx, region, r.table(), ec2.Route{Destination: destination, Target: r.oneOf(routeTargets)})
}

func (r route) oneOf(names []string) (value string) {
	for _, name := range names {
		value += r[name]
	}
	return value
}

type routeTableAssociation struct {
	ID       string `json:"Id"`
	TableID  string `json:"RouteTableId"`
	SubnetID string `json:"SubnetId"`
}

func routeTableAssociationType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::EC2::SubnetRouteTableAssociation", Description: "A record of a subnet's route table.", Identifier: []string{"Id"},
			// The table changes in place, because a subnet cannot have the new association beside the old one.
			Properties: schema.Properties{"Id": output(), "SubnetId": parent(), "RouteTableId": schema.String().Required()},
		},
		Handler: resource.Stored[routeTableAssociation]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *routeTableAssociation) (err error) {
				p.ID, err = ec2.AssociateRouteTable(tx, call.Region, p.TableID, p.SubnetID)
				return err
			},
			OnUpdate: func(tx *store.Tx, call resource.Call, _, p *routeTableAssociation) error {
				return ec2.MoveRouteTableAssociation(tx, call.Region, p.ID, p.TableID)
			},
			OnRead: func(tx *store.Tx, region string, p *routeTableAssociation) error {
				_, _, err := ec2.GetRouteTableAssociation(tx, region, p.ID)
				return err
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *routeTableAssociation) error {
				return ec2.DisassociateRouteTable(tx, call.Region, p.ID)
			},
		},
	}
}
