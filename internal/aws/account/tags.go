package account

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

const (
	maxTags          = 50
	maxTagKeyChars   = 128
	maxTagValueChars = 256
)

// Tagged is the tags of one of EC2's resources. They are a record of their
// own, because default networks, images and instances have no row here.
type Tagged struct {
	Region string            `json:"region"`
	ID     string            `json:"id"`
	Type   string            `json:"type"`
	Tags   map[string]string `json:"tags"`
}

var tagSets = kind[Tagged]{typ: TypeTags, key: func(t *Tagged) (string, string, string) { return t.Region, t.ID, "" }}

// ListTags returns the stored tags of a region's EC2 resources, by resource id.
func ListTags(tx *store.Tx, region string) (map[string]*Tagged, error) {
	rows, err := tagSets.list(tx, region)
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
		if row, err := tagSets.find(tx, region, id); err != nil {
			return nil, err
		} else if row != nil {
			byID[id] = row
		}
	}
	return byID, nil
}

// ChangeTags adds and removes tags of a resource that the caller knows to
// exist. Until its first change, the resource has the tags given in r.
func ChangeTags(tx *store.Tx, r Tagged, add []Tag, remove []string) error {
	stored, err := tagSets.find(tx, r.Region, r.ID)
	if err != nil {
		return err
	}
	if stored != nil {
		r.Tags = stored.Tags
	}
	if r.Tags, err = changedTags(r.Tags, add, remove); err != nil {
		return err
	}
	return tagSets.put(tx, &r)
}

// TypeOfID returns the type of the stored EC2 resource that has an id.
func TypeOfID(tx *store.Tx, region, id string) (string, error) {
	var err error
	switch prefix, _, _ := strings.Cut(id, "-"); prefix {
	case "vpc":
		_, err = GetVPC(tx, region, id)
		return TypeVPC, err
	case "subnet":
		_, err = GetSubnet(tx, region, id)
		return TypeSubnet, err
	case "sg":
		_, err = GetSecurityGroup(tx, region, id)
		return TypeSecurityGroup, err
	case "sgr":
		return TypeSecurityGroupRule, checkRuleExists(tx, region, id)
	case "lt":
		_, err = GetLaunchTemplate(tx, region, id)
		return TypeLaunchTemplate, err
	case "key":
		_, err = keyPairs.get(tx, region, id)
		return TypeKeyPair, err
	case "pg":
		_, err = placementGroups.get(tx, region, id)
		return TypePlacementGroup, err
	case "igw":
		_, err = GetInternetGateway(tx, region, id)
		return TypeInternetGateway, err
	case "eipalloc":
		_, err = addresses.get(tx, region, id)
		return TypeAddress, err
	case "nat":
		_, err = natGateways.get(tx, region, id)
		return TypeNATGateway, err
	case "rtb":
		_, err = GetRouteTable(tx, region, id)
		return TypeRouteTable, err
	}
	return "", fault.Invalid("ResourceId", "%q is not the id of a type of resource that Muster keeps", id)
}

// putTagged stores a new resource with its first tags.
func (k kind[T]) putTagged(tx *store.Tx, v *T, tags []Tag) error {
	region, id, _ := k.key(v)
	if err := tagNew(tx, k.typ, region, id, tags); err != nil {
		return err
	}
	return k.put(tx, v)
}

func tagNew(tx *store.Tx, typ, region, id string, tags []Tag) error {
	if len(tags) == 0 {
		return nil
	}
	return ChangeTags(tx, Tagged{Region: region, ID: id, Type: typ}, tags, nil)
}

// DropTags removes all of a resource's tags.
func DropTags(tx *store.Tx, region, id string) error {
	return tagSets.table().Delete(tx, tagSets.rowID(region, id))
}

// SortedTags returns tags as a list, by key.
func SortedTags(tags map[string]string) []Tag {
	var list []Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, Tag{Key: key, Value: tags[key]})
	}
	return list
}

// ReservedTag reports whether a key is one that only AWS's services set.
func ReservedTag(key string) bool { return strings.HasPrefix(strings.ToLower(key), "aws:") }

// changedTags returns a changed copy of tags.
func changedTags(tags map[string]string, add []Tag, remove []string) (map[string]string, error) {
	var bad fault.List
	checkTags(&bad, "Tags", add)
	changed := map[string]string{}
	maps.Copy(changed, tags)
	for _, key := range remove {
		if ReservedTag(key) {
			bad.Add("Tags", "the key %q cannot be removed: keys that start with aws: are reserved", key)
		}
		delete(changed, key)
	}
	for _, tag := range add {
		changed[tag.Key] = tag.Value
	}
	own := 0
	for key := range changed {
		if !ReservedTag(key) {
			own++
		}
	}
	if err := bad.Err(); err != nil {
		return nil, err
	}
	if own > maxTags {
		return nil, fault.Quota(fault.Resource{Type: TypeTags}, "a resource can have %d tags, and this would make %d", maxTags, own)
	}
	return changed, nil
}

func checkTags(bad *fault.List, field string, tags []Tag) {
	seen := map[string]bool{}
	for _, tag := range tags {
		switch {
		case tag.Key == "" || utf8.RuneCountInString(tag.Key) > maxTagKeyChars:
			bad.Add(field, "the key %q must be 1 to %d characters", tag.Key, maxTagKeyChars)
		case ReservedTag(tag.Key):
			bad.Add(field, "the key %q starts with aws:, which is reserved; choose another", tag.Key)
		case utf8.RuneCountInString(tag.Value) > maxTagValueChars:
			bad.Add(field, "the value of %q must be at most %d characters", tag.Key, maxTagValueChars)
		case seen[tag.Key]:
			bad.Add(field, "the key %q is given twice; remove one", tag.Key)
		}
		seen[tag.Key] = true
	}
}
