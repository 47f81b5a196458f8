package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/aws/instancetype"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// newLabWithProviders has its cluster on "home". Only "near" can serve it too.
func newLabWithProviders(t *testing.T) *lab {
	l := newLab(t)
	host := func(name, network string) Host {
		h := testHost
		h.Provider, h.Network = name, network
		return h
	}
	near, plain := host("near", "lan"), host("plain", "lan")
	near.Architecture, plain.Slurm.Cgroups = instancetype.ARM64, false
	l.options.Hosts = []Host{host("home", "lan"), near, plain, host("far", "wan"), host("alone", "")}
	l.must(edit(t.Context(), l.Service, clusters, l.cluster.ID, func(c *Cluster) { c.Provider = "home" }))
	return l
}

func (l *lab) createGroupOn(provider string) (*Group, error) {
	request := soundGroup("other")
	request.Tags = map[string]string{providerTag: provider}
	return l.CreateGroup(l.t.Context(), here, request)
}

func (l *lab) hasNotice(g *Group, words string) bool {
	return slices.ContainsFunc(l.Notices(l.family(), time.Now()), func(n Notice) bool {
		return n.Resource.ID == g.ID && strings.Contains(n.Message, words)
	})
}

func TestAGroupIsRefusedAProviderThatCannotServeItsCluster(t *testing.T) {
	l := newLabWithProviders(t)
	for provider, cause := range map[string]string{
		"far": "share no network", "alone": "share no network", "plain": "have no cgroups", "nowhere": `not on "nowhere"`,
	} {
		_, err := l.createGroupOn(provider)
		l.refuses(err, fault.KindInvalid, cause)
		l.refusesField(err, "tags.muster:provider")
	}

	l.options.Hosts[0].Network = ""
	l.refuses(errorOf(l.createGroupOn("alone")), fault.KindInvalid, "share no network")
	l.must(errorOf(l.createGroupOn("home"))) // as when a stack gives its tags to every resource
}

func TestAGroupKeepsTheProviderOfItsCreation(t *testing.T) {
	l, ctx := newLabWithProviders(t), t.Context()
	g, err := l.createGroupOn("near")
	l.finish(g, err, nil)
	if !l.hasNotice(g, "run on this host's arm64") || l.hasNotice(l.group, "arm64") || l.hasNotice(g, providerTag) {
		t.Errorf("the notices are not those of each group's own host: %v", l.Notices(l.family(), time.Now()))
	}
	uses, err := store.Read(ctx, l.options.DB, func(tx *store.Tx) ([]ImageUse, error) { return ImageUses(tx, "near", "ami-stock") })
	if err != nil || len(uses) != 1 || uses[0].Group.ID != g.ID {
		t.Errorf("the images in use on the group's provider are %+v, %v", uses, err)
	}

	l.must(l.Tag(ctx, here.Region, g.ARN(), map[string]string{providerTag: "home"}))
	if !l.hasNotice(g, "no effect now: the compute node group stays on near") {
		t.Error("a changed tag draws no notice")
	}
	c := l.family().Cluster
	// The lab's first group has no provider in its record.
	got := []string{c.ProviderOf(l.add(g, 1)[0]), c.ProviderOf(l.add(l.group, 1)[0]),
		c.ProviderOf(c.NewInstance(link.Login, "l", time.Now()))}
	if want := []string{"near", "home", "home"}; !slices.Equal(got, want) {
		t.Errorf("the instances are on %q, want %q", got, want)
	}

	both := []string{"home", "near"}
	if got := l.family().Providers(); !slices.Equal(got, both) {
		t.Errorf("the family is on %q", got)
	}
	l.finish(g, l.DeleteGroup(ctx, here, Child{"lab", "other"}), nil)
	if f := l.family(); len(f.Providers()) != 1 || !slices.Equal(f.Cluster.AllProviders(), both) {
		t.Errorf("without the group the family is on %q, and has been on %q", f.Providers(), f.Cluster.AllProviders())
	}
}
