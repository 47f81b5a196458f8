package ec2

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// RouteTable is the record of where a VPC's traffic would go. It routes nothing.
type RouteTable struct {
	account.Record
	VPCID string `json:"vpcId"`
	// Main marks the table that comes and goes with its VPC. It is not stored until it is changed.
	Main         bool                    `json:"main,omitempty"`
	Routes       []Route                 `json:"routes,omitempty"`
	Associations []RouteTableAssociation `json:"associations,omitempty"`
	ClientToken  string                  `json:"clientToken,omitempty"`
}

// Route is one entry of a route table.
type Route struct {
	// Destination is an IPv4 or IPv6 range or a prefix list's id, and is unique in its table.
	Destination string `json:"destination"`
	// Target is LocalTarget or an id, whose prefix says what it is.
	Target string `json:"target"`
}

// RouteTableAssociation gives a subnet a table other than the main one.
type RouteTableAssociation struct {
	ID       string `json:"id"`
	SubnetID string `json:"subnetId"`
}

// LocalTarget is the target of the route to a VPC's own range.
const LocalTarget = "local"

const maxRoutes = 1000

var routeTables = account.Kind[RouteTable]{Type: account.TypeRouteTable, Key: func(t *RouteTable) (string, string, string) { return t.Region, t.ID, t.ClientToken }}

// MainRouteTableID returns the id of the route table that a VPC starts with.
func MainRouteTableID(vpcID string) string { return account.DerivedID("rtb", vpcID) }

func newRouteTable(record account.Record, vpc *VPC) *RouteTable {
	return &RouteTable{Record: record, VPCID: vpc.ID, Routes: []Route{{vpc.CIDR, LocalTarget}}}
}

func mainRouteTable(vpc *VPC) *RouteTable {
	table := newRouteTable(account.Record{ID: MainRouteTableID(vpc.ID), Region: vpc.Region}, vpc)
	table.Main = true
	if vpc.Default {
		table.Routes = append(table.Routes, Route{"0.0.0.0/0", defaultGatewayID(vpc.Region)})
	}
	return table
}

// ListRouteTables returns a region's route tables.
func ListRouteTables(tx *store.Tx, region string) ([]*RouteTable, error) {
	tables, err := routeTables.List(tx, region)
	if err != nil {
		return nil, err
	}
	mainIsStored := map[string]bool{}
	for _, table := range tables {
		mainIsStored[table.VPCID] = mainIsStored[table.VPCID] || table.Main
	}
	all, err := ListVPCs(tx, region)
	for _, vpc := range all {
		if !mainIsStored[vpc.ID] {
			tables = append(tables, mainRouteTable(vpc))
		}
	}
	return tables, err
}

// GetRouteTable returns the route table with an id.
func GetRouteTable(tx *store.Tx, region, id string) (*RouteTable, error) {
	if table, err := routeTables.Find(tx, region, id); table != nil || err != nil {
		return table, err
	}
	all, err := ListVPCs(tx, region)
	if err != nil {
		return nil, err
	}
	for _, vpc := range all {
		if MainRouteTableID(vpc.ID) == id {
			return mainRouteTable(vpc), nil
		}
	}
	return nil, account.Missing(account.TypeRouteTable, region, id)
}

// CreateRouteTable makes a table with only the route to its VPC's own range.
func CreateRouteTable(tx *store.Tx, region, vpcID string, tags []account.Tag) (*RouteTable, error) {
	return CreateRouteTableOnce(tx, region, vpcID, "", tags)
}

// CreateRouteTableOnce is CreateRouteTable, but returns the table that was made with a client token if there is one.
func CreateRouteTableOnce(tx *store.Tx, region, vpcID, token string, tags []account.Tag) (*RouteTable, error) {
	vpc, err := GetVPC(tx, region, vpcID)
	if err != nil {
		return nil, err
	}
	if first, err := routeTables.WithToken(tx, region, token); err != nil {
		return nil, err
	} else if first != nil {
		return first, Origin{token, vpcID}.checkRepeatOf(Origin{token, first.VPCID})
	}
	table := newRouteTable(account.NewRecord(region, ids.EC2("rtb")), vpc)
	table.ClientToken = token
	return table, putTagged(tx, routeTables, table, tags)
}

// DeleteRouteTable deletes a table that no subnet is associated with.
func DeleteRouteTable(tx *store.Tx, region, id string) error {
	table, err := GetRouteTable(tx, region, id)
	resource := fault.Resource{Type: account.TypeRouteTable, ID: id}
	switch {
	case err != nil:
		return err
	case table.Main:
		return fault.Conflict(resource, "%s is the main route table of %s, and goes only with that VPC", id, table.VPCID)
	case len(table.Associations) > 0:
		return fault.Conflict(resource, "%s is associated with %s; disassociate it first", id, table.Associations[0].SubnetID)
	}
	return deleteTagged(tx, routeTables, region, id)
}

// changeRoute calls change with the destination in its one spelling, and its position in the table or -1.
func changeRoute(tx *store.Tx, region, tableID, destination string, change func(t *RouteTable, destination string, at int) error) error {
	table, err := GetRouteTable(tx, region, tableID)
	if err != nil {
		return err
	}
	if block, err := netip.ParsePrefix(destination); err == nil {
		destination = block.Masked().String()
	} else if !strings.HasPrefix(destination, "pl-") {
		return fault.Invalid("DestinationCidrBlock", "%.100q must be a range such as 0.0.0.0/0, or a prefix list (pl-…)", destination)
	}
	at := slices.IndexFunc(table.Routes, func(r Route) bool { return r.Destination == destination })
	if err := change(table, destination, at); err != nil {
		return err
	}
	return routeTables.Put(tx, table)
}

// checkTarget takes on trust every target but an internet gateway.
func checkTarget(tx *store.Tx, region, target string) error {
	const maxTarget = 255
	if !account.Printable(target, maxTarget) || target == LocalTarget {
		return fault.Invalid("GatewayId", "a route needs a target, such as an internet gateway's id, not %.100q", target)
	}
	if !strings.HasPrefix(target, "igw-") {
		return nil
	}
	_, err := GetInternetGateway(tx, region, target)
	return err
}

// CreateRoute adds a route to a table.
func CreateRoute(tx *store.Tx, region, tableID string, route Route) error {
	return changeRoute(tx, region, tableID, route.Destination, func(t *RouteTable, destination string, at int) error {
		if at >= 0 {
			return fault.Exists(fault.Resource{Type: account.TypeRoute, ID: destination}, "%s already has a route to %s; replace or delete that", tableID, destination)
		}
		if len(t.Routes) >= maxRoutes {
			return fault.Quota(fault.Resource{Type: account.TypeRoute}, "a route table can have %d routes; delete one first", maxRoutes)
		}
		t.Routes = append(t.Routes, Route{destination, route.Target})
		return checkTarget(tx, region, route.Target)
	})
}

func (t *RouteTable) checkChangeable(destination string, at int) error {
	if at < 0 {
		return fault.NotFound(fault.Resource{Type: account.TypeRoute, ID: destination}, "%s has no route to %.100s", t.ID, destination)
	}
	if t.Routes[at].Target == LocalTarget {
		return fault.Invalid("DestinationCidrBlock", "cannot remove local route %s from %s, or change it; leave it as it is", destination, t.ID)
	}
	return nil
}

// ReplaceRoute gives a route another target.
func ReplaceRoute(tx *store.Tx, region, tableID string, route Route) error {
	return changeRoute(tx, region, tableID, route.Destination, func(t *RouteTable, destination string, at int) error {
		if err := t.checkChangeable(destination, at); err != nil {
			return err
		}
		t.Routes[at].Target = route.Target
		return checkTarget(tx, region, route.Target)
	})
}

// DeleteRoute removes a route from a table.
func DeleteRoute(tx *store.Tx, region, tableID, destination string) error {
	return changeRoute(tx, region, tableID, destination, func(t *RouteTable, destination string, at int) error {
		if err := t.checkChangeable(destination, at); err != nil {
			return err
		}
		t.Routes = slices.Delete(t.Routes, at, at+1)
		return nil
	})
}

// findAssociation returns the first association that matches and its table, or a nil table.
func findAssociation(tx *store.Tx, region string, matches func(RouteTableAssociation) bool) (*RouteTable, RouteTableAssociation, error) {
	tables, err := routeTables.List(tx, region)
	for _, table := range tables {
		if at := slices.IndexFunc(table.Associations, matches); at >= 0 {
			return table, table.Associations[at], nil
		}
	}
	return nil, RouteTableAssociation{}, err
}

// GetRouteTableAssociation returns the association with an id, and its table.
func GetRouteTableAssociation(tx *store.Tx, region, id string) (*RouteTable, RouteTableAssociation, error) {
	table, association, err := findAssociation(tx, region, func(a RouteTableAssociation) bool { return a.ID == id })
	if table == nil && err == nil {
		err = account.Missing(account.TypeRouteTableAssociation, region, id)
	}
	return table, association, err
}

// AssociateRouteTable gives a subnet its one table, and returns the association's id. It can be repeated.
func AssociateRouteTable(tx *store.Tx, region, tableID, subnetID string) (string, error) {
	table, err := GetRouteTable(tx, region, tableID)
	if err != nil {
		return "", err
	}
	subnet, err := GetSubnet(tx, region, subnetID)
	if err != nil {
		return "", err
	}
	if subnet.VPCID != table.VPCID && !subnet.Adopted {
		return "", fault.Invalid("SubnetId", "%s is in %s and %s is in %s; give two of one VPC", subnetID, subnet.VPCID, tableID, table.VPCID)
	}
	switch holder, existing, err := findAssociation(tx, region, func(a RouteTableAssociation) bool { return a.SubnetID == subnetID }); {
	case err != nil:
		return "", err
	case holder != nil && holder.ID == tableID:
		return existing.ID, nil
	case holder != nil:
		return "", fault.Exists(fault.Resource{Type: account.TypeRouteTableAssociation, ID: existing.ID},
			"%s is already associated with %s; replace or remove %s", subnetID, holder.ID, existing.ID)
	}
	id := ids.EC2("rtbassoc")
	table.Associations = append(table.Associations, RouteTableAssociation{id, subnetID})
	return id, routeTables.Put(tx, table)
}

// DisassociateRouteTable returns a subnet to its VPC's main table.
func DisassociateRouteTable(tx *store.Tx, region, associationID string) error {
	table, association, err := GetRouteTableAssociation(tx, region, associationID)
	if err != nil {
		return err
	}
	return table.disassociate(tx, association)
}

func (t *RouteTable) disassociate(tx *store.Tx, association RouteTableAssociation) error {
	t.Associations = slices.DeleteFunc(t.Associations, func(a RouteTableAssociation) bool { return a == association })
	return routeTables.Put(tx, t)
}

// disassociateSubnet removes the association of a subnet that is being deleted, if it has one.
func disassociateSubnet(tx *store.Tx, region, subnetID string) error {
	table, association, err := findAssociation(tx, region, func(a RouteTableAssociation) bool { return a.SubnetID == subnetID })
	if table == nil {
		return err
	}
	return table.disassociate(tx, association)
}

// routingDependant returns the id of a gateway or route table that keeps a VPC from being deleted, or "".
func routingDependant(tx *store.Tx, region, vpcID string) (string, error) {
	gateways, err := ListInternetGateways(tx, region)
	if err != nil {
		return "", err
	}
	if at := slices.IndexFunc(gateways, func(g *InternetGateway) bool { return g.VPCID == vpcID }); at >= 0 {
		return gateways[at].ID, nil
	}
	tables, err := routeTables.List(tx, region)
	if at := slices.IndexFunc(tables, func(t *RouteTable) bool { return t.VPCID == vpcID && !t.Main }); at >= 0 {
		return tables[at].ID, nil
	}
	return "", err
}
