package cluster

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/ec2"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// withHistory gives the node n-1 the instances old, late and live, in that order.
func (l *lab) withHistory() *lab {
	var all []*Instance
	for n, id := range []string{"old", "late", "live"} {
		i := l.cluster.NewInstance(link.Compute, "n-1", time.Now().Add(time.Duration(n-3)*time.Hour))
		i.ID, i.Compute = id, l.family().Group(l.group.ID).Compute()
		if ago, ended := map[string]time.Duration{"old": 2 * time.Hour, "late": time.Minute}[id]; ended {
			i.State, i.EndedAt = Terminated, time.Now().Add(-ago)
		}
		all = append(all, i)
	}
	l.must(l.AddInstances(l.t.Context(), all))
	return l
}

func (l *lab) idsOf(all []*Instance, err error) string {
	l.t.Helper()
	l.must(err)
	var names []string
	for _, i := range all {
		names = append(names, i.ID)
	}
	return strings.Join(names, " ")
}

func TestRecentAndLatestInstances(t *testing.T) {
	l, ctx := newLab(t).withHistory(), t.Context()
	if got := l.idsOf(l.RecentInstances(ctx, l.cluster.ID)); got != "late live" {
		t.Errorf("the recent are %q", got)
	}
	asked := []string{"live", "old", "none", "late", "live"}
	for region, want := range map[string]string{here.Region: "late live", "eu-west-1": ""} {
		if got := l.idsOf(l.RecentInstancesWithIDs(ctx, region, asked)); got != want {
			t.Errorf("by id in %s: got %q, want %q", region, got, want)
		}
	}
	for name, want := range map[string]string{"old": "old", "n-1": "live", "compute": "live"} {
		if i, err := l.LatestInstance(ctx, l.cluster, name); err != nil || i.ID != want {
			t.Errorf("the latest of %s is %+v, %v", name, i, err)
		}
	}
	l.refuses(errorOf(l.LatestInstance(ctx, l.cluster, "n-2")), fault.KindNotFound, "n-2")
}

func TestTagsGoWithTheirInstances(t *testing.T) {
	l, ctx := newLab(t).withHistory(), t.Context()
	l.must(l.options.DB.Update(ctx, func(tx *store.Tx) (err error) {
		for id, typ := range map[string]string{"old": account.TypeInstance, "late": account.TypeInstance, "live": account.TypeInstance, "vpc": account.TypeVPC} {
			err = errors.Join(err, ec2.ChangeTags(tx, ec2.Tagged{Region: here.Region, ID: id, Type: typ}, []account.Tag{{Key: "Name"}}, nil))
		}
		return err
	}))
	want := func(ids ...string) {
		t.Helper()
		tagged, err := store.Read(ctx, l.options.DB, func(tx *store.Tx) (map[string]*ec2.Tagged, error) { return ec2.ListTags(tx, here.Region) })
		if got := slices.Sorted(maps.Keys(tagged)); err != nil || !slices.Equal(got, ids) {
			t.Errorf("%q have tags, want %q: %v", got, ids, err)
		}
	}
	l.must(l.PruneInstances(ctx, l.cluster.ID, KeptInstances))
	want("late", "live", "vpc")
	l.must(l.options.DB.Update(ctx, l.cluster.remove))
	want("vpc")
}
