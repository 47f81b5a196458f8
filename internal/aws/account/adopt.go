package account

import (
	"regexp"
	"sync"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

var imageAliases = kind[Record]{typ: TypeImage, key: recordKey}

func recordKey(r *Record) (region, id, name string) { return r.Region, r.ID, "" }

var (
	adoptableID = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(vpc|subnet|sg|ami|lt|fs)-[0-9a-z]{1,40}$`) })
	profileARN  = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^arn:aws[a-zA-Z-]{0,10}:iam::\d{12}:instance-profile(/(?:[!-~]{1,510}/)?)([\w+=,.@-]{1,128})$`)
	})
)

// adoptableType returns the type that Adopt would give an id, or "".
func adoptableType(id string) string {
	if match := adoptableID().FindStringSubmatch(id); match != nil {
		return map[string]string{
			"vpc": TypeVPC, "subnet": TypeSubnet, "sg": TypeSecurityGroup,
			"ami": TypeImage, "lt": TypeLaunchTemplate, "fs": TypeFileSystem,
		}[match[1]]
	}
	if profileARN().MatchString(id) {
		return TypeInstanceProfile
	}
	return ""
}

// Adopt makes an id from elsewhere exist here, unless it does already. The
// description says what the id now stands for, such as "an empty launch template".
func Adopt(tx *store.Tx, region, id string) (description string, created bool, err error) {
	record := newRecord(region, id)
	record.Adopted = true
	switch adoptableType(id) {
	case TypeVPC:
		return adopt(tx, vpcs, region, id, "a VPC with a default security group", func() error {
			return putVPC(tx, &VPC{Record: record, CIDR: "10.0.0.0/16", Tenancy: "default"}, nil)
		})
	case TypeSubnet:
		zone := Zones(region)[0]
		return adopt(tx, subnets, region, id, "a subnet of the default VPC, in "+zone.Name, func() error {
			return subnets.put(tx, &Subnet{Record: record, VPCID: DefaultVPCID(region), CIDR: adoptedRange, Zone: zone.Name, ZoneID: zone.ID})
		})
	case TypeSecurityGroup:
		return adopt(tx, securityGroups, region, id, "a security group of the default VPC", func() error {
			return securityGroups.put(tx, &SecurityGroup{
				Record: record, VPCID: DefaultVPCID(region), Name: "adopted-" + id, Description: "adopted", Rules: []Rule{allOutbound(id)},
			})
		})
	case TypeLaunchTemplate:
		return adopt(tx, launchTemplates, region, id, "a launch template whose every version is empty", func() error {
			return putNewTemplate(tx, &LaunchTemplate{Record: record, Name: "adopted-" + id}, VersionSpec{}, nil)
		})
	case TypeImage:
		if sample, exists := SampleImageOf(id); exists {
			return "the sample image " + sample.Name, false, nil
		}
		record.Region = global // images are in every region
		return adopt(tx, imageAliases, global, id, "another id of Muster's stock image", func() error { return imageAliases.put(tx, &record) })
	case TypeFileSystem:
		if dir, err := hostDirs.find(tx, global, id); dir != nil || err != nil {
			return "a directory of the host's, as muster.yaml says", false, err
		}
		return adopt(tx, fileSystems, region, id, "an empty shared file system", func() error { return putFileSystem(tx, &FileSystem{Record: record}, nil) })
	case TypeInstanceProfile:
		record.Region, record.ID = global, "AIPA"+ids.Upper(17)
		match := profileARN().FindStringSubmatch(id)
		return adopt(tx, profiles, global, id, "an instance profile, whose nodes may read objects", func() error {
			return profiles.put(tx, &InstanceProfile{Entity: Entity{Record: record, Path: match[1], Name: match[2], ARN: id}})
		})
	}
	return "", false, fault.Invalid("id", "%q cannot be adopted; give an id that starts with vpc-, subnet-, sg-, ami-, lt- or fs-, "+
		"or an ARN such as arn:aws:iam::123456789012:instance-profile/NAME", id)
}

func adopt[T any](tx *store.Tx, k kind[T], region, id, description string, create func() error) (string, bool, error) {
	existing, err := k.find(tx, region, id)
	if err != nil {
		return "", false, err
	}
	if existing != nil {
		return "an existing " + noun(k.typ), false, nil
	}
	if err := create(); err != nil {
		return "", false, err
	}
	return description, true, nil
}

// ImageAlias reports whether an ami- id was adopted or is a sample's, and so stands for the stock image.
func ImageAlias(tx *store.Tx, amiID string) (bool, error) {
	if _, sample := SampleImageOf(amiID); sample {
		return true, nil
	}
	alias, err := imageAliases.find(tx, global, amiID)
	return alias != nil, err
}

// ListImageAliases returns the adopted ami- ids.
func ListImageAliases(tx *store.Tx) ([]*Record, error) { return imageAliases.list(tx, global) }
