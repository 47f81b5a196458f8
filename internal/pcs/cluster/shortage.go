package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// InjectedShortage is a lack of capacity that `muster inject` has made up. It ends no instance that runs.
type InjectedShortage struct {
	// InstanceType and SubnetID are empty for all of the group's.
	InstanceType string `json:"instanceType,omitempty"`
	SubnetID     string `json:"subnetId,omitempty"`
	// Room is how many of the group's instances it lets be there at once.
	Room  int       `json:"room"`
	Until time.Time `json:"until"`
}

func (s InjectedShortage) covers(instanceType, subnetID string) bool {
	return (s.InstanceType == "" || s.InstanceType == instanceType) && (s.SubnetID == "" || s.SubnetID == subnetID)
}

func (s InjectedShortage) String() string {
	text := "an injected shortage leaves no room"
	if s.Room > 0 {
		text = fmt.Sprintf("an injected shortage leaves room for %d", s.Room)
	}
	if s.InstanceType != "" {
		text += " of type " + s.InstanceType
	}
	if s.SubnetID != "" {
		text += " in " + s.SubnetID
	}
	return text + " until " + s.Until.UTC().Format(time.DateTime) + " UTC"
}

// CapacityNotes describes each shortage that is in force.
func (g *Group) CapacityNotes(now time.Time) (all []string) {
	for _, s := range g.Shortages {
		if now.Before(s.Until) {
			all = append(all,
				fmt.Sprintf("Capacity is short: %s. `muster inject %s no-capacity %s --lift` ends it.", s, g.ClusterID, g.Name))
		}
	}
	return all
}

// capacityReturned reports whether a shortage has ended or been replaced between two times.
func (g *Group) capacityReturned(since, now time.Time) bool {
	between := func(t time.Time) bool { return t.After(since) && !t.After(now) }
	return between(g.ShortagesChangedAt) || slices.ContainsFunc(g.Shortages, func(s InjectedShortage) bool { return between(s.Until) })
}

// AddShortage stores a shortage, in place of any of the same type and subnet.
func (s *Service) AddShortage(ctx context.Context, group *Group, shortage InjectedShortage) error {
	return s.editShortages(ctx, group, shortage, func(g *Group, now time.Time) {
		before := len(g.Shortages)
		g.Shortages = slices.DeleteFunc(g.Shortages, func(old InjectedShortage) bool {
			return !now.Before(old.Until) || old.InstanceType == shortage.InstanceType && old.SubnetID == shortage.SubnetID
		})
		if len(g.Shortages) < before {
			g.ShortagesChangedAt = now
		}
		g.Shortages = append(g.Shortages, shortage)
	})
}

// LiftShortages ends those that lie within the type and the subnet of scope, and returns how many were in force.
func (s *Service) LiftShortages(ctx context.Context, group *Group, scope InjectedShortage) (lifted int, err error) {
	err = s.editShortages(ctx, group, scope, func(g *Group, now time.Time) {
		for i, old := range g.Shortages {
			if now.Before(old.Until) && scope.covers(old.InstanceType, old.SubnetID) {
				g.Shortages[i].Until = now
				lifted++
			}
		}
	})
	return lifted, err
}

func (s *Service) editShortages(ctx context.Context, group *Group, scope InjectedShortage, change func(*Group, time.Time)) error {
	defer s.options.Changed(group.ClusterID)
	return s.options.DB.Update(ctx, func(tx *store.Tx) error {
		g, err := groups.Get(tx, group.ID)
		if err != nil {
			return err
		} else if g == nil {
			return fault.NotFound(group.ref(), "the compute node group %s has been deleted", group.Name)
		}
		var bad fault.List
		if scope.InstanceType != "" && !slices.Contains(g.InstanceTypes, scope.InstanceType) {
			bad.Add("instanceType",
				"the group %s has no type %q; it has %s", g.Name, scope.InstanceType, strings.Join(g.InstanceTypes, ", "))
		}
		if scope.SubnetID != "" && !slices.Contains(g.Spec.SubnetIDs, scope.SubnetID) {
			bad.Add("subnetId", "the group %s has no subnet %q; it has %s", g.Name, scope.SubnetID, strings.Join(g.Spec.SubnetIDs, ", "))
		}
		if scope.Room < 0 {
			bad.Add("room", "must be 0 or more, not %d", scope.Room)
		}
		if bad.Err() != nil {
			return bad.Err()
		}
		change(g, time.Now().UTC())
		return g.save(tx)
	})
}
