package cluster

import (
	"slices"
)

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
