package cluster

import (
	"context"
	"slices"

	"github.com/muster-hpc/muster/internal/lib/store"
)

// RoomFor returns how many instances a group could have now, counting those that it has, within the limits that
// Muster knows of: pools' capacities and injected shortages. Limit names them if that is less than the group's maximum.
func (s *Service) RoomFor(ctx context.Context, g *Group) (fits int, limit string, err error) {
	held, err := store.Read(ctx, s.options.DB, holdings.All)
	if err != nil {
		return 0, "", err
	}
	current := func() ([]*holding, error) { return held, nil }
	fits, _ = countHeld(current, func(h *holding) bool { return h.GroupID == g.ID }) // current never fails
	// Limits may overlap, so each offer is filled in turn, on paper.
	for most := g.Applied.Scaling.Max; fits < most; {
		offers, err := s.market(nil).offers(g, &Compute{}, current)
		if err != nil {
			return 0, "", err
		}
		open := slices.IndexFunc(offers, func(o offer) bool { return o.room > 0 })
		if open < 0 {
			return fits, whyNoRoom(offers), nil
		}
		taken := min(offers[open].room, most-fits)
		held = append(held, &holding{Pool: offers[open].pool(), GroupID: g.ID, SubnetID: offers[open].subnetID, Held: taken})
		fits += taken
	}
	return fits, "", nil
}
