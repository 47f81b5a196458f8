package providertest

import "github.com/muster-hpc/muster/internal/provider"

func (s *suite[P]) hostNames() {
	elsewhere := s.spec("i-1", "a")
	elsewhere.ClusterID = otherNetworkID
	s.refused("an unknown network", s.try(elsewhere))
	s.refused("an unknown host name", s.try(s.spec("i-1", "d")))
	other, old := s.launch(s.specElsewhere("i-1")), s.launch(s.spec("i-2", "a"))
	s.refused("a host name in use", s.try(s.spec("i-3", "a")))

	s.must(s.setHosts("d"))
	s.refused("a former host name", s.try(s.spec("i-3", "b")))
	successor := s.launch(s.spec("i-3", "d"))
	if successor.Address == old.Address {
		s.Errorf("two instances have address %s", old.Address)
	}
	s.must(s.setHosts("d", "a"))
	s.refused("a restored host name that is still in use", s.try(s.spec("i-4", "a")))
	s.wantRunning(other, old, successor)
}

func (s clusterSuite) keptAddress() {
	spec := s.spec("i-1", "a")
	spec.Ports = []int{6817}
	first := s.launch(spec)
	s.terminate(first.ID)
	s.Provider, spec.ID = s.Reopen(), "i-2"
	if successor := s.launch(spec); successor.Address != first.Address {
		s.Errorf("the successor's address is %s, want %s", successor.Address, first.Address)
	}
}

func (s *suite[P]) networkSize() {
	s.refused("more hosts than Size", s.setHosts("v", "w", "x", "y", "z"))
	s.refused("a new Size", s.Provider.EnsureNetwork(s.Context(), provider.Network{ClusterID: networkID, Size: networkSize + 1}))
	s.launch(s.spec("i-1", "a"))
	s.must(s.setHosts("w", "x", "y", "z"))
	s.launch(s.spec("i-2", "z"))
}

func (s *suite[P]) deleteNetwork() {
	instance := s.launch(s.spec("i-1", "a"))
	s.refused("deleting a network with an instance", s.Provider.DeleteNetwork(s.Context(), networkID))
	s.wantRunning(instance, s.launch(s.spec("i-2", "b")))
	s.terminate("i-1", "i-2")
	for range 2 {
		s.must(s.Provider.DeleteNetwork(s.Context(), networkID))
	}
	s.refused("a deleted network", s.try(s.spec("i-1", "a")))
	s.must(s.Provider.EnsureNetwork(s.Context(), provider.Network{ClusterID: networkID, Size: 1, Hosts: []string{"a"}}))
	s.launch(s.spec("i-1", "a"))
}
