package ec2

import (
	"fmt"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/store"
)

var imageAliases = account.Kind[account.Record]{Type: account.TypeImage, Key: account.RecordKey}

// Adopt makes the id of a VPC, a subnet, a security group, a launch template or an image from elsewhere exist here.
func Adopt(tx *store.Tx, region, id string) (description string, created bool, err error) {
	record := account.AdoptedRecord(region, id)
	switch account.TypeByForm(id) {
	case account.TypeVPC:
		return vpcs.Adopt(tx, region, id, "a VPC with a default security group", func() error {
			return putVPC(tx, &VPC{Record: record, CIDR: "10.0.0.0/16", Tenancy: "default"}, nil)
		})
	case account.TypeSubnet:
		zone := account.Zones(region)[0]
		return subnets.Adopt(tx, region, id, "a subnet of the default VPC, in "+zone.Name, func() error {
			return subnets.Put(tx, &Subnet{Record: record, VPCID: DefaultVPCID(region), CIDR: adoptedRange, Zone: zone.Name, ZoneID: zone.ID})
		})
	case account.TypeSecurityGroup:
		return securityGroups.Adopt(tx, region, id, "a security group of the default VPC", func() error {
			return securityGroups.Put(tx, &SecurityGroup{
				Record: record, VPCID: DefaultVPCID(region), Name: "adopted-" + id, Description: "adopted", Rules: []Rule{allOutbound(id)},
			})
		})
	case account.TypeLaunchTemplate:
		return launchTemplates.Adopt(tx, region, id, "a launch template whose every version is empty", func() error {
			return putNewTemplate(tx, &LaunchTemplate{Record: record, Name: "adopted-" + id}, VersionSpec{}, nil)
		})
	case account.TypeImage:
		if sample, exists := SampleImageOf(id); exists {
			return "the sample image " + sample.Name, false, nil
		}
		record.Region = account.Global // images are in every region
		return imageAliases.Adopt(tx, account.Global, id, "another id of Muster's stock image", func() error { return imageAliases.Put(tx, &record) })
	}
	return "", false, fmt.Errorf("%q is not an id that EC2 adopts", id)
}

// ImageAlias reports whether an ami- id was adopted or is a sample's, and so stands for the stock image.
func ImageAlias(tx *store.Tx, amiID string) (bool, error) {
	if _, sample := SampleImageOf(amiID); sample {
		return true, nil
	}
	alias, err := imageAliases.Find(tx, account.Global, amiID)
	return alias != nil, err
}

// ListImageAliases returns the adopted ami- ids.
func ListImageAliases(tx *store.Tx) ([]*account.Record, error) {
	return imageAliases.List(tx, account.Global)
}
