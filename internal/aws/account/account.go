// Package account has what the imitated services share: the one AWS account,
// its regions, tags, and the table that stores their resources.
//
// In this package and in those of the services (ec2, iam, secrets, ssm and
// filesystem), every function takes the caller's transaction, so that references
// can be checked and a cluster stored at once. One that only reads works in a
// read-only transaction. One that fails may have written, so its transaction
// must not be committed.
package account

import (
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/aws/partition"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

const (
	// ID is the number of the one account.
	ID = "000000000000"
	// DefaultRegion is the region of clients that Muster configures.
	DefaultRegion = "us-east-1"
	// Global is the region of records that have none, such as IAM's.
	Global = ""
)

// The types of record. They are stored, are the Resource.Type of a fault, and
// for EC2's resources are EC2's own names.
const (
	TypeVPC                   = "vpc"
	TypeSubnet                = "subnet"
	TypeSecurityGroup         = "security-group"
	TypeSecurityGroupRule     = "security-group-rule"
	TypeLaunchTemplate        = "launch-template"
	TypeLaunchTemplateVersion = "launch-template-version"
	TypeKeyPair               = "key-pair"
	TypePlacementGroup        = "placement-group"
	TypeInternetGateway       = "internet-gateway"
	TypeAddress               = "elastic-ip"
	TypeNATGateway            = "natgateway"
	TypeRouteTable            = "route-table"
	TypeImage                 = "image"
	TypeInstance              = "instance"
	TypeFileSystem            = "file-system"
	TypeMountTarget           = "mount-target"
	TypeHostDir               = "host-directory"
	TypePoolRegion            = "pool-region"
	TypeRole                  = "role"
	TypePolicy                = "policy"
	TypeRolePolicy            = "role-policy"
	TypeInstanceProfile       = "instance-profile"
	TypeSecret                = "secret"
	TypeTags                  = "tags"
)

// These are the Resource.Type of faults about what has no record of its own.
const (
	TypeClientToken           = "client-token"
	TypeSubnetRange           = "subnet-range"
	TypeGatewayAttachment     = "gateway-attachment"
	TypeRoute                 = "route"
	TypeRouteTableAssociation = "route-table-association"
)

// ARN returns the ARN of one of the account's resources.
func ARN(service, region, resource string) string {
	if service == "iam" || service == "sts" { // these have no regions
		return "arn:" + partition.Of(region) + ":" + service + "::" + ID + ":" + resource
	}
	return "arn:" + partition.Of(region) + ":" + service + ":" + region + ":" + ID + ":" + resource
}

// Record is what every stored resource has.
type Record struct {
	ID string `json:"id"`
	// Region is empty for IAM's resources.
	Region    string    `json:"region,omitempty"`
	CreatedAt time.Time `json:"createdAt,omitzero"`
	// Adopted marks an id from elsewhere. All else about it is made up, such
	// as a subnet's VPC and zone, and is no reason to refuse a request.
	Adopted bool `json:"adopted,omitempty"`
}

// NewRecord returns the record of a resource that is made now.
func NewRecord(region, id string) Record {
	return Record{ID: id, Region: region, CreatedAt: Now()}
}

// Now returns the time with the precision of AWS's replies.
func Now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// Missing is the fault for an id that does not exist. It points to `muster
// adopt` if that would help.
func Missing(typ, region, id string) error {
	fix := ""
	if TypeByForm(id) == typ {
		fix = "; if it is an id from your AWS account, `muster adopt " + id + "` makes it exist here"
	}
	return fault.NotFound(fault.Resource{Type: typ, ID: id},
		"the %s %.200q does not exist in %s%s", Noun(typ), id, region, fix)
}

// Noun returns a type of record as a message names it.
func Noun(typ string) string {
	return strings.NewReplacer("-", " ", TypeVPC, "VPC", TypeNATGateway, "NAT gateway").Replace(typ)
}

// Printable reports whether s is 1 to most printable ASCII characters.
func Printable(s string, most int) bool {
	return s != "" && len(s) <= most && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}
