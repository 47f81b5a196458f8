package ec2

import (
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
)

const noOptIn = "opt-in-not-required"

type zone struct {
	ZoneName, ZoneID, ZoneType, ZoneState, RegionName, NetworkBorderGroup, OptInStatus string
}

func (z zone) key() string { return z.ZoneName }

func (z zone) attributes() attributes {
	return attributes{
		"zone-name": {z.ZoneName}, "zone-id": {z.ZoneID}, "zone-type": {z.ZoneType}, "state": {z.ZoneState},
		"region-name": {z.RegionName}, "network-border-group": {z.NetworkBorderGroup}, "opt-in-status": {z.OptInStatus},
	}
}

type zoneList struct {
	Zones []zone `reply:"availabilityZoneInfo"`
}

func describeZones(c *call, in struct {
	filtering
	Names []string `query:"ZoneName"`
	IDs   []string `query:"ZoneId"`
	// No zone needs opting in to, so either value gives the same list.
	AllAvailabilityZones bool
}) (out zoneList, err error) {
	zones := account.Zones(c.region)
	all := query.List(zones, func(z account.Zone) zone {
		return zone{
			ZoneName: z.Name, ZoneID: z.ID, ZoneType: "availability-zone", ZoneState: available,
			RegionName: c.region, NetworkBorderGroup: c.region, OptInStatus: noOptIn,
		}
	})
	missing := func(name string) error {
		return query.Errorf(invalidValue, "%s has no zone %.100q; its zones are %v", c.region, name, zones)
	}
	out.Zones, _, err = describe(paging{filtering: in.filtering}, all,
		selector[zone]{in.Names, zone.key, missing}, selector[zone]{in.IDs, func(z zone) string { return z.ZoneID }, missing})
	return out, err
}

// region has no endpoint, because every region is served at Muster's one address.
type region struct{ RegionName, OptInStatus string }

func (r region) key() string { return r.RegionName }

func (r region) attributes() attributes {
	return attributes{"region-name": {r.RegionName}, "opt-in-status": {r.OptInStatus}}
}

type regionList struct {
	Regions []region `reply:"regionInfo"`
}

func describeRegions(c *call, in struct {
	filtering
	Names []string `query:"RegionName"`
	// No region needs opting in to, so either value gives the same list.
	AllRegions bool
}) (out regionList, err error) {
	all := query.List(account.Regions(c.region), func(name string) region { return region{name, noOptIn} })
	out.Regions, _, err = describe(paging{filtering: in.filtering}, all, selector[region]{in.Names, region.key, func(name string) error {
		return query.Errorf(invalidValue, "%.100q is not a region that Muster lists", name)
	}})
	return out, err
}
