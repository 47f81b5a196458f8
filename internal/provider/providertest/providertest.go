// Package providertest is the conformance suite of provider.Provider.
package providertest

import (
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
)

// Fixture is a provider with nothing in it, and what the suite cannot do
// through the interface. If the provider reports a Capacity, it must enforce it.
type Fixture struct {
	Provider provider.ClusterProvider
	// Image and Command make an instance that runs until it is ended.
	Image   string
	Command []string
	// Break changes a spec so that its launch fails, as late as can be arranged.
	Break func(spec *provider.Spec)
	// End makes a running instance write exit.Output and exit with exit.Code.
	End func(instance provider.Instance, exit provider.Exit)
	// TaskCommand makes a task that writes exit.Output and exits with exit.Code.
	TaskCommand func(exit provider.Exit) []string
	// EndlessTask makes a task that writes output and then runs until it is
	// killed. The channel is closed once it has written.
	EndlessTask func(output string) (command []string, written <-chan struct{})
	// Reopen returns the provider as a restarted server would have it.
	Reopen func() provider.ClusterProvider
}

// Run runs the suite, with a new fixture for each test.
func Run(t *testing.T, newFixture func(t *testing.T) Fixture) {
	for _, test := range []struct {
		name string
		run  func(*suite)
	}{
		{"Describes", (*suite).describes},
		{"LaunchListTerminate", (*suite).launchListTerminate},
		{"RepeatedLaunch", (*suite).repeatedLaunch},
		{"ConcurrentLaunches", (*suite).concurrentLaunches},
		{"Exit", (*suite).exit},
		{"FailedLaunch", (*suite).failedLaunch},
		{"Adoption", (*suite).adoption},
		{"Capacity", (*suite).capacity},
		{"HostNames", (*suite).hostNames},
		{"KeptAddress", (*suite).keptAddress},
		{"NetworkSize", (*suite).networkSize},
		{"DeleteNetwork", (*suite).deleteNetwork},
		{"DeleteVolume", (*suite).deleteVolume},
		{"Shares", (*suite).shares},
		{"RenameStorage", (*suite).renameStorage},
		{"Tasks", (*suite).tasks},
		{"KilledTask", (*suite).killedTask},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := &suite{T: t, Fixture: newFixture(t)}
			s.must(s.setHosts("a", "b", "c"))
			test.run(s)
		})
	}
}

const (
	networkID   = "net-1"
	networkSize = 4
)

type suite struct {
	*testing.T
	Fixture
}

func (s *suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) refused(what string, err error) {
	s.Helper()
	if err == nil || errors.Is(err, provider.ErrNoCapacity) {
		s.Fatalf("%s: got %v, want a refusal", what, err)
	}
}

func (s *suite) setHosts(hosts ...string) error {
	return s.Provider.EnsureNetwork(s.Context(), provider.Network{ClusterID: networkID, Size: networkSize, Hosts: hosts})
}

func (s *suite) spec(id, hostname string) provider.Spec {
	return provider.Spec{ID: id, ClusterID: networkID, Hostname: hostname, Image: s.Image, Command: s.Command}
}

func (s *suite) try(spec provider.Spec) error {
	_, err := s.Provider.Launch(s.Context(), spec)
	return err
}

func (s *suite) launch(spec provider.Spec) provider.Instance {
	s.Helper()
	instance, err := s.Provider.Launch(s.Context(), spec)
	s.must(err)
	if s.Provider.Capabilities().LaunchesLater {
		instance = s.await(spec.ID, "start", func(i provider.Instance) bool { return i.Address.IsValid() || i.Failure != nil })
		s.must(instance.Failure)
	}
	return instance
}

// failure returns why a launch failed, with nothing of it left.
func (s *suite) failure(spec provider.Spec) error {
	s.Helper()
	if err := s.try(spec); err != nil || !s.Provider.Capabilities().LaunchesLater {
		return err
	}
	failed := s.await(spec.ID, "failure", func(i provider.Instance) bool { return i.Failure != nil })
	s.must(provider.TerminateAndWait(s.Context(), s.Provider, spec.ID))
	return failed.Failure
}

func (s *suite) list() []provider.Instance {
	s.Helper()
	list, err := s.Provider.List(s.Context(), provider.AllClusters)
	s.must(err)
	slices.SortFunc(list, func(a, b provider.Instance) int { return strings.Compare(a.ID, b.ID) })
	return list
}

// wantRunning checks that List shows just these, given in order of id.
func (s *suite) wantRunning(want ...provider.Instance) {
	s.Helper()
	if got := s.list(); !slices.Equal(got, want) {
		s.Fatalf("List = %+v, want %+v", got, want)
	}
}

// await relies on Changes alone to learn when to look again.
func (s *suite) await(id, what string, done func(provider.Instance) bool) provider.Instance {
	s.Helper()
	for deadline := time.After(2 * time.Minute); ; {
		for _, instance := range s.list() {
			if instance.ID == id && done(instance) {
				return instance
			}
		}
		select {
		case <-s.Provider.Changes():
		case <-deadline:
			s.Fatalf("Changes gave no sign of the %s of %s", what, id)
		}
	}
}

// awaitExit looks only after a sign, however soon the instance ended.
func (s *suite) awaitExit(id string) provider.Exit {
	s.Helper()
	select {
	case <-s.Provider.Changes():
	case <-time.After(2 * time.Minute):
		s.Fatalf("Changes gave no sign of the end of %s", id)
	}
	return *s.await(id, "end", func(i provider.Instance) bool { return i.Exit != nil }).Exit
}

func (s *suite) describes() {
	if got := s.Provider.Capabilities().Architecture; got != "x86_64" && got != "arm64" {
		s.Errorf("Architecture = %q, want one of EC2's", got)
	}
	if endpoint, err := url.Parse(s.Provider.Endpoint()); err != nil || endpoint.Host == "" {
		s.Errorf("Endpoint = %q, want a URL", s.Provider.Endpoint())
	}
}

func (s *suite) launchListTerminate() {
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
		s.must(provider.TerminateAndWait(s.Context(), s.Provider, id))
		s.wantRunning(b)
	}
	s.wantRunning(s.launch(s.spec("i-1", "a")), b)
}

func (s *suite) repeatedLaunch() {
	first := s.launch(s.spec("i-1", "a"))
	s.must(s.setHosts("b"))
	for _, hostname := range []string{"a", "b"} {
		if again := s.launch(s.spec("i-1", hostname)); again != first {
			s.Errorf("a repeat as %s gave %+v, want %+v", hostname, again, first)
		}
	}
	s.wantRunning(first)
}

func (s *suite) concurrentLaunches() {
	var group sync.WaitGroup
	repeats := make([]provider.Instance, 6)
	rivals := make([]error, 3)
	for i := range repeats {
		group.Go(func() {
			var err error
			if repeats[i], err = s.Provider.Launch(s.Context(), s.spec("i-1", "a")); err != nil {
				s.Error(err)
			}
		})
	}
	for i, id := range []string{"i-2", "i-3", "i-4"} {
		group.Go(func() { rivals[i] = s.try(s.spec(id, "b")) })
	}
	group.Wait()

	list := s.list()
	if s.Provider.Capabilities().LaunchesLater { // the addresses may come between any two calls
		for _, instances := range [][]provider.Instance{list, repeats} {
			for i := range instances {
				instances[i].Address = netip.Addr{}
			}
		}
	}
	if len(list) != 2 || !slices.Equal(slices.Compact(repeats), list[:1]) {
		s.Errorf("repeats gave %+v and List %+v, want one instance for each host name", repeats, list)
	}
	if losers := slices.DeleteFunc(rivals, func(err error) bool { return err == nil }); len(losers) != 2 {
		s.Errorf("three launches with one host name failed with %v, want two errors", losers)
	}
}

func (s *suite) exit() {
	s.End(s.launch(s.spec("i-1", "a")), provider.Exit{Code: 7, Output: "last words\n"})
	if exit := s.awaitExit("i-1"); exit.Code != 7 || !strings.HasSuffix(exit.Output, "last words\n") {
		s.Errorf("Exit = %+v, want code 7 and the output", exit)
	}
	if again := s.launch(s.spec("i-1", "a")); again.Exit == nil {
		s.Error("a repeated launch restarted an exited instance")
	}
	s.refused("the host name of an exited instance", s.try(s.spec("i-2", "a")))
	s.must(provider.TerminateAndWait(s.Context(), s.Provider, "i-1"))
	s.wantRunning()
}

func (s *suite) failedLaunch() {
	spec := s.spec("i-1", "a")
	spec.Limits = s.Provider.Capabilities().Capacity
	broken := spec
	s.Break(&broken)
	s.refused("a broken launch", s.failure(broken))
	s.wantRunning()
	// The id, the host name and the capacity are all free again.
	s.wantRunning(s.launch(spec))
}

func (s *suite) adoption() {
	a, b := s.launch(s.spec("i-1", "a")), s.launch(s.spec("i-2", "b"))
	s.Provider = s.Reopen()
	s.wantRunning(a, b)
	s.wantRunning(s.launch(s.spec("i-1", "a")), b, s.launch(s.spec("i-3", "c")))
	s.End(b, provider.Exit{Code: 3})
	if exit := s.awaitExit("i-2"); exit.Code != 3 {
		s.Errorf("Exit = %+v, want code 3", exit)
	}
}

func (s *suite) capacity() {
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
	s.must(provider.TerminateAndWait(s.Context(), s.Provider, first.ID))
	s.launch(more)
}

func (s *suite) hostNames() {
	elsewhere := s.spec("i-1", "a")
	elsewhere.ClusterID = "net-2"
	s.refused("an unknown network", s.try(elsewhere))
	s.refused("an unknown host name", s.try(s.spec("i-1", "d")))
	s.must(s.Provider.EnsureNetwork(s.Context(), provider.Network{ClusterID: "net-2", Size: 1, Hosts: []string{"a"}}))
	other, old := s.launch(elsewhere), s.launch(s.spec("i-2", "a"))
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

func (s *suite) keptAddress() {
	spec := s.spec("i-1", "a")
	spec.Ports = []int{6817}
	first := s.launch(spec)
	s.must(provider.TerminateAndWait(s.Context(), s.Provider, first.ID))
	s.Provider, spec.ID = s.Reopen(), "i-2"
	if successor := s.launch(spec); successor.Address != first.Address {
		s.Errorf("the successor's address is %s, want %s", successor.Address, first.Address)
	}
}

func (s *suite) networkSize() {
	s.refused("more hosts than Size", s.setHosts("v", "w", "x", "y", "z"))
	s.refused("a new Size", s.Provider.EnsureNetwork(s.Context(), provider.Network{ClusterID: networkID, Size: networkSize + 1}))
	s.launch(s.spec("i-1", "a"))
	s.must(s.setHosts("w", "x", "y", "z"))
	s.launch(s.spec("i-2", "z"))
}

func (s *suite) deleteNetwork() {
	instance := s.launch(s.spec("i-1", "a"))
	s.refused("deleting a network with an instance", s.Provider.DeleteNetwork(s.Context(), networkID))
	s.wantRunning(instance, s.launch(s.spec("i-2", "b")))
	s.must(errors.Join(provider.TerminateAndWait(s.Context(), s.Provider, "i-1"), provider.TerminateAndWait(s.Context(), s.Provider, "i-2")))
	for range 2 {
		s.must(s.Provider.DeleteNetwork(s.Context(), networkID))
	}
	s.refused("a deleted network", s.try(s.spec("i-1", "a")))
	s.must(s.Provider.EnsureNetwork(s.Context(), provider.Network{ClusterID: networkID, Size: 1, Hosts: []string{"a"}}))
	s.launch(s.spec("i-1", "a"))
}

func (s *suite) deleteVolume() {
	s.must(s.Provider.DeleteVolume(s.Context(), "home"))
	for _, spec := range []provider.Spec{s.spec("i-1", "a"), s.spec("i-2", "b")} {
		spec.Mounts = []provider.Mount{{Volume: "home", Path: "/home"}}
		s.launch(spec)
	}
	for _, id := range []string{"i-1", "i-2"} {
		s.refused("deleting an attached volume", s.Provider.DeleteVolume(s.Context(), "home"))
		s.must(provider.TerminateAndWait(s.Context(), s.Provider, id))
	}
	for range 2 {
		s.must(s.Provider.DeleteVolume(s.Context(), "home"))
	}
}

func (s *suite) shares() {
	share := provider.Share{Pool: "pool-1", Name: "fs-1", Label: []byte("first")}
	s.must(s.Provider.DeleteShare(s.Context(), share.Pool, share.Name))
	s.refused("a share with no name", s.Provider.EnsureShare(s.Context(), provider.Share{Pool: share.Pool}))
	spec := s.spec("i-1", "a")
	spec.Mounts = []provider.Mount{{Pool: share.Pool, Path: nodepath.Pool}}
	instance := s.launch(spec) // before the pool has any share
	for range 2 {
		s.must(s.Provider.EnsureShare(s.Context(), share))
	}
	for range 2 {
		s.must(s.Provider.DeleteShare(s.Context(), share.Pool, share.Name))
	}
	s.wantRunning(instance)
}
