package ec2

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Address is the record of an Elastic IP address. It is from a range that is kept for documentation, and reaches nothing.
type Address struct {
	account.Record
	IP string `json:"ip"`
}

// NATGateway is the record of a private subnet's way out. What instances can reach does not come from it.
type NATGateway struct {
	account.Record
	SubnetID string `json:"subnetId"`
	VPCID    string `json:"vpcId"`
	// AddressID and IP are empty if the gateway is private.
	AddressID   string `json:"addressId,omitempty"`
	IP          string `json:"ip,omitempty"`
	ClientToken string `json:"clientToken,omitempty"`
}

var (
	addresses   = account.Kind[Address]{Type: account.TypeAddress, Key: func(a *Address) (string, string, string) { return a.Region, a.ID, a.IP }}
	natGateways = account.Kind[NATGateway]{Type: account.TypeNATGateway, Key: func(g *NATGateway) (string, string, string) { return g.Region, g.ID, g.ClientToken }}
)

// ListAddresses returns a region's Elastic IP addresses.
func ListAddresses(tx *store.Tx, region string) ([]*Address, error) {
	return addresses.List(tx, region)
}

// AllocateAddress takes the lowest address that is free in a region.
func AllocateAddress(tx *store.Tx, region string, tags []account.Tag) (*Address, error) {
	const most = 254
	taken, err := ListAddresses(tx, region)
	if err != nil {
		return nil, err
	}
	for host := 1; host <= most; host++ {
		if ip := fmt.Sprintf("203.0.113.%d", host); !slices.ContainsFunc(taken, func(a *Address) bool { return a.IP == ip }) {
			address := &Address{account.NewRecord(region, ids.EC2("eipalloc")), ip}
			return address, putTagged(tx, addresses, address, tags)
		}
	}
	return nil, fault.Quota(fault.Resource{Type: account.TypeAddress}, "%s has %d addresses, which is the limit; release one first", region, most)
}

// unusedAddress returns an address that no NAT gateway has.
func unusedAddress(tx *store.Tx, region, id string) (*Address, error) {
	all, err := ListNATGateways(tx, region)
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(all, func(g *NATGateway) bool { return g.AddressID == id }); at >= 0 {
		return nil, fault.Conflict(fault.Resource{Type: account.TypeAddress, ID: id}, "%s is the address of %s; delete that first", id, all[at].ID)
	}
	return addresses.Get(tx, region, id)
}

// ReleaseAddress deletes an address that no NAT gateway has.
func ReleaseAddress(tx *store.Tx, region, id string) error {
	if _, err := unusedAddress(tx, region, id); err != nil {
		return err
	}
	return deleteTagged(tx, addresses, region, id)
}

// ListNATGateways returns a region's NAT gateways.
func ListNATGateways(tx *store.Tx, region string) ([]*NATGateway, error) {
	return natGateways.List(tx, region)
}

// NATGatewaySpec asks for a NAT gateway, which is private if it has no AddressID.
type NATGatewaySpec struct {
	SubnetID, AddressID string
	// ClientToken, if set, makes a repeat of the request return the first result.
	ClientToken string
	Tags        []account.Tag
}

// CreateNATGateway makes a NAT gateway.
func CreateNATGateway(tx *store.Tx, region string, spec NATGatewaySpec) (*NATGateway, error) {
	if first, err := natGateways.WithToken(tx, region, spec.ClientToken); err != nil {
		return nil, err
	} else if first != nil {
		return first, Origin{spec.ClientToken, spec.SubnetID + spec.AddressID}.checkRepeatOf(Origin{spec.ClientToken, first.SubnetID + first.AddressID})
	}
	subnet, err := GetSubnet(tx, region, spec.SubnetID)
	if err != nil {
		return nil, err
	}
	gateway := &NATGateway{Record: account.NewRecord(region, ids.EC2("nat")), SubnetID: subnet.ID, VPCID: subnet.VPCID, ClientToken: spec.ClientToken}
	if spec.AddressID != "" {
		address, err := unusedAddress(tx, region, spec.AddressID)
		if err != nil {
			return nil, err
		}
		gateway.AddressID, gateway.IP = address.ID, address.IP
	}
	return gateway, putTagged(tx, natGateways, gateway, spec.Tags)
}

// DeleteNATGateway deletes a NAT gateway. As on AWS, routes to it stay.
func DeleteNATGateway(tx *store.Tx, region, id string) error {
	if _, err := natGateways.Get(tx, region, id); err != nil {
		return err
	}
	return deleteTagged(tx, natGateways, region, id)
}

// dependentNATGateway refuses the deletion of a subnet that has a NAT gateway.
func dependentNATGateway(tx *store.Tx, region, subnetID string) error {
	all, err := ListNATGateways(tx, region)
	if at := slices.IndexFunc(all, func(g *NATGateway) bool { return g.SubnetID == subnetID }); at >= 0 {
		return fault.Conflict(fault.Resource{Type: account.TypeSubnet, ID: subnetID}, "%s has %s; delete that first", subnetID, all[at].ID)
	}
	return err
}
