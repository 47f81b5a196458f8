package awstypes

import (
	"cmp"
	"crypto/sha256"
	"net/netip"

	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const noPools = "asks IPAM for a range, and Muster has no pools; give a CidrBlock"

type vpc struct {
	ID                    string `json:"VpcId"`
	CidrBlock             string
	InstanceTenancy       string
	DNSHostnames          bool  `json:"EnableDnsHostnames"`
	DNSSupport            *bool `json:"EnableDnsSupport"`
	Tags                  tags
	CidrBlockAssociations []string
	DefaultNetworkACL     string `json:"DefaultNetworkAcl"`
	DefaultSecurityGroup  string
	Ipv6CidrBlocks        []string
}

func vpcType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::EC2::VPC", Description: "A record of a network.", Identifier: []string{"VpcId"},
			Properties: schema.Properties{
				"VpcId": output(), "DefaultNetworkAcl": output(), "DefaultSecurityGroup": output(),
				"CidrBlockAssociations": schema.Strings().ReadOnly(), "Ipv6CidrBlocks": schema.Strings().ReadOnly(),
				"CidrBlock":      parent().Attribute(),
				"Ipv4IpamPoolId": fixed().Refused(noPools), "Ipv4NetmaskLength": schema.Integer().CreateOnly().Refused(noPools),
				"EnableDnsHostnames": schema.Boolean(), "EnableDnsSupport": schema.Boolean(),
				"InstanceTenancy": schema.Enum("default", "dedicated"), "Tags": schema.TagList(),
			},
		},
		Handler: resource.Stored[vpc]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *vpc) error {
				made, err := ec2.CreateVPC(tx, call.Region, p.CidrBlock, p.InstanceTenancy, p.Tags)
				if err != nil {
					return err
				}
				p.ID, p.DefaultSecurityGroup, p.DefaultNetworkACL = made.ID, ec2.DefaultGroupOf(made.Region, made.ID), ids.EC2("acl")
				p.CidrBlockAssociations, p.Ipv6CidrBlocks = []string{ec2.RangeAssociationID(made.ID, made.CIDR)}, []string{ipv6BlockOf(made.ID)}
				return ec2.ChangeVPC(tx, call.Region, p.ID, p.configure)
			},
			OnUpdate: func(tx *store.Tx, call resource.Call, old, p *vpc) error {
				return cmp.Or(ec2.ChangeVPC(tx, call.Region, p.ID, p.configure), retagEC2(tx, call.Region, p.ID, old.Tags, p.Tags))
			},
			OnRead:   func(tx *store.Tx, region string, p *vpc) error { return errorOf(ec2.GetVPC(tx, region, p.ID)) },
			OnDelete: func(tx *store.Tx, call resource.Call, p *vpc) error { return ec2.DeleteVPC(tx, call.Region, p.ID) },
		},
	}
}

func (p *vpc) configure(v *ec2.VPC) {
	v.Tenancy, v.DNSHostnames, v.NoDNSSupport = cmp.Or(p.InstanceTenancy, "default"), p.DNSHostnames, p.DNSSupport != nil && !*p.DNSSupport
}

// ipv6BlockOf returns a /56 in the range that is kept for documentation. A VPC
// has it from the start, because templates read it from the VPC, whose
// attributes are settled before a VPCCidrBlock asks for one.
func ipv6BlockOf(vpcID string) string {
	sum := sha256.Sum256([]byte(vpcID))
	return netip.PrefixFrom(netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, sum[0], sum[1], sum[2]}), 56).String()
}

type vpcCIDRBlock struct {
	ID                          string `json:"Id"`
	VPCID                       string `json:"VpcId"`
	CidrBlock, Ipv6CidrBlock    string
	AmazonProvidedIpv6CidrBlock bool
	Ipv6Pool                    string
	Ipv6IpamPool                string `json:"Ipv6IpamPoolId"`
	Source                      string `json:"IpSource"`
	Ipv6AddressAttribute        string
}

func vpcCIDRBlockType() resource.Type {
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::EC2::VPCCidrBlock", Description: "A record of a further range of a VPC.", Identifier: []string{"Id", "VpcId"}, Ref: "Id",
			Properties: schema.Properties{
				"Id": output(), "IpSource": output(), "Ipv6AddressAttribute": output(),
				"VpcId": parent(), "CidrBlock": fixed(), "Ipv6CidrBlock": fixed().Attribute(), "Ipv6Pool": fixed(),
				"AmazonProvidedIpv6CidrBlock": schema.Boolean().CreateOnly(), "Ipv6CidrBlockNetworkBorderGroup": fixed(),
				"Ipv4IpamPoolId": fixed().Refused(noPools), "Ipv4NetmaskLength": schema.Integer().CreateOnly().Refused(noPools),
				"Ipv6IpamPoolId": fixed(), "Ipv6NetmaskLength": schema.Integer().CreateOnly(),
			},
		},
		Handler: resource.Stored[vpcCIDRBlock]{
			OnCreate: createVPCCIDRBlock,
			OnRead: func(tx *store.Tx, region string, p *vpcCIDRBlock) error {
				return errorOf(ec2.GetVPC(tx, region, p.VPCID))
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *vpcCIDRBlock) error {
				if p.CidrBlock == "" {
					return nil
				}
				return ec2.RemoveVPCRange(tx, call.Region, p.VPCID, p.CidrBlock)
			},
		},
	}
}

func createVPCCIDRBlock(tx *store.Tx, call resource.Call, p *vpcCIDRBlock) (err error) {
	if p.CidrBlock != "" {
		p.ID, err = ec2.AddVPCRange(tx, call.Region, p.VPCID, p.CidrBlock)
		return err
	}
	p.ID = ids.EC2("vpc-cidr-assoc")
	if !p.AmazonProvidedIpv6CidrBlock && p.Ipv6CidrBlock+p.Ipv6Pool+p.Ipv6IpamPool == "" {
		return fault.Invalid("CidrBlock", "is required, unless an IPv6 range is asked for, as with AmazonProvidedIpv6CidrBlock")
	}
	p.Ipv6CidrBlock, p.Source, p.Ipv6AddressAttribute = cmp.Or(p.Ipv6CidrBlock, ipv6BlockOf(p.VPCID)), "amazon", "public"
	return cmp.Or(errorOf(ec2.GetVPC(tx, call.Region, p.VPCID)), checkIPv6Block(p.Ipv6CidrBlock))
}

type subnet struct {
	ID               string `json:"SubnetId"`
	VPCID            string `json:"VpcId"`
	CidrBlock        string
	Zone             string `json:"AvailabilityZone"`
	ZoneID           string `json:"AvailabilityZoneId"`
	PublicIPOnLaunch bool   `json:"MapPublicIpOnLaunch"`
	Names            struct {
		HostnameType string
		ARecord      bool `json:"EnableResourceNameDnsARecord"`
	} `json:"PrivateDnsNameOptionsOnLaunch"`
	Tags           tags
	Ipv6CidrBlock  string
	Ipv6CidrBlocks []string
	ACLAssociation string `json:"NetworkAclAssociationId"`
}

func subnetType() resource.Type {
	flag := schema.Boolean()
	return resource.Type{
		Schema: schema.Schema{
			Name: "AWS::EC2::Subnet", Description: "A record of a part of a VPC.", Identifier: []string{"SubnetId"},
			Properties: schema.Properties{
				"SubnetId": output(), "NetworkAclAssociationId": output(), "Ipv6CidrBlocks": schema.Strings().ReadOnly().Varies(),
				"VpcId": parent().Attribute(), "CidrBlock": parent().Attribute(), "OutpostArn": fixed().Attribute(),
				"AvailabilityZone": fixed().Attribute(), "AvailabilityZoneId": fixed().Attribute(),
				"Ipv4IpamPoolId": fixed().Refused(noPools), "Ipv4NetmaskLength": schema.Integer().CreateOnly().Refused(noPools),
				"Ipv6CidrBlock": schema.String(), "Ipv6IpamPoolId": fixed(), "Ipv6NetmaskLength": schema.Integer().CreateOnly(), "Ipv6Native": flag.CreateOnly(),
				"AssignIpv6AddressOnCreation": flag, "EnableDns64": flag, "EnableLniAtDeviceIndex": schema.Integer(), "MapPublicIpOnLaunch": flag,
				"PrivateDnsNameOptionsOnLaunch": schema.Object(schema.Properties{
					"EnableResourceNameDnsAAAARecord": flag, "EnableResourceNameDnsARecord": flag, "HostnameType": schema.Enum("ip-name", "resource-name"),
				}),
				"Tags": schema.TagList(),
			},
		},
		Handler: resource.Stored[subnet]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *subnet) error {
				made, err := ec2.CreateSubnet(tx, call.Region, ec2.SubnetSpec{VPCID: p.VPCID, CIDR: p.CidrBlock, Zone: p.Zone, ZoneID: p.ZoneID, Tags: p.Tags})
				if err != nil {
					return err
				}
				p.ID, p.Zone, p.ZoneID, p.ACLAssociation = made.ID, made.Zone, made.ZoneID, ids.EC2("aclassoc")
				return p.configure(tx, call.Region)
			},
			OnUpdate: func(tx *store.Tx, call resource.Call, old, p *subnet) error {
				return cmp.Or(p.configure(tx, call.Region), retagEC2(tx, call.Region, p.ID, old.Tags, p.Tags))
			},
			OnRead: func(tx *store.Tx, region string, p *subnet) error {
				return errorOf(ec2.GetSubnet(tx, region, p.ID))
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *subnet) error {
				return ec2.DeleteSubnet(tx, call.Region, p.ID, filesystem.RefuseIfUsed)
			},
		},
	}
}

func (p *subnet) configure(tx *store.Tx, region string) error {
	p.Ipv6CidrBlocks = without([]string{p.Ipv6CidrBlock}, []string{""})
	return cmp.Or(each(p.Ipv6CidrBlocks, checkIPv6Block), ec2.ChangeSubnet(tx, region, p.ID, func(s *ec2.Subnet) {
		s.PublicIPOnLaunch, s.HostnameType, s.DNSRecordOnLaunch = p.PublicIPOnLaunch, p.Names.HostnameType, p.Names.ARecord
	}))
}

type placementGroup struct {
	Name                  string `json:"GroupName"`
	Strategy, SpreadLevel string
	PartitionCount        int
	Tags                  tags
}

func placementGroupType() resource.Type {
	const typeName = "AWS::EC2::PlacementGroup"
	return resource.Type{
		Schema: schema.Schema{
			Name: typeName, Description: "A record of a wish for where instances run.", Identifier: []string{"GroupName"},
			Properties: schema.Properties{
				"GroupName": output(), "Strategy": schema.Enum("cluster", "spread", "partition").CreateOnly(),
				"SpreadLevel": schema.Enum("rack", "host").CreateOnly(), "PartitionCount": schema.Integer().CreateOnly(), "Tags": schema.TagList(),
			},
		},
		Handler: resource.Stored[placementGroup]{
			OnCreate: func(tx *store.Tx, call resource.Call, p *placementGroup) error {
				p.Name = resource.GenerateName(schema.Naming{Longest: 255}, call, typeName)
				return errorOf(ec2.CreatePlacementGroup(tx, call.Region, ec2.PlacementGroupSpec{
					Name: p.Name, Strategy: p.Strategy, SpreadLevel: p.SpreadLevel, PartitionCount: p.PartitionCount, Tags: p.Tags,
				}))
			},
			OnUpdate: func(tx *store.Tx, call resource.Call, old, p *placementGroup) error {
				group, err := ec2.GetPlacementGroup(tx, call.Region, p.Name)
				if err != nil {
					return err
				}
				return retagEC2(tx, call.Region, group.ID, old.Tags, p.Tags)
			},
			OnRead: func(tx *store.Tx, region string, p *placementGroup) error {
				return errorOf(ec2.GetPlacementGroup(tx, region, p.Name))
			},
			OnDelete: func(tx *store.Tx, call resource.Call, p *placementGroup) error {
				return ec2.DeletePlacementGroup(tx, call.Region, p.Name)
			},
		},
	}
}
