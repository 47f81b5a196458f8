package ec2

import (
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// InternetGateway is the record of a VPC's way out. What instances can reach does not come from it.
type InternetGateway struct {
	account.Record
	// VPCID is empty while it is not attached.
	VPCID string `json:"vpcId,omitempty"`
}

var internetGateways = account.Kind[InternetGateway]{
	Type: account.TypeInternetGateway,
	Key:  func(g *InternetGateway) (string, string, string) { return g.Region, g.ID, "" },
	Builtin: func(region string) []*InternetGateway {
		return []*InternetGateway{{Record: account.Record{ID: defaultGatewayID(region), Region: region}, VPCID: DefaultVPCID(region)}}
	},
}

func defaultGatewayID(region string) string { return account.DerivedID("igw", region) }

// GetInternetGateway returns the internet gateway with an id.
func GetInternetGateway(tx *store.Tx, region, id string) (*InternetGateway, error) {
	return internetGateways.Get(tx, region, id)
}

// ListInternetGateways returns a region's internet gateways.
func ListInternetGateways(tx *store.Tx, region string) ([]*InternetGateway, error) {
	return internetGateways.List(tx, region)
}

// CreateInternetGateway makes a gateway that is not attached.
func CreateInternetGateway(tx *store.Tx, region string, tags []account.Tag) (*InternetGateway, error) {
	gateway := &InternetGateway{Record: account.NewRecord(region, ids.EC2("igw"))}
	return gateway, putTagged(tx, internetGateways, gateway, tags)
}

// AttachInternetGateway gives a VPC its one gateway.
func AttachInternetGateway(tx *store.Tx, region, id, vpcID string) error {
	gateway, err := GetInternetGateway(tx, region, id)
	if err != nil {
		return err
	}
	if _, err := GetVPC(tx, region, vpcID); err != nil {
		return err
	}
	all, err := ListInternetGateways(tx, region)
	if err != nil {
		return err
	}
	for _, other := range all {
		if other.VPCID == vpcID || other.ID == id && other.VPCID != "" {
			return fault.Exists(fault.Resource{Type: account.TypeGatewayAttachment, ID: id}, "%s is already attached to %s; detach it first", other.ID, other.VPCID)
		}
	}
	gateway.VPCID = vpcID
	return internetGateways.Put(tx, gateway)
}

// DetachInternetGateway takes a gateway from its VPC.
func DetachInternetGateway(tx *store.Tx, region, id, vpcID string) error {
	gateway, err := GetInternetGateway(tx, region, id)
	switch {
	case err != nil:
		return err
	case gateway.VPCID != vpcID:
		return fault.NotFound(fault.Resource{Type: account.TypeGatewayAttachment, ID: id}, "%s is not attached to %.100q", id, vpcID)
	case id == defaultGatewayID(region):
		return fault.Denied("%s is the gateway of the default VPC, which Muster always keeps", id)
	}
	gateway.VPCID = ""
	return internetGateways.Put(tx, gateway)
}

// DeleteInternetGateway deletes a gateway that is not attached.
func DeleteInternetGateway(tx *store.Tx, region, id string) error {
	gateway, err := GetInternetGateway(tx, region, id)
	if err != nil {
		return err
	}
	if gateway.VPCID != "" {
		return fault.Conflict(fault.Resource{Type: account.TypeInternetGateway, ID: id}, "%s is attached to %s; detach it first", id, gateway.VPCID)
	}
	return deleteTagged(tx, internetGateways, region, id)
}
