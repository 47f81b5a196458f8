package ec2_test

import (
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
)

func (f fixture) vpcWithSubnet(t *testing.T) (vpcID, subnetID *string) {
	t.Helper()
	vpcID = apitest.Call(f.CreateVpc(t.Context(), &sdk.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})).OK(t).Vpc.VpcId
	return vpcID, apitest.Call(f.CreateSubnet(t.Context(), &sdk.CreateSubnetInput{VpcId: vpcID, CidrBlock: new("10.0.0.0/24")})).OK(t).Subnet.SubnetId
}

func TestRouting(t *testing.T) {
	f, ctx := serve(t), t.Context()
	vpc, subnet := f.vpcWithSubnet(t)
	tablesWith := func(name, value string) []types.RouteTable {
		return apitest.Call(f.DescribeRouteTables(ctx, &sdk.DescribeRouteTablesInput{Filters: []types.Filter{{Name: &name, Values: []string{value}}}})).OK(t).RouteTables
	}
	main := tablesWith("vpc-id", *vpc)[0]
	apitest.Equal(t, "the main table", []any{*main.Associations[0].Main, *main.Routes[0].GatewayId}, []any{true, "local"})
	apitest.Equal(t, "tables with a way out", *tablesWith("route.gateway-id", "igw-*")[0].VpcId, ec2.DefaultVPCID(account.DefaultRegion))

	gateway := apitest.Call(f.CreateInternetGateway(ctx, nil)).OK(t).InternetGateway.InternetGatewayId
	attach := &sdk.AttachInternetGatewayInput{InternetGatewayId: gateway, VpcId: vpc}
	apitest.Call(f.AttachInternetGateway(ctx, attach)).OK(t)
	apitest.Call(f.AttachInternetGateway(ctx, attach)).Fails(t, "Resource.AlreadyAssociated", *vpc)

	create := &sdk.CreateRouteTableInput{VpcId: vpc, ClientToken: new("once")}
	table := apitest.Call(f.CreateRouteTable(ctx, create)).OK(t).RouteTable.RouteTableId
	apitest.Equal(t, "a repeat's table", apitest.Call(f.CreateRouteTable(ctx, create)).OK(t).RouteTable.RouteTableId, table)
	route := func(destination string, gateway *string) apitest.Outcome[*sdk.CreateRouteOutput] {
		return apitest.Call(f.CreateRoute(ctx, &sdk.CreateRouteInput{RouteTableId: table, DestinationCidrBlock: &destination, GatewayId: gateway}))
	}
	route("192.0.2.0/24", gateway).OK(t)
	route("192.0.2.7/24", gateway).Fails(t, "RouteAlreadyExists", "192.0.2.0/24")
	route("everywhere", gateway).Fails(t, "InvalidParameterValue", "everywhere")
	route("0.0.0.0/0", new("igw-1")).Fails(t, "InvalidInternetGatewayID.NotFound")
	route("0.0.0.0/0", nil).Fails(t, "InvalidParameterCombination", "GatewayId")
	apitest.Call(f.DeleteRoute(ctx, &sdk.DeleteRouteInput{RouteTableId: table, DestinationCidrBlock: new("10.0.0.0/16")})).Fails(t, "InvalidParameterValue", "local")

	first := apitest.Call(f.AssociateRouteTable(ctx, &sdk.AssociateRouteTableInput{RouteTableId: main.RouteTableId, SubnetId: subnet})).OK(t).AssociationId
	apitest.Call(f.AssociateRouteTable(ctx, &sdk.AssociateRouteTableInput{RouteTableId: table, SubnetId: subnet})).Fails(t, "Resource.AlreadyAssociated", *first)
	apitest.Call(f.ReplaceRouteTableAssociation(ctx, &sdk.ReplaceRouteTableAssociationInput{RouteTableId: table, AssociationId: first})).OK(t)
	apitest.Equal(t, "the subnet's table", tablesWith("association.subnet-id", *subnet)[0].RouteTableId, table)

	// Each deletion is refused, naming what is in its way, until that has gone.
	deleteTable, deleteVPC := &sdk.DeleteRouteTableInput{RouteTableId: table}, &sdk.DeleteVpcInput{VpcId: vpc}
	apitest.Call(f.DeleteRouteTable(ctx, deleteTable)).Fails(t, "DependencyViolation", *subnet)
	apitest.Call(f.DeleteSubnet(ctx, &sdk.DeleteSubnetInput{SubnetId: subnet})).OK(t)
	apitest.Call(f.DeleteVpc(ctx, deleteVPC)).Fails(t, "DependencyViolation", *gateway)
	apitest.Call(f.DeleteInternetGateway(ctx, &sdk.DeleteInternetGatewayInput{InternetGatewayId: gateway})).Fails(t, "DependencyViolation", *vpc)
	apitest.Call(f.DetachInternetGateway(ctx, &sdk.DetachInternetGatewayInput{InternetGatewayId: gateway, VpcId: vpc})).OK(t)
	apitest.Call(f.DeleteVpc(ctx, deleteVPC)).Fails(t, "DependencyViolation", *table)
	apitest.Call(f.DeleteRouteTable(ctx, deleteTable)).OK(t)
	apitest.Call(f.DeleteVpc(ctx, deleteVPC)).OK(t)
	apitest.Equal(t, "tables left", len(tablesWith("vpc-id", *vpc)), 0)
}

func TestNATGateways(t *testing.T) {
	f, ctx := serve(t), t.Context()
	_, subnet := f.vpcWithSubnet(t)
	address := apitest.Call(f.AllocateAddress(ctx, nil)).OK(t)
	apitest.Equal(t, "the next address", *apitest.Call(f.AllocateAddress(ctx, nil)).OK(t).PublicIp, "203.0.113.2")
	create := func(token string, allocation *string) apitest.Outcome[*sdk.CreateNatGatewayOutput] {
		return apitest.Call(f.CreateNatGateway(ctx, &sdk.CreateNatGatewayInput{SubnetId: subnet, AllocationId: allocation, ClientToken: &token}))
	}
	gateway := create("a", address.AllocationId).OK(t).NatGateway
	apitest.Equal(t, "its address", gateway.NatGatewayAddresses[0].PublicIp, address.PublicIp)
	apitest.Equal(t, "a repeat's gateway", create("a", address.AllocationId).OK(t).NatGateway, gateway)
	create("a", new("eipalloc-1")).Fails(t, "IdempotentParameterMismatch")
	create("b", address.AllocationId).Fails(t, "InvalidIPAddress.InUse", *gateway.NatGatewayId)
	create("b", nil).Fails(t, "InvalidParameterValue", "AllocationId")

	release := &sdk.ReleaseAddressInput{AllocationId: address.AllocationId}
	apitest.Call(f.ReleaseAddress(ctx, release)).Fails(t, "InvalidIPAddress.InUse")
	apitest.Call(f.DeleteSubnet(ctx, &sdk.DeleteSubnetInput{SubnetId: subnet})).Fails(t, "DependencyViolation", *gateway.NatGatewayId)
	apitest.Call(f.DeleteNatGateway(ctx, &sdk.DeleteNatGatewayInput{NatGatewayId: gateway.NatGatewayId})).OK(t)
	apitest.Call(f.ReleaseAddress(ctx, release)).OK(t)
	apitest.Call(f.ReleaseAddress(ctx, release)).Fails(t, "InvalidAllocationID.NotFound")
}

func TestNetworkAttributes(t *testing.T) {
	f, ctx := serve(t), t.Context()
	vpc, subnet := f.vpcWithSubnet(t)
	off := &types.AttributeBooleanValue{Value: new(false)}
	apitest.Call(f.ModifyVpcAttribute(ctx, &sdk.ModifyVpcAttributeInput{VpcId: vpc, EnableDnsSupport: off})).OK(t)
	apitest.Equal(t, "DNS support", apitest.Call(f.DescribeVpcAttribute(ctx, &sdk.DescribeVpcAttributeInput{VpcId: vpc, Attribute: "enableDnsSupport"})).OK(t).EnableDnsSupport, off)
	apitest.Call(f.ModifyVpcAttribute(ctx, &sdk.ModifyVpcAttributeInput{VpcId: vpc})).Fails(t, "MissingParameter")

	apitest.Call(f.ModifySubnetAttribute(ctx, &sdk.ModifySubnetAttributeInput{SubnetId: subnet, PrivateDnsHostnameTypeOnLaunch: "resource-name"})).OK(t)
	options := apitest.Call(f.DescribeSubnets(ctx, &sdk.DescribeSubnetsInput{SubnetIds: []string{*subnet}})).OK(t).Subnets[0].PrivateDnsNameOptionsOnLaunch
	apitest.Equal(t, "type of host name", options.HostnameType, "resource-name")
	apitest.Call(f.ModifySubnetAttribute(ctx, &sdk.ModifySubnetAttributeInput{SubnetId: subnet, EnableDns64: off})).Fails(t, "UnknownParameter", "EnableDns64")
}

func TestPlacementGroups(t *testing.T) {
	f, ctx := serve(t), t.Context()
	create := &sdk.CreatePlacementGroupInput{GroupName: new("tight"), Strategy: "cluster"}
	made := apitest.Call(f.CreatePlacementGroup(ctx, create)).OK(t).PlacementGroup
	apitest.Call(f.CreatePlacementGroup(ctx, create)).Fails(t, "InvalidPlacementGroup.Duplicate", "tight")
	apitest.Call(f.CreatePlacementGroup(ctx, &sdk.CreatePlacementGroupInput{GroupName: new("loose"), Strategy: "spread"})).OK(t)
	apitest.Call(f.CreatePlacementGroup(ctx, &sdk.CreatePlacementGroupInput{GroupName: new("x"), Strategy: "near", PartitionCount: new(int32(2))})).
		Fails(t, "InvalidParameterValue", "Strategy", "PartitionCount")

	byName := &sdk.DescribePlacementGroupsInput{GroupNames: []string{"tight"}}
	for _, in := range []*sdk.DescribePlacementGroupsInput{byName, {Filters: []types.Filter{{Name: new("strategy"), Values: []string{"cluster"}}}}} {
		apitest.Equal(t, "groups", apitest.Call(f.DescribePlacementGroups(ctx, in)).OK(t).PlacementGroups, []types.PlacementGroup{*made})
	}
	apitest.Call(f.DeletePlacementGroup(ctx, &sdk.DeletePlacementGroupInput{GroupName: made.GroupName})).OK(t)
	apitest.Call(f.DescribePlacementGroups(ctx, byName)).Fails(t, "InvalidPlacementGroup.Unknown", "tight")
}
