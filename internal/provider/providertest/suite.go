package providertest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
)

const (
	// networkID is the cluster whose network every test starts with.
	networkID   = "net-1"
	networkSize = 4
	// otherNetworkID is the cluster of specElsewhere.
	otherNetworkID = "net-2"
)

// suite is one test's fixture, with the steps and checks that the tests are made of.
type suite[P provider.Provider] struct {
	*testing.T
	FixtureOf[P]
	fakeTime bool
	// patience is how long any one wait may last.
	patience time.Duration
}

// clusterSuite has the tests that only a provider.ClusterProvider can take.
type clusterSuite struct {
	*suite[provider.ClusterProvider]
}

func (s *suite[P]) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite[P]) refused(what string, err error) {
	s.Helper()
	if err == nil || errors.Is(err, provider.ErrNoCapacity) {
		s.Fatalf("%s: got %v, want a refusal", what, err)
	}
}

func (s *suite[P]) setHosts(hosts ...string) error {
	return s.Provider.EnsureNetwork(s.Context(), provider.Network{ClusterID: networkID, Size: networkSize, Hosts: hosts})
}

func (s *suite[P]) spec(id, hostname string) provider.Spec {
	return provider.Spec{ID: id, ClusterID: networkID, Hostname: hostname, Image: s.Image, Command: s.Command}
}

// specElsewhere makes a second cluster's network, and returns the spec of an instance in it.
func (s *suite[P]) specElsewhere(id string) provider.Spec {
	s.Helper()
	s.must(s.Provider.EnsureNetwork(s.Context(), provider.Network{ClusterID: otherNetworkID, Size: 1, Hosts: []string{"a"}}))
	spec := s.spec(id, "a")
	spec.ClusterID = otherNetworkID
	return spec
}

func (s *suite[P]) try(spec provider.Spec) error {
	_, err := s.Provider.Launch(s.Context(), spec)
	return err
}

// launch returns once the instance runs.
func (s *suite[P]) launch(spec provider.Spec) provider.Instance {
	s.Helper()
	instance, err := s.Provider.Launch(s.Context(), spec)
	s.must(err)
	if s.Provider.Capabilities().LaunchesLater {
		return s.awaitStart(spec.ID)
	}
	return instance
}

// failure returns why a launch failed, with nothing of it left.
func (s *suite[P]) failure(spec provider.Spec) error {
	s.Helper()
	err := s.try(spec)
	if err != nil || !s.Provider.Capabilities().LaunchesLater {
		return err
	}
	failed := s.await(spec.ID, "failure", func(i provider.Instance) bool { return i.Failure != nil })
	s.terminate(spec.ID)
	return failed.Failure
}

// terminate returns once the instances are gone.
func (s *suite[P]) terminate(ids ...string) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), s.patience)
	defer cancel()
	for _, id := range ids {
		s.must(provider.TerminateAndWait(ctx, s.Provider, id))
		s.wantGone(id)
	}
}

func (s *suite[P]) wantGone(id string) {
	s.Helper()
	instance, err := s.Provider.Get(s.Context(), id)
	if !errors.Is(err, provider.ErrNotFound) {
		s.Fatalf("Get(%s) = %+v, %v, want ErrNotFound", id, instance, err)
	}
}

// wantRunning checks that the provider has just these instances, given in order of id.
func (s *suite[P]) wantRunning(want ...provider.Instance) {
	s.Helper()
	for _, instance := range want {
		got, err := s.Provider.Get(s.Context(), instance.ID)
		if err != nil || got != instance {
			s.Fatalf("Get = %+v, %v, want %+v", got, err, instance)
		}
	}
	s.wantListed(provider.AllClusters, want...)
}

// wantListed checks that List shows just these instances by the time that its lag has passed.
func (s *suite[P]) wantListed(clusterID string, want ...provider.Instance) {
	s.Helper()
	caughtUp := time.Now().Add(s.Provider.Capabilities().ListingLag)
	if s.fakeTime {
		// Waiting is free, and an old listing then cannot be right by chance.
		time.Sleep(time.Until(caughtUp))
	}
	for {
		mayLag := time.Now().Before(caughtUp)
		got, err := s.Provider.List(s.Context(), clusterID)
		s.must(err)
		got = slices.SortedFunc(slices.Values(got), func(a, b provider.Instance) int { return strings.Compare(a.ID, b.ID) })
		if slices.Equal(got, want) {
			return
		}
		if !mayLag {
			s.Fatalf("List(%q) = %+v, want %+v", clusterID, got, want)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// awaitHint returns the next value of Changes that covers a cluster.
func (s *suite[P]) awaitHint(clusterID, what string) string {
	s.Helper()
	deadline := time.After(s.patience)
	for {
		select {
		case hint := <-s.Provider.Changes():
			if hint == clusterID || hint == provider.AllClusters {
				return hint
			}
		case <-deadline:
			s.Fatalf("Changes gave no sign of the %s", what)
		}
	}
}

// dropHints empties Changes, so that the next hint tells of something new.
func (s *suite[P]) dropHints() {
	for {
		select {
		case <-s.Provider.Changes():
		default:
			return
		}
	}
}

// await returns an instance once it is done. It relies on Changes alone to learn when to look again.
func (s *suite[P]) await(id, what string, done func(provider.Instance) bool) provider.Instance {
	s.Helper()
	for {
		instance, err := s.Provider.Get(s.Context(), id)
		s.must(err)
		if done(instance) {
			return instance
		}
		s.awaitHint(instance.ClusterID, what+" of "+id)
	}
}

func (s *suite[P]) awaitStart(id string) provider.Instance {
	s.Helper()
	instance := s.await(id, "start", func(i provider.Instance) bool { return i.Address.IsValid() || i.Failure != nil })
	s.must(instance.Failure)
	return instance
}

// awaitExit looks only after a hint, however soon the instance ended.
func (s *suite[P]) awaitExit(id string) provider.Exit {
	s.Helper()
	s.awaitHint(networkID, "end of "+id)
	return *s.await(id, "end", func(i provider.Instance) bool { return i.Exit != nil }).Exit
}
