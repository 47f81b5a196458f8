package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/slurm"
)

// providerTag chooses where a new cluster runs.
const providerTag = extensionPrefix + "provider"

// Host describes where a provider's clusters really run.
type Host struct {
	Provider     string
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
}

// HostOf returns where a cluster runs.
func (s *Service) HostOf(c *Cluster) Host {
	host, _ := s.host(c.Provider) // a server does not start without the providers of its clusters
	return host
}

func (s *Service) host(provider string) (Host, bool) {
	i := slices.IndexFunc(s.options.Hosts, func(h Host) bool { return h.Provider == provider })
	return s.options.Hosts[max(i, 0)], i >= 0
}

// chooseProvider settles for good where a new cluster runs.
func (s *Service) chooseProvider(bad *fault.List, c *Cluster) {
	c.Provider = cmp.Or(c.Tags[providerTag], s.options.Hosts[0].Provider)
	if _, open := s.host(c.Provider); !open {
		var names []string
		for _, host := range s.options.Hosts {
			names = append(names, host.Provider)
		}
		bad.Add("tags."+providerTag, "this server runs clusters on %s, not on %q; choose that, or add to providers in muster.yaml",
			strings.Join(names, " or "), c.Provider)
	}
}

func (c *Cluster) providerNotices(host Host) notes {
	n := notes(slices.Clone(host.Notices))
	if host.NoticesOf != nil {
		n = append(n, host.NoticesOf(c.Region, c.Name)...)
	}
	asked, tagged := c.Tags[providerTag]
	n.when(tagged && asked != c.Provider, "The tag %s has no effect now: the cluster stays on %s, where it was created.", providerTag, c.Provider)
	return n
}
