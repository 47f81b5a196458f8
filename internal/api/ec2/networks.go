package ec2

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

const available = "available"

type vpc struct {
	VPCID, State, CIDRBlock, InstanceTenancy, OwnerID string
	IsDefault                                         bool
	CIDRBlockAssociationSet                           []association
	Tags                                              []account.Tag `reply:"tagSet"`
}

type association struct {
	AssociationID, CIDRBlock string
	CIDRBlockState           associationState
}

func (c *call) toVPC(v *ec2.VPC) vpc {
	blocks := query.List(v.CIDRs(), func(cidr string) association {
		return association{ec2.RangeAssociationID(v.ID, cidr), cidr, associated}
	})
	return vpc{
		VPCID: v.ID, State: available, CIDRBlock: v.CIDR, InstanceTenancy: v.Tenancy, OwnerID: account.ID,
		IsDefault: v.Default, CIDRBlockAssociationSet: blocks, Tags: c.tags(v.ID),
	}
}

func (v vpc) key() string { return v.VPCID }

func (v vpc) attributes() attributes {
	return attributes{
		"vpc-id": {v.VPCID}, "state": {v.State}, "owner-id": {v.OwnerID},
		"cidr": {v.CIDRBlock}, "cidr-block": {v.CIDRBlock},
		"cidr-block-association.cidr-block": query.List(v.CIDRBlockAssociationSet, func(a association) string { return a.CIDRBlock }),
		"is-default":                        flag(v.IsDefault), "isDefault": flag(v.IsDefault),
	}.withTags(v.Tags)
}

type vpcOutput struct{ VPC vpc }

func createVPC(c *call, in struct {
	tagging
	CIDRBlock                   string `query:",required"`
	InstanceTenancy             string
	AmazonProvidedIPv6CIDRBlock bool
}) (out vpcOutput, err error) {
	if in.AmazonProvidedIPv6CIDRBlock {
		return out, fault.Invalid("AmazonProvidedIpv6CidrBlock", "Muster's VPCs have no IPv6 ranges; remove it")
	}
	tags, err := in.tagsFor(account.TypeVPC)
	if err != nil {
		return out, err
	}
	v, err := ec2.CreateVPC(c.tx, c.region, in.CIDRBlock, in.InstanceTenancy, tags)
	if err != nil {
		return out, recodeRange(err, in.CIDRBlock, "InvalidVpc.Range")
	}
	out.VPC = c.toVPC(v)
	out.VPC.Tags = tags
	return out, nil
}

type vpcList struct {
	VPCs      []vpc `reply:"vpcSet"`
	NextToken string
}

func describeVPCs(c *call, in struct {
	paging
	IDs []string `query:"VpcId"`
}) (out vpcList, err error) {
	all, err := ec2.ListVPCs(c.tx, c.region)
	if err != nil {
		return out, err
	}
	out.VPCs, out.NextToken, err = describe(in.paging, query.List(all, c.toVPC), byID[vpc](c, account.TypeVPC, in.IDs))
	return out, err
}

func deleteVPC(c *call, in struct {
	common
	VPCID string `query:",required"`
}) (done, error) {
	return done{true}, ec2.DeleteVPC(c.tx, c.region, in.VPCID)
}

type subnet struct {
	SubnetID, SubnetARN, VPCID, State, CIDRBlock, OwnerID string
	AvailabilityZone, AvailabilityZoneID                  string
	AvailableIPAddressCount                               int
	DefaultForAz, MapPublicIPOnLaunch                     bool
	PrivateDNSNameOptionsOnLaunch                         hostnameOptions
	Tags                                                  []account.Tag `reply:"tagSet"`
}

type hostnameOptions struct {
	HostnameType                 string
	EnableResourceNameDNSARecord bool
}

func (c *call) toSubnet(s *ec2.Subnet) subnet {
	const reservedByAWS = 5
	out := subnet{
		SubnetID: s.ID, SubnetARN: c.arn(account.TypeSubnet, s.ID), VPCID: s.VPCID, State: available, CIDRBlock: s.CIDR, OwnerID: account.ID,
		AvailabilityZone: s.Zone, AvailabilityZoneID: s.ZoneID, DefaultForAz: s.Default, MapPublicIPOnLaunch: s.PublicIPOnLaunch, Tags: c.tags(s.ID),
		PrivateDNSNameOptionsOnLaunch: hostnameOptions{cmp.Or(s.HostnameType, ipName), s.DNSRecordOnLaunch},
	}
	if block, err := netip.ParsePrefix(s.CIDR); err == nil {
		out.AvailableIPAddressCount = 1<<(32-block.Bits()) - reservedByAWS
	}
	return out
}

func (s subnet) key() string { return s.SubnetID }

func (s subnet) attributes() attributes {
	return attributes{
		"subnet-id": {s.SubnetID}, "subnet-arn": {s.SubnetARN}, "vpc-id": {s.VPCID}, "state": {s.State}, "owner-id": {s.OwnerID},
		"cidr": {s.CIDRBlock}, "cidr-block": {s.CIDRBlock}, "cidrBlock": {s.CIDRBlock},
		"availability-zone": {s.AvailabilityZone}, "availabilityZone": {s.AvailabilityZone},
		"availability-zone-id": {s.AvailabilityZoneID}, "availabilityZoneId": {s.AvailabilityZoneID},
		"default-for-az": flag(s.DefaultForAz), "defaultForAz": flag(s.DefaultForAz), "map-public-ip-on-launch": flag(s.MapPublicIPOnLaunch),
	}.withTags(s.Tags)
}

type subnetOutput struct{ Subnet subnet }

func createSubnet(c *call, in struct {
	tagging
	VPCID, CIDRBlock                     string `query:",required"`
	AvailabilityZone, AvailabilityZoneID string
}) (out subnetOutput, err error) {
	tags, err := in.tagsFor(account.TypeSubnet)
	if err != nil {
		return out, err
	}
	s, err := ec2.CreateSubnet(c.tx, c.region, ec2.SubnetSpec{
		VPCID: in.VPCID, CIDR: in.CIDRBlock, Zone: in.AvailabilityZone, ZoneID: in.AvailabilityZoneID, Tags: tags,
	})
	if err != nil {
		return out, recodeRange(err, in.CIDRBlock, "InvalidSubnet.Range")
	}
	out.Subnet = c.toSubnet(s)
	out.Subnet.Tags = tags
	return out, nil
}

// recodeRange gives a code to the refusal of a range that is well formed.
func recodeRange(err error, cidr, code string) error {
	_, malformed := netip.ParsePrefix(cidr)
	if f, ok := errors.AsType[*fault.Error](err); ok && malformed == nil && f.Kind == fault.KindInvalid && f.Fields[0].Name == "CidrBlock" {
		return recode(err, fault.KindInvalid, code)
	}
	return err
}

type subnetList struct {
	Subnets   []subnet `reply:"subnetSet"`
	NextToken string
}

func describeSubnets(c *call, in struct {
	paging
	IDs []string `query:"SubnetId"`
}) (out subnetList, err error) {
	all, err := ec2.ListSubnets(c.tx, c.region)
	if err != nil {
		return out, err
	}
	out.Subnets, out.NextToken, err = describe(in.paging, query.List(all, c.toSubnet), byID[subnet](c, account.TypeSubnet, in.IDs))
	return out, err
}

func deleteSubnet(c *call, in struct {
	common
	SubnetID string `query:",required"`
}) (done, error) {
	if err := ec2.DeleteSubnet(c.tx, c.region, in.SubnetID, filesystem.RefuseIfUsed); err != nil {
		return done{}, err
	}
	return done{true}, c.checkUnused(in.SubnetID)
}

// checkUnused refuses to delete a subnet or a security group that a live instance is in.
func (c *call) checkUnused(id string) error {
	for _, i := range c.instances {
		if i.State != terminated && (i.SubnetID == id || slices.Contains(i.SecurityGroupIDs, id)) {
			return query.Errorf(dependencyViolation, "the instance %s is in %s; delete its node group or cluster first", i.ID, id)
		}
	}
	return nil
}
