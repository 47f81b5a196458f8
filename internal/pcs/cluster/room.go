package cluster

import (
	"context"
	"slices"

	"github.com/muster-hpc/muster/internal/lib/store"
)

// RoomFor is roomFor, for a caller that has not read the places.
func (s *Service) RoomFor(ctx context.Context, g *Group) (fits int, limit string, err error) {
	held, err := store.Read(ctx, s.options.DB, placeCounts.All)
	if err != nil {
		return 0, "", err
	}
	fits, limit = s.roomFor(g, held)
	return fits, limit, nil
}

// roomFor returns how many instances a group could have now, counting those that it has, within the limits that
// Muster knows of: pools' capacities and injected shortages. Limit names them if that is less than the group's maximum.
func (s *Service) roomFor(g *Group, taken []*placeCount) (fits int, limit string) {
	current := func() ([]*placeCount, error) { return taken, nil }
	fits, _ = countTaken(current, func(p *placeCount) bool { return p.GroupID == g.ID }) // current never fails
	// Limits may overlap, so each offer is filled in turn, on paper.
	for most := g.Applied.Scaling.Max; fits < most; {
		offers, _ := s.placer(nil).offers(g, &Compute{}, current)
		open := slices.IndexFunc(offers, func(o offer) bool { return o.room > 0 })
		if open < 0 {
			return fits, whyNoRoom(offers)
		}
		more := min(offers[open].room, most-fits)
		taken = append(taken, &placeCount{Pool: offers[open].pool(), GroupID: g.ID, SubnetID: offers[open].subnetID, Held: more})
		fits += more
	}
	return fits, ""
}
