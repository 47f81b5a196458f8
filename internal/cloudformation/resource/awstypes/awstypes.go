// Package awstypes holds the resource types that templates put around a
// cluster. A real type does its job. A record can be made, described and
// deleted, and enforces nothing. Where Muster serves a type's own API, the
// resource is kept in package account or objects, so that both doors show the
// same thing.
package awstypes

import (
	"encoding/json"
	"slices"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/filesystem"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/cloudformation/resource"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// RecordNotice is the notice of every record. It is one text, so that a stack's can be shown together.
const RecordNotice = "only a record here: it enforces nothing"

// Types returns the types. Only their handlers use the arguments.
func Types(storage filesystem.Storage, buckets *s3.Store) []resource.Type {
	records := append(plainRecords(),
		vpcType(), vpcCIDRBlockType(), subnetType(), placementGroupType(),
		securityGroupType(), ingressType(), egressType(),
		internetGatewayType(), gatewayAttachmentType(), routeTableType(), routeType(), routeTableAssociationType(),
		serviceLinkedRoleType(), mountTargetType(storage),
	)
	for i := range records {
		records[i].Schema.Notice = RecordNotice
	}
	return append(records,
		launchTemplateType(), keyPairType(), efsType(storage), fsxType(storage), bucketType(buckets), parameterType(), secretType(),
		roleType(), instanceProfileType(), policyType(), rolePolicyType(), managedPolicyType(), bucketPolicyType(),
	)
}

// tags are the value of a resource.TagList.
type tags []account.Tag

// removedIn returns the keys that a later list lacks. Tags that another API added are left alone.
func (t tags) removedIn(later tags) (keys []string) {
	for _, tag := range t {
		if !slices.ContainsFunc(later, func(other account.Tag) bool { return other.Key == tag.Key }) {
			keys = append(keys, tag.Key)
		}
	}
	return keys
}

// retagEC2 takes the tags of one of EC2's resources from old to wanted.
func retagEC2(tx *store.Tx, region, id string, old, wanted tags) error {
	if slices.Equal(old, wanted) {
		return nil
	}
	typ, err := ec2.TypeOfID(tx, region, id)
	if err != nil {
		return err
	}
	return ec2.ChangeTags(tx, ec2.Tagged{Region: region, ID: id, Type: typ}, wanted, old.removedIn(wanted))
}

// document is the value of a resource.Document.
type document struct{ json.RawMessage }

// text returns the JSON, whether it was written as an object or as a string.
func (d document) text() string {
	var quoted string
	if json.Unmarshal(d.RawMessage, &quoted) == nil {
		return quoted
	}
	return string(d.RawMessage)
}

// errorOf is for a look-up that only has to succeed.
func errorOf[T any](_ T, err error) error { return err }

// unlessGone is for one step of a deletion, which must go on if another API has taken that step.
func unlessGone(err error) error {
	if fault.Is(err, fault.KindNotFound) {
		return nil
	}
	return err
}

// each calls do for every item until it fails.
func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}

// without returns the items that are not among others.
func without[T comparable](items, others []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return slices.Contains(others, item) })
}
