// Package ec2 keeps what clusters refer to in EC2: networks, security groups,
// launch templates, key pairs and placement groups, with AWS's rules for each.
package ec2

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// VPC is the record of a network. Instances' real addresses do not come from it.
type VPC struct {
	account.Record
	CIDR    string `json:"cidr"`
	Tenancy string `json:"tenancy"`
	Default bool   `json:"default,omitempty"`
	// ExtraCIDRs are further ranges for subnets.
	ExtraCIDRs []string `json:"extraCidrs,omitempty"`
	// These are EC2's attributes, each false unless it was changed.
	NoDNSSupport        bool `json:"noDnsSupport,omitempty"`
	DNSHostnames        bool `json:"dnsHostnames,omitempty"`
	AddressUsageMetrics bool `json:"addressUsageMetrics,omitempty"`
}

// CIDRs returns all of the VPC's ranges, its first one first.
func (v *VPC) CIDRs() []string { return append([]string{v.CIDR}, v.ExtraCIDRs...) }

// Subnet is the record of a part of a VPC.
type Subnet struct {
	account.Record
	VPCID   string `json:"vpcId"`
	CIDR    string `json:"cidr"`
	Zone    string `json:"zone"`
	ZoneID  string `json:"zoneId"`
	Default bool   `json:"default,omitempty"`
	// These are EC2's attributes. An empty HostnameType is ip-name.
	PublicIPOnLaunch  bool   `json:"publicIpOnLaunch,omitempty"`
	HostnameType      string `json:"hostnameType,omitempty"`
	DNSRecordOnLaunch bool   `json:"dnsRecordOnLaunch,omitempty"`
}

const (
	defaultVPCRange = "172.31.0.0/16"
	// adoptedRange is the part of the default VPC that default subnets leave free.
	adoptedRange = "172.31.240.0/20"
)

var (
	vpcs = account.Kind[VPC]{
		Type: account.TypeVPC,
		Key:  func(v *VPC) (string, string, string) { return v.Region, v.ID, "" },
		Builtin: func(region string) []*VPC {
			return []*VPC{{Record: account.Record{ID: DefaultVPCID(region), Region: region}, CIDR: defaultVPCRange, Tenancy: "default", Default: true, DNSHostnames: true}}
		},
	}
	subnets = account.Kind[Subnet]{
		Type: account.TypeSubnet,
		Key:  func(s *Subnet) (string, string, string) { return s.Region, s.ID, "" },
		Builtin: func(region string) (all []*Subnet) {
			for _, s := range DefaultSubnets(region) {
				all = append(all, &s)
			}
			return all
		},
	}
)

// DefaultVPCID returns the id of the VPC that a region starts with.
func DefaultVPCID(region string) string { return account.DerivedID("vpc", region) }

// RangeAssociationID returns the id by which EC2 knows one of a VPC's ranges.
func RangeAssociationID(vpcID, cidr string) string {
	return account.DerivedID("vpc-cidr-assoc", vpcID+"/"+cidr)
}

// DefaultSubnets returns the subnets of a region's default VPC, one for each zone.
func DefaultSubnets(region string) []Subnet {
	var all []Subnet
	for i, zone := range account.Zones(region) {
		all = append(all, Subnet{
			Record: account.Record{ID: account.DerivedID("subnet", zone.Name), Region: region},
			VPCID:  DefaultVPCID(region), CIDR: fmt.Sprintf("172.31.%d.0/20", 16*i),
			Zone: zone.Name, ZoneID: zone.ID, Default: true, PublicIPOnLaunch: true,
		})
	}
	return all
}

// GetVPC returns the VPC with an id.
func GetVPC(tx *store.Tx, region, id string) (*VPC, error) { return vpcs.Get(tx, region, id) }

// ListVPCs returns a region's VPCs.
func ListVPCs(tx *store.Tx, region string) ([]*VPC, error) { return vpcs.List(tx, region) }

// CreateVPC makes a VPC and its default security group. Tenancy may be empty.
func CreateVPC(tx *store.Tx, region, cidr, tenancy string, tags []account.Tag) (*VPC, error) {
	block, err := parseBlock(cidr)
	if err != nil {
		return nil, err
	}
	if tenancy == "" {
		tenancy = "default"
	}
	if tenancy != "default" && tenancy != "dedicated" {
		return nil, fault.Invalid("InstanceTenancy", "must be default or dedicated, not %q", tenancy)
	}
	vpc := &VPC{Record: account.NewRecord(region, ids.EC2("vpc")), CIDR: block.String(), Tenancy: tenancy}
	return vpc, putVPC(tx, vpc, tags)
}

func putVPC(tx *store.Tx, vpc *VPC, tags []account.Tag) error {
	if err := putTagged(tx, vpcs, vpc, tags); err != nil {
		return err
	}
	return securityGroups.Put(tx, defaultGroup(vpc.Region, vpc.ID))
}

// ChangeVPC sets a VPC's attributes.
func ChangeVPC(tx *store.Tx, region, id string, change func(*VPC)) error {
	return vpcs.Change(tx, region, id, change)
}

// DeleteVPC deletes an empty VPC, its default security group and its main route table.
func DeleteVPC(tx *store.Tx, region, id string) error {
	vpc, err := GetVPC(tx, region, id)
	if err != nil {
		return err
	}
	if vpc.Default {
		return fault.Denied("%s is the default VPC, which Muster always keeps", id)
	}
	inUse := func(by string) error {
		return fault.Conflict(fault.Resource{Type: account.TypeVPC, ID: id}, "the VPC %s still has %s; delete that first", id, by)
	}
	allSubnets, err := ListSubnets(tx, region)
	if err != nil {
		return err
	}
	for _, s := range allSubnets {
		if s.VPCID == id {
			return inUse(s.ID)
		}
	}
	if dependant, err := routingDependant(tx, region, id); err != nil {
		return err
	} else if dependant != "" {
		return inUse(dependant)
	}
	if err := deleteTagged(tx, routeTables, region, MainRouteTableID(id)); err != nil {
		return err
	}
	groups, err := ListSecurityGroups(tx, region)
	if err != nil {
		return err
	}
	for _, g := range groups {
		if g.VPCID != id {
			continue
		}
		if g.Name != defaultGroupName {
			return inUse(g.ID)
		}
		if err := deleteGroup(tx, g); err != nil {
			return err
		}
	}
	return deleteTagged(tx, vpcs, region, id)
}

// GetSubnet returns the subnet with an id.
func GetSubnet(tx *store.Tx, region, id string) (*Subnet, error) { return subnets.Get(tx, region, id) }

// ListSubnets returns a region's subnets.
func ListSubnets(tx *store.Tx, region string) ([]*Subnet, error) { return subnets.List(tx, region) }

// SubnetSpec asks for a subnet. With neither Zone nor ZoneID it is in the first zone.
type SubnetSpec struct {
	VPCID, CIDR, Zone, ZoneID string
	Tags                      []account.Tag
}

// CreateSubnet makes a subnet.
func CreateSubnet(tx *store.Tx, region string, spec SubnetSpec) (*Subnet, error) {
	vpc, err := GetVPC(tx, region, spec.VPCID)
	if err != nil {
		return nil, err
	}
	block, err := parseBlock(spec.CIDR)
	if err != nil {
		return nil, err
	}
	if err := checkSubnetRange(tx, vpc, block); err != nil {
		return nil, err
	}
	zones := account.Zones(region)
	i := slices.IndexFunc(zones, func(z account.Zone) bool {
		return (spec.Zone == "" || spec.Zone == z.Name) && (spec.ZoneID == "" || spec.ZoneID == z.ID)
	})
	if i < 0 {
		return nil, fault.Invalid("AvailabilityZone", "%s has no zone with name %q and id %q; its zones are %v", region, spec.Zone, spec.ZoneID, zones)
	}
	subnet := &Subnet{Record: account.NewRecord(region, ids.EC2("subnet")), VPCID: vpc.ID, CIDR: block.String(), Zone: zones[i].Name, ZoneID: zones[i].ID}
	return subnet, putTagged(tx, subnets, subnet, spec.Tags)
}

func checkSubnetRange(tx *store.Tx, vpc *VPC, block netip.Prefix) error {
	holds := func(cidr string) bool {
		whole, err := netip.ParsePrefix(cidr)
		return err == nil && block.Bits() >= whole.Bits() && whole.Overlaps(block)
	}
	if !vpc.Adopted && !slices.ContainsFunc(vpc.CIDRs(), holds) {
		return fault.Invalid("CidrBlock", "%s is not within the VPC's range, %s", block, strings.Join(vpc.CIDRs(), " or "))
	}
	others, err := ListSubnets(tx, vpc.Region)
	if err != nil {
		return err
	}
	for _, other := range others {
		taken, err := netip.ParsePrefix(other.CIDR)
		if err != nil {
			return err
		}
		if other.VPCID == vpc.ID && !other.Adopted && taken.Overlaps(block) {
			return fault.Conflict(fault.Resource{Type: account.TypeSubnetRange, ID: block.String()},
				"%s overlaps %s of %s; choose a free range", block, taken, other.ID)
		}
	}
	return nil
}

// ChangeSubnet sets a subnet's attributes.
func ChangeSubnet(tx *store.Tx, region, id string, change func(*Subnet)) error {
	return subnets.Change(tx, region, id, change)
}

// UseCheck returns a fault if another service's resource uses a subnet or a security group, which then cannot be deleted.
type UseCheck func(tx *store.Tx, typ, region, id string) error

// DeleteSubnet deletes a subnet.
func DeleteSubnet(tx *store.Tx, region, id string, refuseIfUsed UseCheck) error {
	subnet, err := GetSubnet(tx, region, id)
	if err != nil {
		return err
	}
	if subnet.Default {
		return fault.Denied("%s is a default subnet, which Muster always keeps", id)
	}
	if err := refuseIfUsed(tx, account.TypeSubnet, region, id); err != nil {
		return err
	}
	if err := dependentNATGateway(tx, region, id); err != nil {
		return err
	}
	if err := disassociateSubnet(tx, region, id); err != nil {
		return err
	}
	return deleteTagged(tx, subnets, region, id)
}

// parseBlock clears the host bits, as EC2 does.
func parseBlock(cidr string) (netip.Prefix, error) {
	block, err := netip.ParsePrefix(cidr)
	if err != nil || !block.Addr().Is4() || block.Bits() < 16 || block.Bits() > 28 {
		return block, fault.Invalid("CidrBlock", "%q must be an IPv4 range of size /16 to /28, such as 10.0.0.0/16", cidr)
	}
	return block.Masked(), nil
}
