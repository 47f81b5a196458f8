package ec2

import (
	"cmp"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// PlacementGroup is the record of a wish for where instances run. It places nothing.
type PlacementGroup struct {
	account.Record
	Name string `json:"name"`
	// Strategy is cluster, spread or partition.
	Strategy       string `json:"strategy"`
	SpreadLevel    string `json:"spreadLevel,omitempty"`
	PartitionCount int    `json:"partitionCount,omitempty"`
}

var placementGroups = account.Kind[PlacementGroup]{
	Type: account.TypePlacementGroup,
	Key:  func(g *PlacementGroup) (string, string, string) { return g.Region, g.ID, g.Name },
}

// GetPlacementGroup returns the placement group with a name.
func GetPlacementGroup(tx *store.Tx, region, name string) (*PlacementGroup, error) {
	return placementGroups.GetNamed(tx, region, name)
}

// ListPlacementGroups returns a region's placement groups.
func ListPlacementGroups(tx *store.Tx, region string) ([]*PlacementGroup, error) {
	return placementGroups.List(tx, region)
}

// PlacementGroupSpec asks for a placement group. Only Name is required.
type PlacementGroupSpec struct {
	Name, Strategy, SpreadLevel string
	PartitionCount              int
	Tags                        []account.Tag
}

func (s PlacementGroupSpec) check() error {
	const maxName, maxPartitions = 255, 7
	var bad fault.List
	if !account.Printable(s.Name, maxName) {
		bad.Add("GroupName", "%.300q must be 1 to %d printable ASCII characters", s.Name, maxName)
	}
	fault.OneOfIfSet(&bad, "Strategy", s.Strategy, "cluster", "spread", "partition")
	fault.OneOfIfSet(&bad, "SpreadLevel", s.SpreadLevel, "rack", "host")
	if s.SpreadLevel != "" && s.Strategy != "spread" {
		bad.Add("SpreadLevel", "is only for the strategy spread; remove it")
	}
	if s.PartitionCount < 0 || s.PartitionCount > maxPartitions || s.PartitionCount > 0 && s.Strategy != "partition" {
		bad.Add("PartitionCount", "must be 1 to %d for the strategy partition, and else left out", maxPartitions)
	}
	return bad.Err()
}

// CreatePlacementGroup makes a placement group, by default of the strategy cluster.
func CreatePlacementGroup(tx *store.Tx, region string, spec PlacementGroupSpec) (*PlacementGroup, error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	if other, err := placementGroups.Named(tx, region, spec.Name); err != nil {
		return nil, err
	} else if other != nil {
		return nil, fault.Exists(fault.Resource{Type: account.TypePlacementGroup, ID: spec.Name},
			"the placement group %q already exists; choose another name, or delete it first", spec.Name)
	}
	group := &PlacementGroup{Record: account.NewRecord(region, ids.EC2("pg")), Name: spec.Name, Strategy: cmp.Or(spec.Strategy, "cluster")}
	switch group.Strategy {
	case "spread":
		group.SpreadLevel = cmp.Or(spec.SpreadLevel, "rack")
	case "partition":
		group.PartitionCount = cmp.Or(spec.PartitionCount, 2)
	}
	return group, putTagged(tx, placementGroups, group, spec.Tags)
}

// DeletePlacementGroup deletes the placement group with a name.
func DeletePlacementGroup(tx *store.Tx, region, name string) error {
	group, err := GetPlacementGroup(tx, region, name)
	if err != nil {
		return err
	}
	return deleteTagged(tx, placementGroups, region, group.ID)
}
