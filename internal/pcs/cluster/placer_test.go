package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

var subnetA, subnetB = ec2.DefaultSubnets(account.DefaultRegion)[0].ID, ec2.DefaultSubnets(account.DefaultRegion)[1].ID

// mixedGroup makes a group of the operator's types, in the zones a and b.
func (l *lab) mixedGroup(name, purchase, strategy string, types ...instancetype.Type) *Group {
	request := soundGroup(name)
	request.InstanceTypes, request.SubnetIDs, request.PurchaseOption, request.SpotStrategy = nil, &[]string{subnetA, subnetB}, &purchase, &strategy
	for i := range types {
		types[i].VCPUs, types[i].MemoryMiB = 2, 1024
		request.InstanceTypes = append(request.InstanceTypes, types[i].Name)
	}
	var err error
	l.options.Types, err = instancetype.NewCatalog(types)
	l.must(err)
	g, err := l.CreateGroup(l.t.Context(), here, request)
	l.finish(g, err, nil)
	return l.family().Group(g.ID)
}

// add stores new instances of a group together, as one plan does.
func (l *lab) add(g *Group, count int) (added []*Instance) {
	for range count {
		i := l.cluster.NewInstance(link.Compute, ids.Lower(8), time.Now())
		i.Compute = l.family().Group(g.ID).Compute()
		added = append(added, i)
	}
	l.must(l.AddInstances(l.t.Context(), added))
	return added
}

// places is each instance's type and the last letter of its zone, or "-".
func places(instances []*Instance) string {
	var all []string
	for _, i := range instances {
		if all = append(all, "-"); i.Compute.Placed {
			all[len(all)-1] = i.Compute.Type + "/" + strings.TrimPrefix(i.Compute.Placement.Zone, account.DefaultRegion)
		}
	}
	return strings.Join(all, " ")
}

func (l *lab) wantPlaces(instances []*Instance, want string) {
	l.t.Helper()
	if got := places(instances); got != want {
		l.t.Errorf("the places are %q, want %q", got, want)
	}
}

func pooled(name string, price float64, inA, inB int) instancetype.Type {
	return instancetype.Type{Name: name, PricePerHour: price, Pools: []instancetype.Pool{{Zone: "us-east-1a", Capacity: &inA}, {Capacity: &inB}}}
}

func TestStrategiesChooseByPriceAndCapacity(t *testing.T) {
	for _, c := range []struct{ purchase, strategy, want string }{
		{OnDemand, LowestPrice, "dear/a cheap/a dear/b dear/b dear/b dear/b dear/b dear/b fair/b fair/b fair/b fair/b -"},
		{"CAPACITY_BLOCK", "", "dear/a cheap/a dear/b"},
		{Spot, LowestPrice, "cheap/a fair/b fair/b fair/b fair/b dear/a dear/b"},
		{Spot, CapacityOptimized, "dear/b dear/b dear/b fair/b dear/b fair/b"},
		{Spot, PriceCapacityOptimized, "fair/b fair/b dear/b dear/b fair/b dear/b dear/b cheap/a"},
		{Spot, "", "fair/b fair/b dear/b"},
	} {
		t.Run(c.purchase+" "+c.strategy, func(t *testing.T) {
			l := newLab(t)
			g := l.mixedGroup("mixed", c.purchase, c.strategy, pooled("dear", 3, 1, 6), pooled("fair", 2, 0, 4), pooled("cheap", 1, 1, 0))
			l.wantPlaces(l.add(g, len(strings.Fields(c.want))), c.want)
		})
	}
}

func TestAnInstanceKeepsThePriceOfItsPlace(t *testing.T) {
	l := newLab(t)
	g := l.mixedGroup("mixed", Spot, LowestPrice, instancetype.Type{Name: "unpriced"}, instancetype.Type{
		Name: "priced", PricePerHour: 1, Pools: []instancetype.Pool{{Capacity: new(1)}, {Zone: "us-east-1b", SpotPricePerHour: 0.25}},
	})
	var got []string
	for _, i := range l.add(g, 3) {
		stored, err := l.Instance(t.Context(), i.ID)
		l.must(err)
		got = append(got, fmt.Sprint(stored.Compute.Type, stored.Compute.SubnetID == subnetB, stored.Compute.PricePerHour, stored.Compute.PriceEstimated))
	}
	if want := []string{"pricedtrue 0.25 false", "pricedfalse 0.4 true", "unpricedfalse 0 false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAPoolIsSharedAndFreedByAnEnd(t *testing.T) {
	l := newLab(t)
	one, other := l.mixedGroup("one", OnDemand, "", pooled("rare", 1, 1, 0)), l.mixedGroup("other", Spot, "", pooled("rare", 1, 1, 0))
	first, refused := l.add(one, 1)[0], l.add(other, 1)[0]
	if want := "muster.yaml gives rare in us-east-1a a capacity of 1; muster.yaml gives rare in us-east-1b a capacity of 0"; refused.Compute.NoRoom != want || refused.Compute.PricePerHour != 0 {
		t.Errorf("the second instance is %+v", refused.Compute)
	}
	l.must(l.Record(t.Context(), Progress{InstanceID: first.ID, State: Terminating}))
	l.wantPlaces(l.add(other, 1), "-")
	l.must(l.Record(t.Context(), Progress{InstanceID: first.ID, State: Terminated}))
	l.wantPlaces(l.add(other, 1), "rare/a")
}

func TestARefusedInstanceTriesEachPlaceOnce(t *testing.T) {
	l := newLab(t)
	added := l.add(l.mixedGroup("mixed", OnDemand, "", instancetype.Type{Name: "x"}, instancetype.Type{Name: "y"}), 1)
	for _, want := range []string{"y/a", "x/b", "y/b", "-"} {
		var err error
		added[0], err = l.PlaceElsewhere(t.Context(), added[0].ID, errors.New("the host is full"))
		l.must(err)
		l.wantPlaces(added, want)
	}
	if got := added[0].Compute.NoRoom; got != "the host is full" {
		t.Errorf("the reason is %q", got)
	}
}

func TestShortages(t *testing.T) {
	l, ctx, start := newLab(t), t.Context(), time.Now()
	g, later := l.mixedGroup("mixed", OnDemand, "", instancetype.Type{Name: "x"}, instancetype.Type{Name: "y"}), start.Add(time.Hour)
	l.must(l.AddShortage(ctx, g, InjectedShortage{InstanceType: "x", Until: later}))
	l.wantPlaces(l.add(g, 1), "y/a")
	l.must(l.AddShortage(ctx, g, InjectedShortage{SubnetID: subnetA, Until: later}))
	l.wantPlaces(l.add(g, 1), "y/b")
	l.must(l.AddShortage(ctx, g, InjectedShortage{Room: 3, Until: later}))
	l.wantPlaces(l.add(g, 2), "y/b -")
	l.wantPlaces(l.add(l.group, 1), "c7a.large/a")

	g = l.family().Group(g.ID)
	if len(g.CapacityNotes(start)) != 3 || len(g.CapacityNotes(later)) != 0 || g.capacityReturned(start, time.Now()) || !g.capacityReturned(start, later) {
		t.Errorf("the shortages do not end when they should: %+v", g.Shortages)
	}
	for _, step := range []struct {
		scope  InjectedShortage
		lifted int
		next   string
	}{{InjectedShortage{InstanceType: "x"}, 1, "-"}, {InjectedShortage{}, 2, "x/a"}} {
		if lifted, err := l.LiftShortages(ctx, g, step.scope); err != nil || lifted != step.lifted {
			t.Errorf("lifted %d of %+v: %v", lifted, step.scope, err)
		}
		l.wantPlaces(l.add(g, 1), step.next)
	}
	if !l.family().Group(g.ID).capacityReturned(start, time.Now()) {
		t.Error("lifting did not count as a return of capacity")
	}
	l.refuses(l.AddShortage(ctx, g, InjectedShortage{InstanceType: "z"}), fault.KindInvalid, "it has x, y")
	l.refusesField(l.AddShortage(ctx, g, InjectedShortage{SubnetID: "subnet-1"}), "subnetId")
	l.refusesField(l.AddShortage(ctx, g, InjectedShortage{Room: -1}), "room")
}

func TestOnlyALostSubnetOutdatesAnInstance(t *testing.T) {
	l := newLab(t)
	i := l.add(l.group, 1)[0]
	for _, subnets := range [][]string{{subnetB, subnetA}, {subnetB}} {
		if got := l.update(GroupChange{SubnetIDs: &subnets}).Standard().Outdated(i); got != (len(subnets) == 1) {
			t.Errorf("with %d subnets, outdated is %t", len(subnets), got)
		}
	}
}

func TestMixedTypesShowSlurmWhatAllHave(t *testing.T) {
	l := newLab(t)
	var bad fault.List
	got := l.shapeOf(&bad, []string{"g6.xlarge", "g4dn.xlarge", "g6e.xlarge"})
	if want := (Shape{VCPUs: 4, Cores: 2, MemoryMiB: 16 << 10, GPUs: 1, Architecture: instancetype.X86_64}); got != want || bad.Err() != nil {
		t.Errorf("got %+v, %v; want %+v", got, bad.Err(), want)
	}
}
