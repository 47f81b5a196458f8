package account

import (
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// InternetGateway is the record of a VPC's way out. What instances can reach does not come from it.
type InternetGateway struct {
	Record
	// VPCID is empty while it is not attached.
	VPCID string `json:"vpcId,omitempty"`
}

var internetGateways = kind[InternetGateway]{
	typ: TypeInternetGateway,
	key: func(g *InternetGateway) (string, string, string) { return g.Region, g.ID, "" },
	builtin: func(region string) []*InternetGateway {
		return []*InternetGateway{{Record: Record{ID: defaultGatewayID(region), Region: region}, VPCID: DefaultVPCID(region)}}
	},
}

func defaultGatewayID(region string) string { return derivedID("igw", region) }

// GetInternetGateway returns the internet gateway with an id.
func GetInternetGateway(tx *store.Tx, region, id string) (*InternetGateway, error) {
	return internetGateways.get(tx, region, id)
}

// ListInternetGateways returns a region's internet gateways.
func ListInternetGateways(tx *store.Tx, region string) ([]*InternetGateway, error) {
	return internetGateways.list(tx, region)
}

// CreateInternetGateway makes a gateway that is not attached.
func CreateInternetGateway(tx *store.Tx, region string, tags []Tag) (*InternetGateway, error) {
	gateway := &InternetGateway{Record: newRecord(region, ids.EC2("igw"))}
	return gateway, internetGateways.putTagged(tx, gateway, tags)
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
			return fault.Exists(fault.Resource{Type: TypeGatewayAttachment, ID: id}, "%s is already attached to %s; detach it first", other.ID, other.VPCID)
		}
	}
	gateway.VPCID = vpcID
	return internetGateways.put(tx, gateway)
}

// DetachInternetGateway takes a gateway from its VPC.
func DetachInternetGateway(tx *store.Tx, region, id, vpcID string) error {
	gateway, err := GetInternetGateway(tx, region, id)
	switch {
	case err != nil:
		return err
	case gateway.VPCID != vpcID:
		return fault.NotFound(fault.Resource{Type: TypeGatewayAttachment, ID: id}, "%s is not attached to %.100q", id, vpcID)
	case id == defaultGatewayID(region):
		return fault.Denied("%s is the gateway of the default VPC, which Muster always keeps", id)
	}
	gateway.VPCID = ""
	return internetGateways.put(tx, gateway)
}

// DeleteInternetGateway deletes a gateway that is not attached.
func DeleteInternetGateway(tx *store.Tx, region, id string) error {
	gateway, err := GetInternetGateway(tx, region, id)
	if err != nil {
		return err
	}
	if gateway.VPCID != "" {
		return fault.Conflict(fault.Resource{Type: TypeInternetGateway, ID: id}, "%s is attached to %s; detach it first", id, gateway.VPCID)
	}
	return internetGateways.delete(tx, region, id)
}
