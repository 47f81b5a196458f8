package ec2

import (
	"net/netip"
	"slices"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// These are changes that CloudFormation makes and EC2's API has no one call for.

// DefaultGroupOf returns the id of a VPC's default security group.
func DefaultGroupOf(region, vpcID string) string { return defaultGroup(region, vpcID).ID }

// RevokeDefaultEgress removes the rule for all outbound traffic that a group starts with, if it still has that.
func RevokeDefaultEgress(tx *store.Tx, region, groupID string) error {
	group, err := GetSecurityGroup(tx, region, groupID)
	if err != nil {
		return err
	}
	first := allOutbound(groupID)
	if !slices.ContainsFunc(group.Rules, func(r Rule) bool { return r.ID == first.ID }) {
		return nil
	}
	return RevokeRules(tx, region, groupID, []Rule{first})
}

// RestoreDefaultEgress gives that rule back to a group that has no other outbound rule.
func RestoreDefaultEgress(tx *store.Tx, region, groupID string) error {
	group, err := GetSecurityGroup(tx, region, groupID)
	if err != nil || slices.ContainsFunc(group.Rules, func(r Rule) bool { return r.Egress }) {
		return err
	}
	group.Rules = append(group.Rules, allOutbound(groupID))
	return securityGroups.Put(tx, group)
}

// MoveRouteTableAssociation gives an association's subnet another table. The association keeps its id.
func MoveRouteTableAssociation(tx *store.Tx, region, id, tableID string) error {
	old, association, err := GetRouteTableAssociation(tx, region, id)
	if err != nil {
		return err
	}
	if err := old.disassociate(tx, association); err != nil {
		return err
	}
	if _, err := AssociateRouteTable(tx, region, tableID, association.SubnetID); err != nil {
		return err
	}
	table, err := GetRouteTable(tx, region, tableID)
	if err != nil {
		return err
	}
	table.Associations[len(table.Associations)-1] = association
	return routeTables.Put(tx, table)
}

// AddVPCRange gives a VPC a further IPv4 range for subnets, and returns the id of that association.
func AddVPCRange(tx *store.Tx, region, vpcID, cidr string) (string, error) {
	const maxRanges = 50
	block, err := parseBlock(cidr)
	if err != nil {
		return "", err
	}
	vpc, err := GetVPC(tx, region, vpcID)
	if err != nil {
		return "", err
	}
	taken := vpc.CIDRs()
	if vpc.Adopted {
		taken = vpc.ExtraCIDRs
	}
	if len(taken) >= maxRanges {
		return "", fault.Quota(fault.Resource{Type: account.TypeVPC, ID: vpcID}, "a VPC can have %d ranges; remove one first", maxRanges)
	}
	if at := slices.IndexFunc(taken, func(other string) bool { return overlaps(block, other) }); at >= 0 {
		return "", fault.Invalid("CidrBlock", "%s overlaps %s, which %s has already; choose a free range", block, taken[at], vpcID)
	}
	vpc.ExtraCIDRs = append(vpc.ExtraCIDRs, block.String())
	return RangeAssociationID(vpcID, block.String()), vpcs.Put(tx, vpc)
}

// RemoveVPCRange takes such a range away. Its subnets stay: templates often do
// not say that they depend on it, so they may be deleted just afterwards.
func RemoveVPCRange(tx *store.Tx, region, vpcID, cidr string) error {
	block, err := parseBlock(cidr)
	if err != nil {
		return err
	}
	return ChangeVPC(tx, region, vpcID, func(vpc *VPC) {
		vpc.ExtraCIDRs = slices.DeleteFunc(vpc.ExtraCIDRs, func(other string) bool { return other == block.String() })
	})
}

func overlaps(block netip.Prefix, cidr string) bool {
	other, err := netip.ParsePrefix(cidr)
	return err == nil && block.Overlaps(other)
}
