package cluster

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Pool is an instance type in a zone, which is what has capacity or lacks it.
type Pool struct {
	Type string `json:"type"`
	Zone string `json:"zone"`
}

func (p Pool) String() string { return p.Type + " in " + p.Zone }

// Pool returns where the instance has its place.
func (c Compute) Pool() Pool { return Pool{c.Type, c.Placement.Zone} }

// Refusal is a provider's answer that a pool has no room.
type Refusal struct {
	Pool   Pool   `json:"pool"`
	Detail string `json:"detail"`
}

// offer is one way to launch an instance of a group.
type offer struct {
	instanceType instancetype.Type
	subnetID     string
	placement    Placement
	price        float64
	// room is how many more instances it takes, and limit is what says so.
	room  int
	limit string
}

const unlimited = math.MaxInt

func (o offer) pool() Pool { return Pool{o.instanceType.Name, o.placement.Zone} }

func (o *offer) narrow(room int, limit string) {
	room = max(room, 0)
	if room < o.room {
		o.room, o.limit = room, limit
	}
}

// byPrice puts an unknown price last.
func byPrice(a, b offer) int {
	return cmp.Compare(cmp.Or(a.price, math.Inf(1)), cmp.Or(b.price, math.Inf(1)))
}

// choose picks from offers that all have room. Of equals, the first wins.
func choose(offers []offer, spec *GroupSpec) offer {
	deepest := slices.MaxFunc(offers, func(a, b offer) int { return cmp.Compare(a.room, b.room) })
	switch {
	case spec.PurchaseOption != Spot:
		return offers[0]
	case spec.SpotStrategy == LowestPrice:
		return slices.MinFunc(offers, byPrice)
	case spec.SpotStrategy == CapacityOptimized:
		return deepest
	default:
		deep := slices.DeleteFunc(slices.Clone(offers), func(o offer) bool { return o.room < deepest.room-o.room })
		return slices.MinFunc(deep, byPrice)
	}
}

// placer places instances within one transaction, so that two clusters
// cannot both take a pool's last place.
type placer struct {
	tx    *store.Tx
	types *instancetype.Catalog
	now   time.Time

	groups map[string]*Group
	// The counts are read only once a limit needs them, which keeps that off the usual path.
	counts    []*placeCount
	hasCounts bool
}

func (s *Service) placer(tx *store.Tx) *placer {
	return &placer{tx: tx, types: s.options.Types, now: time.Now(), groups: map[string]*Group{}}
}

// put stores an instance, first giving it a place if it needs one and there is any.
// The instance must be new, or stored without a place.
func (p *placer) put(i *Instance) error {
	if i.Role == link.Compute && !i.Compute.Placed {
		if err := p.place(&i.Compute); err != nil {
			return err
		}
	}
	if p.hasCounts && i.Compute.Placed && i.State != Terminated {
		p.count(i.Compute)
	}
	return instances.Put(p.tx, i)
}

func (p *placer) group(id string) (g *Group, err error) {
	if p.groups[id] == nil {
		p.groups[id], err = groups.Get(p.tx, id)
	}
	return p.groups[id], err
}

// held returns the counts, which it reads once however many instances are placed.
func (p *placer) held() (_ []*placeCount, err error) {
	if !p.hasCounts {
		p.counts, err = placeCounts.All(p.tx)
		p.hasCounts = err == nil
	}
	return p.counts, err
}

// count does to the counts in hand what the store's triggers do to its own.
func (p *placer) count(c Compute) {
	for _, h := range p.counts {
		if h.Pool == c.Pool() && h.GroupID == c.GroupID && h.SubnetID == c.SubnetID {
			h.Held++
			return
		}
	}
	p.counts = append(p.counts, &placeCount{Pool: c.Pool(), GroupID: c.GroupID, SubnetID: c.SubnetID, Held: 1})
}

func (p *placer) place(c *Compute) error {
	g, err := p.group(c.GroupID)
	if g == nil {
		return err
	}
	offers, err := p.offers(g, c, p.held)
	if err != nil {
		return err
	}
	open := slices.DeleteFunc(slices.Clone(offers), func(o offer) bool { return o.room == 0 })
	if len(open) == 0 {
		c.NoRoom = whyNoRoom(offers)
		return nil
	}
	best := choose(open, g.Applied)
	c.Type, c.SubnetID, c.Placement, c.Placed, c.NoRoom = best.instanceType.Name, best.subnetID, best.placement, true, ""
	c.PricePerHour = best.price
	c.PriceEstimated = c.Spot && best.price > 0 && best.instanceType.StatedSpotPrice(best.placement.Zone) == 0
	return nil
}

// offers lists each subnet in the group's order, and in each subnet each type.
func (p *placer) offers(g *Group, c *Compute, held func() ([]*placeCount, error)) ([]offer, error) {
	var all []offer
	for n, subnetID := range g.Applied.SubnetIDs {
		for _, name := range g.InstanceTypes {
			t, _ := p.types.Get(name)
			t.Name = name // a group outlives its type's entry in muster.yaml
			o := offer{instanceType: t, subnetID: subnetID, placement: g.Applied.Placements[n], room: unlimited}
			o.price = t.Price(o.placement.Zone, c.Spot)
			if err := p.measure(&o, g, held); err != nil {
				return nil, err
			}
			for _, refusal := range c.Refusals {
				if refusal.Pool == o.pool() {
					o.narrow(0, refusal.Detail)
				}
			}
			all = append(all, o)
		}
	}
	return all, nil
}

// measure narrows an offer to the operator's limit and to the group's shortages.
func (p *placer) measure(o *offer, g *Group, held func() ([]*placeCount, error)) error {
	if most, limited := o.instanceType.Capacity(o.placement.Zone); limited {
		used, err := countTaken(held, func(h *placeCount) bool { return h.Pool == o.pool() })
		if err != nil {
			return err
		}
		o.narrow(most-used, fmt.Sprintf("muster.yaml gives %s a capacity of %d", o.pool(), most))
	}
	for _, shortage := range g.Shortages {
		if !p.now.Before(shortage.Until) || !shortage.covers(o.instanceType.Name, o.subnetID) {
			continue
		}
		used, err := countTaken(held, func(h *placeCount) bool { return h.GroupID == g.ID && shortage.covers(h.Type, h.SubnetID) })
		if err != nil {
			return err
		}
		o.narrow(shortage.Room-used, shortage.String())
	}
	return nil
}

// placeCount is how many of a group's live instances have their place in one pool and subnet.
type placeCount struct {
	Pool
	GroupID  string `json:"groupId"`
	SubnetID string `json:"subnetId"`
	Held     int    `json:"held"`
}

// placeCounts covers every cluster. Triggers on instances keep it, so a limit is checked without reading any.
var placeCounts = store.Table[placeCount]{Name: "instance_places"}

func countTaken(held func() ([]*placeCount, error), match func(*placeCount) bool) (n int, err error) {
	all, err := held()
	for _, h := range all {
		if match(h) {
			n += h.Held
		}
	}
	return n, err
}

func whyNoRoom(offers []offer) string {
	const most = 3
	var limits []string
	for _, o := range offers {
		if !slices.Contains(limits, o.limit) {
			limits = append(limits, o.limit)
		}
	}
	if len(limits) > most {
		limits = append(limits[:most], fmt.Sprintf("and %d more", len(limits)-most))
	}
	return strings.Join(limits, "; ")
}

// PlaceElsewhere stores that the provider has no room where an instance was placed,
// and gives the instance the next best place, if there is one. It returns the new record.
func (s *Service) PlaceElsewhere(ctx context.Context, instanceID string, refusal error) (*Instance, error) {
	return store.Write(ctx, s.options.DB, func(tx *store.Tx) (*Instance, error) {
		i, err := instances.Get(tx, instanceID)
		if err != nil {
			return nil, err
		} else if i == nil {
			return nil, fmt.Errorf("the instance %s has no record", instanceID)
		}
		c := &i.Compute
		c.Refusals = append(c.Refusals, Refusal{c.Pool(), fmt.Sprintf("%.300s", refusal)})
		c.Placed, c.PricePerHour, c.PriceEstimated = false, 0, false
		if err := instances.Put(tx, i); err != nil { // so that its old place is not counted
			return nil, err
		}
		return i, s.placer(tx).put(i)
	})
}

// capacityNotices are those of a group's types and purchase option.
func (g *Group) capacityNotices(now time.Time) (n notes) {
	spec := g.Spec
	n.when(spec.PurchaseOption != OnDemand && spec.PurchaseOption != Spot,
		"purchaseOption %s reserves nothing: instances launch on demand, at that price, and no reservation's dates or size apply.",
		spec.PurchaseOption)
	n.when(spec.PurchaseOption != Spot && spec.SpotStrategy != "",
		"spotOptions.allocationStrategy has no effect without purchaseOption SPOT.")
	n = append(n, g.CapacityNotes(now)...)
	if g.Rollback != nil {
		n = append(n, g.Rollback.Message())
	}
	return n
}
