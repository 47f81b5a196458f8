package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
	"github.com/muster-hpc/muster/internal/slurm"
)

// providerTag chooses where a new cluster or a new group runs. The choice is stored and
// final, because a tag can change at any moment, with no update that could replace nodes.
const providerTag = extensionPrefix + "provider"

// Host describes where a provider's instances really run. The rules go by these facts, and never by the provider's name.
type Host struct {
	Provider string
	// Network is the provider's Capabilities.Network.
	Network      string
	Slurm        slurm.Host
	Architecture string
	// StockImage is the image of controllers, and what an adopted AMI stands for.
	StockImage string
	// Notices tell of what no cluster can have here.
	Notices []string
	// NoticesOf, unless it is nil, tells of what the operator's settings do to one cluster.
	NoticesOf func(region, name string) []string
	// RoleNotices, unless it is nil, tells of a group's role as that is now.
	RoleNotices func(*Group) []string
	// GPUs is how many real ones the nodes share.
	GPUs int
	// Uncapped is true where nothing holds a node to its type's CPUs and memory.
	Uncapped bool
	// SizedDisks is the provider's Capabilities.SizedDisks.
	SizedDisks bool
	// ShortagesOf, unless it is nil, tells of a cluster's nodes that have less of the host than their size says.
	ShortagesOf func(clusterID string) []string
	// WhyNoCgroups begins the notice that Slurm has no cgroups. It is empty if the cause is the host.
	WhyNoCgroups string
}

// ProviderOf names the provider of one of the cluster's instances.
func (c *Cluster) ProviderOf(i *Instance) string { return cmp.Or(i.Compute.Provider, c.Provider) }

// ProviderOfGroup names the provider that launches a group's instances.
func (f Family) ProviderOfGroup(g *Group) string { return f.Cluster.providerOfGroup(g) }

func (c *Cluster) providerOfGroup(g *Group) string { return cmp.Or(g.Provider, c.Provider) }

// Providers names the cluster's provider, and then any others that its groups have.
func (f Family) Providers() []string {
	names := []string{f.Cluster.Provider}
	for _, g := range f.Groups {
		if name := f.ProviderOfGroup(g); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// AllProviders is Family.Providers with those of deleted groups, which may still have a network for the cluster.
func (c *Cluster) AllProviders() []string { return append([]string{c.Provider}, c.GroupProviders...) }

// noteProvider stores that a group of the cluster has a provider.
func (c *Cluster) noteProvider(tx *store.Tx, name string) error {
	if slices.Contains(c.AllProviders(), name) {
		return nil
	}
	c.GroupProviders = append(c.GroupProviders, name)
	return c.save(tx)
}

// HostOf returns where a cluster's controller and login node run.
func (s *Service) HostOf(c *Cluster) Host {
	host, _ := s.host(c.Provider) // a server does not start without the providers of its clusters
	return host
}

// HostOfGroup returns where a group's nodes run.
func (s *Service) HostOfGroup(c *Cluster, g *Group) Host {
	host, _ := s.host(c.providerOfGroup(g))
	return host
}

// host returns the default one, and false, if the server does not have the provider.
func (s *Service) host(provider string) (Host, bool) {
	i := slices.IndexFunc(s.options.Hosts, func(h Host) bool { return h.Provider == provider })
	return s.options.Hosts[max(i, 0)], i >= 0
}

// chooseProvider settles for good where a new cluster runs.
func (s *Service) chooseProvider(bad *fault.List, c *Cluster) {
	c.Provider = cmp.Or(c.Tags[providerTag], s.options.Hosts[0].Provider)
	s.checkProvider(bad, c.Provider)
}

// chooseGroupProvider settles for good where a new group's nodes run.
func (s *Service) chooseGroupProvider(bad *fault.List, c *Cluster, g *Group) {
	g.Provider = cmp.Or(g.Tags[providerTag], c.Provider)
	if g.Provider == c.Provider || !s.checkProvider(bad, g.Provider) {
		return
	}
	const fix = "remove the tag, or put the group in a cluster that has the same tag"
	ofGroup, ofCluster := s.HostOfGroup(c, g), s.HostOf(c)
	switch {
	case ofGroup.Network == "" || ofGroup.Network != ofCluster.Network:
		bad.Add("tags."+providerTag, "nodes on %s could not reach the cluster %s, which runs on %s, as the two share no network; %s",
			g.Provider, c.Name, c.Provider, fix)
	case ofCluster.Slurm.Cgroups && (!ofGroup.Slurm.Cgroups || ofGroup.Slurm.CgroupsV1 != ofCluster.Slurm.CgroupsV1): // all nodes read one slurm.conf
		bad.Add("tags."+providerTag, "nodes on %s have no cgroups, which Slurm uses in the cluster %s on %s; %s",
			g.Provider, c.Name, c.Provider, fix)
	}
}

// checkProvider reports whether the server has the provider that a tag names.
func (s *Service) checkProvider(bad *fault.List, name string) bool {
	if _, open := s.host(name); open {
		return true
	}
	var names []string
	for _, host := range s.options.Hosts {
		names = append(names, host.Provider)
	}
	bad.Add("tags."+providerTag, "this server runs clusters on %s, not on %q; choose that, or add to providers in muster.yaml",
		strings.Join(names, " or "), name)
	return false
}

// providerTagNotices tells of a tag that has been changed since the resource was created on a provider.
func (r *Resource) providerTagNotices(provider string) (n notes) {
	asked, tagged := r.Tags[providerTag]
	n.when(tagged && asked != provider,
		"The tag %s has no effect now: the %s stays on %s, where it was created.", providerTag, r.Kind.Noun(), provider)
	return n
}

// operatorNotices are what the server has to say about a cluster on this host.
func (h Host) operatorNotices(c *Cluster) notes {
	n := notes(slices.Clone(h.Notices))
	if h.NoticesOf != nil {
		n = append(n, h.NoticesOf(c.Region, c.Name)...)
	}
	if h.ShortagesOf != nil {
		n = append(n, h.ShortagesOf(c.ID)...)
	}
	return n
}
