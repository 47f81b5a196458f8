package ec2

import (
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// Tagged is the tags of one of EC2's resources. They are a record of their
// own, because default networks, images and instances have no row here.
type Tagged struct {
	Region string            `json:"region"`
	ID     string            `json:"id"`
	Type   string            `json:"type"`
	Tags   map[string]string `json:"tags"`
}

var tagSets = account.Kind[Tagged]{Type: account.TypeTags, Key: func(t *Tagged) (string, string, string) { return t.Region, t.ID, "" }}

// ListTags returns the stored tags of a region's EC2 resources, by resource id.
func ListTags(tx *store.Tx, region string) (map[string]*Tagged, error) {
	rows, err := tagSets.List(tx, region)
	byID := make(map[string]*Tagged, len(rows))
	for _, row := range rows {
		byID[row.ID] = row
	}
	return byID, err
}

// TagsOf is ListTags for the resources that have some ids.
func TagsOf(tx *store.Tx, region string, ids []string) (map[string]*Tagged, error) {
	byID := map[string]*Tagged{}
	for _, id := range ids {
		if row, err := tagSets.Find(tx, region, id); err != nil {
			return nil, err
		} else if row != nil {
			byID[id] = row
		}
	}
	return byID, nil
}

// ChangeTags adds and removes tags of a resource that the caller knows to
// exist. Until its first change, the resource has the tags given in r.
func ChangeTags(tx *store.Tx, r Tagged, add []account.Tag, remove []string) error {
	stored, err := tagSets.Find(tx, r.Region, r.ID)
	if err != nil {
		return err
	}
	if stored != nil {
		r.Tags = stored.Tags
	}
	if r.Tags, err = account.ChangedTags(r.Tags, add, remove); err != nil {
		return err
	}
	return tagSets.Put(tx, &r)
}

// TypeOfID returns the type of the stored EC2 resource that has an id.
func TypeOfID(tx *store.Tx, region, id string) (string, error) {
	var err error
	switch prefix, _, _ := strings.Cut(id, "-"); prefix {
	case "vpc":
		_, err = GetVPC(tx, region, id)
		return account.TypeVPC, err
	case "subnet":
		_, err = GetSubnet(tx, region, id)
		return account.TypeSubnet, err
	case "sg":
		_, err = GetSecurityGroup(tx, region, id)
		return account.TypeSecurityGroup, err
	case "sgr":
		return account.TypeSecurityGroupRule, checkRuleExists(tx, region, id)
	case "lt":
		_, err = GetLaunchTemplate(tx, region, id)
		return account.TypeLaunchTemplate, err
	case "key":
		_, err = keyPairs.Get(tx, region, id)
		return account.TypeKeyPair, err
	case "pg":
		_, err = placementGroups.Get(tx, region, id)
		return account.TypePlacementGroup, err
	case "igw":
		_, err = GetInternetGateway(tx, region, id)
		return account.TypeInternetGateway, err
	case "eipalloc":
		_, err = addresses.Get(tx, region, id)
		return account.TypeAddress, err
	case "nat":
		_, err = natGateways.Get(tx, region, id)
		return account.TypeNATGateway, err
	case "rtb":
		_, err = GetRouteTable(tx, region, id)
		return account.TypeRouteTable, err
	}
	return "", fault.Invalid("ResourceId", "%q is not the id of a type of resource that Muster keeps", id)
}

// putTagged stores a new resource with its first tags.
func putTagged[T any](tx *store.Tx, k account.Kind[T], v *T, tags []account.Tag) error {
	region, id, _ := k.Key(v)
	if err := tagNew(tx, k.Type, region, id, tags); err != nil {
		return err
	}
	return k.Put(tx, v)
}

func tagNew(tx *store.Tx, typ, region, id string, tags []account.Tag) error {
	if len(tags) == 0 {
		return nil
	}
	return ChangeTags(tx, Tagged{Region: region, ID: id, Type: typ}, tags, nil)
}

// DropTags removes all of a resource's tags.
func DropTags(tx *store.Tx, region, id string) error {
	return tagSets.Delete(tx, region, id)
}

// deleteTagged removes a resource and its tags.
func deleteTagged[T any](tx *store.Tx, k account.Kind[T], region, id string) error {
	if err := DropTags(tx, region, id); err != nil {
		return err
	}
	return k.Delete(tx, region, id)
}
