package instancetype

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"sync"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Pool is what the operator has stated of a type in one zone.
type Pool struct {
	// Zone is empty for what holds in each zone that does not say otherwise.
	Zone string
	// Capacity is the most instances at once, of all clusters. It is nil for no limit.
	Capacity *int
	// SpotPricePerHour is 0 for the type's.
	SpotPricePerHour float64
}

// spotShare of the price on demand is the estimate of a Spot price. AWS's own
// change by the hour, and it publishes no list of them.
const spotShare = 0.4

func (t Type) pool(zone string) Pool {
	for _, pool := range t.Pools {
		if pool.Zone == zone {
			return pool
		}
	}
	return Pool{}
}

// StatedSpotPrice is the operator's Spot price in a zone, or 0 if there is none.
func (t Type) StatedSpotPrice(zone string) float64 {
	return cmp.Or(t.pool(zone).SpotPricePerHour, t.pool("").SpotPricePerHour, t.SpotPricePerHour)
}

// Price is what an instance in a zone costs, in US dollars an hour. It is 0 if that is unknown.
func (t Type) Price(zone string, spot bool) float64 {
	if !spot {
		return t.PricePerHour
	}
	return cmp.Or(t.StatedSpotPrice(zone), math.Round(t.PricePerHour*spotShare*1e6)/1e6)
}

// Capacity is the most instances that a zone holds, if the operator has limited it.
func (t Type) Capacity(zone string) (most int, limited bool) {
	if capacity := cmp.Or(t.pool(zone).Capacity, t.pool("").Capacity); capacity != nil {
		return *capacity, true
	}
	return 0, false
}

var zoneForm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z]+(-[a-z]+)+-[0-9]+[a-z]$`) })

func (t Type) checkPools(bad *fault.List, typeField string) {
	seen := map[string]bool{}
	for i, pool := range t.Pools {
		field := fmt.Sprintf("%spools[%d]", typeField, i)
		switch {
		case pool.Zone != "" && !zoneForm().MatchString(pool.Zone):
			bad.Add(field+".zone", "must be an availability zone such as us-east-1a, not %q", pool.Zone)
		case seen[pool.Zone]:
			bad.Add(field+".zone", "is the same as that of an earlier pool; merge the two")
		case pool.Capacity == nil && pool.SpotPricePerHour == 0:
			bad.Add(field, "states nothing; give it a capacity or a spotPricePerHour")
		case pool.Capacity != nil && *pool.Capacity < 0:
			bad.Add(field+".capacity", "must be 0 or more, not %d", *pool.Capacity)
		}
		checkPrice(bad, field+".spotPricePerHour", pool.SpotPricePerHour)
		seen[pool.Zone] = true
	}
}

const highestPrice = 1e6

func checkPrice(bad *fault.List, field string, price float64) {
	if math.IsNaN(price) || price < 0 || price > highestPrice {
		bad.Add(field, "must be from 0 to %.0f US dollars an hour, not %v", highestPrice, price)
	}
}
