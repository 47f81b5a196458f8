package account

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/partition"
)

// Zone is an availability zone.
type Zone struct {
	Name string // us-east-1a
	ID   string // use1-az6
}

// Regions returns the regions in the same partition as one. Others work too,
// but are not listed.
func Regions(region string) []string {
	switch partition.Of(region) {
	case "aws-cn":
		return []string{"cn-north-1", "cn-northwest-1"}
	case "aws-us-gov":
		return []string{"us-gov-east-1", "us-gov-west-1"}
	}
	return strings.Fields(`af-south-1 ap-east-1 ap-northeast-1 ap-northeast-2 ap-northeast-3
		ap-south-1 ap-south-2 ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4 ap-southeast-5
		ca-central-1 ca-west-1 eu-central-1 eu-central-2 eu-north-1 eu-south-1 eu-south-2
		eu-west-1 eu-west-2 eu-west-3 il-central-1 me-central-1 me-south-1 sa-east-1
		us-east-1 us-east-2 us-west-1 us-west-2`)
}

// Zones returns a region's zones. AWS pairs names with ids differently in each
// account; this is one such pairing. Default subnets' ids derive from it, so
// a zone must never be removed.
func Zones(region string) []Zone {
	pairs := "a1 b2 c3" // a name's letter and an id's number
	switch region {
	case "us-east-1":
		pairs = "a6 b1 c2 d4 e3 f5"
	case "us-west-1":
		pairs = "a3 b1"
	case "us-west-2":
		pairs = "a2 b1 c3 d4"
	case "ap-northeast-1":
		pairs = "a4 c1 d2"
	case "ap-northeast-2":
		pairs = "a1 b2 c3 d4"
	case "ca-central-1":
		pairs = "a1 b2 d4"
	}
	short := strings.NewReplacer("north", "n", "south", "s", "east", "e", "west", "w", "central", "c", "gov", "g", "-", "").Replace(region)
	var zones []Zone
	for pair := range strings.FieldsSeq(pairs) {
		zones = append(zones, Zone{Name: region + pair[:1], ID: short + "-az" + pair[1:]})
	}
	return zones
}

// DerivedID returns an id in EC2's long form that is the same in every
// installation. Clusters store such ids, so the derivation must never change.
func DerivedID(prefix, seed string) string {
	sum := sha256.Sum256([]byte(prefix + "/" + seed))
	return prefix + "-0" + hex.EncodeToString(sum[:8])
}
