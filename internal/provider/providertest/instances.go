package providertest

import (
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/provider"
)

func (s *suite[P]) describes() {
	if got := s.Provider.Capabilities().Architecture; got != "x86_64" && got != "arm64" {
		s.Errorf("Architecture = %q, want one of EC2's", got)
	}
	if endpoint, err := url.Parse(s.Provider.Endpoint()); err != nil || endpoint.Host == "" {
		s.Errorf("Endpoint = %q, want a URL", s.Provider.Endpoint())
	}
	can := s.Provider.Capabilities()
	if can.LaunchesLater != (can.StartTimeout > 0) {
		s.Errorf("LaunchesLater = %t and StartTimeout = %s, want both or neither", can.LaunchesLater, can.StartTimeout)
	}
	if _, has := any(s.Provider).(provider.NameDirectory); can.AgentsResolveNames && !has {
		s.Error("AgentsResolveNames is true, but the provider has no NameDirectory")
	}
}

func (s *suite[P]) launchListTerminate() {
	s.wantRunning()
	a, b := s.launch(s.spec("i-1", "a")), s.launch(s.spec("i-2", "b"))
	if want := (provider.Instance{ID: "i-1", ClusterID: networkID, Hostname: "a", Address: a.Address}); a != want {
		s.Errorf("Launch = %+v, want %+v", a, want)
	}
	if !a.Address.IsValid() || a.Address == b.Address {
		s.Errorf("addresses are %s and %s, want two different ones", a.Address, b.Address)
	}
	s.wantRunning(a, b)
	for _, id := range []string{"i-1", "i-1", "i-never"} {
		s.terminate(id)
		s.wantRunning(b)
	}
	s.wantRunning(s.launch(s.spec("i-1", "a")), b)
}

func (s *suite[P]) get() {
	s.wantGone("i-1")
	s.must(s.try(s.spec("i-1", "a")))
	// Unlike List, Get knows of an instance as soon as its launch has been accepted.
	got, err := s.Provider.Get(s.Context(), "i-1")
	if err != nil || got.ID != "i-1" || got.ClusterID != networkID || got.Hostname != "a" || !got.Live() {
		s.Fatalf("Get straight after Launch = %+v, %v, want the instance", got, err)
	}
	s.wantGone("i-2")
}

func (s *suite[P]) listByCluster() {
	a, b := s.launch(s.spec("i-1", "a")), s.launch(s.spec("i-3", "b"))
	other := s.launch(s.specElsewhere("i-2"))
	s.wantListed(networkID, a, b)
	s.wantListed(otherNetworkID, other)
	s.wantListed("net-unknown")
	s.wantListed(provider.AllClusters, a, other, b)
	s.terminate(other.ID)
	s.wantListed(otherNetworkID)
	s.wantListed(networkID, a, b)
}

func (s *suite[P]) repeatedLaunch() {
	first := s.launch(s.spec("i-1", "a"))
	s.must(s.setHosts("b"))
	for _, hostname := range []string{"a", "b"} {
		if again := s.launch(s.spec("i-1", hostname)); again != first {
			s.Errorf("a repeat as %s gave %+v, want %+v", hostname, again, first)
		}
	}
	s.wantRunning(first)
}

func (s *suite[P]) concurrentLaunches() {
	var group sync.WaitGroup
	repeats := make([]provider.Instance, 6)
	for i := range repeats {
		group.Go(func() {
			var err error
			repeats[i], err = s.Provider.Launch(s.Context(), s.spec("i-1", "a"))
			if err != nil {
				s.Error(err)
			}
		})
	}
	rivals := []string{"i-2", "i-3", "i-4"}
	refusals := make([]error, len(rivals))
	for i, id := range rivals {
		group.Go(func() { refusals[i] = s.try(s.spec(id, "b")) })
	}
	group.Wait()

	winner := slices.Index(refusals, nil)
	if winner < 0 || slices.Contains(refusals[winner+1:], nil) {
		s.Fatalf("three launches with one host name gave %v, want two errors", refusals)
	}
	first := s.awaitStart("i-1")
	s.wantRunning(first, s.awaitStart(rivals[winner]))
	for _, repeat := range repeats {
		if s.Provider.Capabilities().LaunchesLater && repeat.Address == (netip.Addr{}) {
			repeat.Address = first.Address // It came after this call had returned.
		}
		if repeat != first {
			s.Errorf("a repeat gave %+v, want %+v", repeat, first)
		}
	}
}

func (s *suite[P]) repeatedTerminate() {
	doomed, spared := s.launch(s.spec("i-1", "a")), s.launch(s.spec("i-2", "b"))
	s.must(s.Provider.Terminate(s.Context(), doomed.ID))
	// The instance may be gone at any moment from here on. Until then it is known, and repeats are accepted.
	got, err := s.Provider.Get(s.Context(), doomed.ID)
	if !errors.Is(err, provider.ErrNotFound) && (err != nil || got.ID != doomed.ID) {
		s.Fatalf("Get during a termination = %+v, %v, want the instance or ErrNotFound", got, err)
	}
	// A restarted server carries on where the last one left off.
	s.Provider = s.Reopen()
	s.terminate(doomed.ID)
	for _, id := range []string{doomed.ID, "i-never"} {
		err := s.Provider.Terminate(s.Context(), id)
		if !errors.Is(err, provider.ErrNotFound) {
			s.Errorf("Terminate(%s) = %v, want ErrNotFound", id, err)
		}
	}
	s.wantRunning(spared)
}

// terminateAtOnce ends an instance that, if the provider LaunchesLater, has not started yet.
func (s *suite[P]) terminateAtOnce() {
	s.must(s.try(s.spec("i-1", "a")))
	s.terminate("i-1")
	s.wantRunning(s.launch(s.spec("i-2", "a")))
}

func (s *suite[P]) changes() {
	bystander := s.launch(s.spec("i-1", "a"))
	instance := s.launch(s.specElsewhere("i-2"))

	s.dropHints()
	s.End(instance, provider.Exit{Code: 1})
	hints := []string{s.awaitHint(otherNetworkID, "end of i-2")}
	s.await(instance.ID, "end", func(i provider.Instance) bool { return i.Exit != nil })

	// A caller that repeats Terminate only after a hint must come to see the instance go.
	s.dropHints()
	err := s.Provider.Terminate(s.Context(), instance.ID)
	s.must(err)
	for err == nil {
		hints = append(hints, s.awaitHint(otherNetworkID, "termination of i-2"))
		err = s.Provider.Terminate(s.Context(), instance.ID)
	}
	if !errors.Is(err, provider.ErrNotFound) {
		s.Fatalf("a repeat of Terminate = %v, want nil or ErrNotFound", err)
	}
	// Hints may merge into AllClusters, but with only one cluster changing they cannot all do so.
	if !slices.Contains(hints, otherNetworkID) {
		s.Errorf("Changes gave %q, and never named the cluster %s", hints, otherNetworkID)
	}
	s.wantRunning(bystander)
}

func (s *suite[P]) exit() {
	s.End(s.launch(s.spec("i-1", "a")), provider.Exit{Code: 7, Output: "last words\n"})
	if exit := s.awaitExit("i-1"); exit.Code != 7 || !strings.HasSuffix(exit.Output, "last words\n") {
		s.Errorf("Exit = %+v, want code 7 and the output", exit)
	}
	if again := s.launch(s.spec("i-1", "a")); again.Exit == nil {
		s.Error("a repeated launch restarted an exited instance")
	}
	s.refused("the host name of an exited instance", s.try(s.spec("i-2", "a")))
	s.terminate("i-1")
	s.wantRunning()
}

func (s *suite[P]) failedLaunch() {
	spec := s.spec("i-1", "a")
	spec.Limits = s.Provider.Capabilities().Capacity
	broken := spec
	s.Break(&broken)
	s.refused("a broken launch", s.failure(broken))
	s.wantRunning()
	// The id, the host name and the capacity are all free again.
	s.wantRunning(s.launch(spec))
}

func (s *suite[P]) adoption() {
	a, b := s.launch(s.spec("i-1", "a")), s.launch(s.spec("i-2", "b"))
	s.Provider = s.Reopen()
	s.wantRunning(a, b)
	s.wantRunning(s.launch(s.spec("i-1", "a")), b, s.launch(s.spec("i-3", "c")))
	s.End(b, provider.Exit{Code: 3})
	if exit := s.awaitExit("i-2"); exit.Code != 3 {
		s.Errorf("Exit = %+v, want code 3", exit)
	}
}

func (s *suite[P]) capacity() {
	all, more := s.spec("i-1", "a"), s.spec("i-2", "b")
	all.Limits = s.Provider.Capabilities().Capacity
	if all.Limits == (provider.Resources{}) {
		return // the provider cannot tell, so it promises nothing
	}
	first := s.launch(all)
	for _, more.Limits = range []provider.Resources{{CPUs: 1}, {MemoryMiB: 128}} {
		if err := s.try(more); !errors.Is(err, provider.ErrNoCapacity) {
			s.Fatalf("a launch of %+v on a full host gave %v, want ErrNoCapacity", more.Limits, err)
		}
	}
	s.wantRunning(s.launch(all), s.launch(s.spec("i-3", "c")))
	s.terminate(first.ID)
	s.launch(more)
}
