package ec2

import (
	"cmp"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

const vpcDomain = "vpc"

type address struct {
	AllocationID, PublicIP, Domain, NetworkBorderGroup string
	Tags                                               []account.Tag `reply:"tagSet"`
}

func (c *call) toAddress(a *ec2.Address) address {
	return address{a.ID, a.IP, vpcDomain, c.region, c.tags(a.ID)}
}

func (a address) key() string { return a.AllocationID }

func (a address) attributes() attributes {
	return attributes{"allocation-id": {a.AllocationID}, "public-ip": {a.PublicIP}, "domain": {a.Domain}}.withTags(a.Tags)
}

// addressScope is what a request may say of every address.
type addressScope struct{ Domain, NetworkBorderGroup string }

func (s addressScope) check(region string) error {
	if cmp.Or(s.Domain, vpcDomain) != vpcDomain {
		return fault.Invalid("Domain", "must be vpc, not %.40q", s.Domain)
	}
	if cmp.Or(s.NetworkBorderGroup, region) != region {
		return fault.Invalid("NetworkBorderGroup", "must be %s, not %.40q", region, s.NetworkBorderGroup)
	}
	return nil
}

func allocateAddress(c *call, in struct {
	tagging
	addressScope
}) (address, error) {
	tags, err := in.tagsFor(account.TypeAddress)
	if err := cmp.Or(err, in.check(c.region)); err != nil {
		return address{}, err
	}
	a, err := ec2.AllocateAddress(c.tx, c.region, tags)
	if err != nil {
		return address{}, err
	}
	return c.toAddress(a), nil
}

type addressList struct {
	Addresses []address `reply:"addressesSet"`
}

type addressQuery struct {
	filtering
	IDs []string `query:"AllocationId"`
}

func describeAddresses(c *call, in addressQuery) (out addressList, err error) {
	all, err := ec2.ListAddresses(c.tx, c.region)
	if err != nil {
		return out, err
	}
	out.Addresses, _, err = describe(paging{filtering: in.filtering}, query.List(all, c.toAddress), byID[address](c, account.TypeAddress, in.IDs))
	return out, err
}

type addressAttributeList struct {
	Addresses []address `reply:"addressSet"`
}

// describeAddressesAttribute is for reverse DNS names, which no address here has.
func describeAddressesAttribute(c *call, in struct {
	addressQuery
	Attribute string
}) (addressAttributeList, error) {
	if in.Attribute != "" && in.Attribute != "domain-name" {
		return addressAttributeList{}, fault.Invalid("Attribute", "must be domain-name, not %.40q", in.Attribute)
	}
	out, err := describeAddresses(c, in.addressQuery)
	return addressAttributeList(out), err
}

func releaseAddress(c *call, in struct {
	common
	AllocationID       string `query:",required"`
	NetworkBorderGroup string
}) (done, error) {
	if err := (addressScope{NetworkBorderGroup: in.NetworkBorderGroup}).check(c.region); err != nil {
		return done{}, err
	}
	return done{true}, ec2.ReleaseAddress(c.tx, c.region, in.AllocationID)
}

// The values of a NAT gateway's ConnectivityType and AvailabilityMode.
const public, private, zonal = "public", "private", "zonal"

type natGateway struct {
	NatGatewayID, SubnetID, VPCID, State, ConnectivityType, AvailabilityMode string
	CreateTime                                                               time.Time
	Addresses                                                                []natAddress  `reply:"natGatewayAddressSet"`
	Tags                                                                     []account.Tag `reply:"tagSet"`
}

type natAddress struct {
	AllocationID, PublicIP string
	IsPrimary              bool
}

func (c *call) toNATGateway(g *ec2.NATGateway) natGateway {
	addresses := []natAddress{{g.AddressID, g.IP, true}}
	return natGateway{g.ID, g.SubnetID, g.VPCID, available, connectivity(g.AddressID), zonal, g.CreatedAt, addresses, c.tags(g.ID)}
}

func connectivity(addressID string) string {
	if addressID == "" {
		return private
	}
	return public
}

func (g natGateway) key() string { return g.NatGatewayID }

func (g natGateway) attributes() attributes {
	return attributes{"nat-gateway-id": {g.NatGatewayID}, "subnet-id": {g.SubnetID}, "vpc-id": {g.VPCID}, "state": {g.State}}.withTags(g.Tags)
}

type natGatewayOutput struct {
	NatGateway  natGateway
	ClientToken string
}

func createNATGateway(c *call, in struct {
	tagging
	SubnetID                                                      string `query:",required"`
	AllocationID, ConnectivityType, AvailabilityMode, ClientToken string
}) (out natGatewayOutput, err error) {
	if cmp.Or(in.ConnectivityType, public) != connectivity(in.AllocationID) {
		return out, fault.Invalid("ConnectivityType", "must be public with an AllocationId, or private without one")
	}
	if cmp.Or(in.AvailabilityMode, zonal) != zonal {
		return out, fault.Invalid("AvailabilityMode", "Muster keeps only zonal gateways, not %.40q; remove it", in.AvailabilityMode)
	}
	tags, err := in.tagsFor(account.TypeNATGateway)
	if err != nil {
		return out, err
	}
	g, err := ec2.CreateNATGateway(c.tx, c.region, ec2.NATGatewaySpec{SubnetID: in.SubnetID, AddressID: in.AllocationID, ClientToken: in.ClientToken, Tags: tags})
	if err != nil {
		return out, err
	}
	out = natGatewayOutput{c.toNATGateway(g), in.ClientToken}
	out.NatGateway.Tags = tags
	return out, nil
}

type natGatewayList struct {
	Gateways  []natGateway `reply:"natGatewaySet"`
	NextToken string
}

func describeNATGateways(c *call, in struct {
	paging
	IDs []string `query:"NatGatewayId"`
}) (out natGatewayList, err error) {
	all, err := ec2.ListNATGateways(c.tx, c.region)
	if err != nil {
		return out, err
	}
	out.Gateways, out.NextToken, err = describe(in.paging, query.List(all, c.toNATGateway), byID[natGateway](c, account.TypeNATGateway, in.IDs))
	return out, err
}

type natGatewayRef struct {
	NatGatewayID string `query:",required"`
}

func deleteNATGateway(c *call, in struct {
	common
	natGatewayRef
}) (natGatewayRef, error) {
	return in.natGatewayRef, ec2.DeleteNATGateway(c.tx, c.region, in.NatGatewayID)
}
