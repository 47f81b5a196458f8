package cluster

import (
	"cmp"
	"strings"
)

// DiskBytes is the size of the disk of a group's nodes, or for nil that of the built-in login instance.
func (s *Service) DiskBytes(g *Group) int64 {
	var asked int
	if g != nil {
		asked, _ = g.Applied.Launch.TemplateData.RootVolumeGiB()
	}
	return int64(cmp.Or(asked, s.options.DiskGiB)) << 30
}

// ScratchBytes is the size of an instance type's own store, or 0.
func (s *Service) ScratchBytes(instanceType string) int64 {
	known, _ := s.options.Types.Get(instanceType) // one that has left muster.yaml has none
	return int64(known.InstanceStoreGB) * 1e9
}

// diskNotices tells of what a launch template asks of a node's disks, and does not get.
func (g *Group) diskNotices(host Host) (n notes) {
	size, others := g.Spec.Launch.TemplateData.RootVolumeGiB()
	n.when(size > 0 && !host.SizedDisks, "The launch template's root volume of %d GiB has no effect: nodes' disks have no size here.", size)
	n.when(len(others) > 0, "The launch template's volumes other than the root have no effect: nodes are not given %s.", strings.Join(others, ", "))
	return n
}
