// Package providertest is the conformance suite that every provider passes.
//
// RunCompute checks the contract of provider.Provider, apart from mounts.
// Run checks that and the rest of provider.ClusterProvider.
package providertest

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
)

// FixtureOf is a provider with nothing in it, and the means to do what the interface does not offer.
// If the provider reports a Capacity, it must enforce it. It may be slow, but must not throttle the suite's calls.
type FixtureOf[P provider.Provider] struct {
	Provider P
	// Image and Command make an instance that runs until it is ended.
	Image   string
	Command []string
	// Break changes a spec so that its launch fails, as late as can be arranged.
	Break func(spec *provider.Spec)
	// End makes a running instance write exit.Output and exit with exit.Code.
	End func(instance provider.Instance, exit provider.Exit)
	// Reopen returns the provider as a restarted server would have it.
	Reopen func() P

	// TaskCommand makes a task that writes exit.Output and exits with exit.Code. RunCompute does not use it.
	TaskCommand func(exit provider.Exit) []string
	// EndlessTask makes a task that writes output and then runs until it is killed.
	// The channel is closed once it has written. RunCompute does not use it.
	EndlessTask func(output string) (command []string, written <-chan struct{})
}

type (
	// Fixture is what Run tests.
	Fixture = FixtureOf[provider.ClusterProvider]
	// ComputeFixture is what RunCompute tests.
	ComputeFixture = FixtureOf[provider.Provider]
)

// Option changes how the suite runs.
type Option int

// FakeTime makes each fixture, and runs its test, in a bubble of testing/synctest.
// A simulated provider can then take minutes over a launch at no cost.
const FakeTime Option = iota + 1

// RunCompute tests a provider's instances and networks, with a new fixture for each test.
func RunCompute(t *testing.T, newFixture func(t *testing.T) ComputeFixture, options ...Option) {
	runCompute(t, newFixture, options)
}

// Run is RunCompute, followed by the tests of volumes, shares, tasks and kept addresses.
func Run(t *testing.T, newFixture func(t *testing.T) Fixture, options ...Option) {
	runCompute(t, newFixture, options)
	for _, test := range []struct {
		name string
		run  func(clusterSuite)
	}{
		{"DescribesShares", clusterSuite.describesShares},
		{"KeptAddress", clusterSuite.keptAddress},
		{"DeleteVolume", clusterSuite.deleteVolume},
		{"Shares", clusterSuite.shares},
		{"RenameStorage", clusterSuite.renameStorage},
		{"Tasks", clusterSuite.tasks},
		{"KilledTask", clusterSuite.killedTask},
	} {
		runTest(t, test.name, newFixture, options, func(s *suite[provider.ClusterProvider]) { test.run(clusterSuite{s}) })
	}
}

func runCompute[P provider.Provider](t *testing.T, newFixture func(*testing.T) FixtureOf[P], options []Option) {
	for _, test := range []struct {
		name string
		run  func(*suite[P])
	}{
		{"Describes", (*suite[P]).describes},
		{"LaunchListTerminate", (*suite[P]).launchListTerminate},
		{"Get", (*suite[P]).get},
		{"ListByCluster", (*suite[P]).listByCluster},
		{"RepeatedLaunch", (*suite[P]).repeatedLaunch},
		{"ConcurrentLaunches", (*suite[P]).concurrentLaunches},
		{"RepeatedTerminate", (*suite[P]).repeatedTerminate},
		{"TerminateAtOnce", (*suite[P]).terminateAtOnce},
		{"Changes", (*suite[P]).changes},
		{"Exit", (*suite[P]).exit},
		{"FailedLaunch", (*suite[P]).failedLaunch},
		{"Adoption", (*suite[P]).adoption},
		{"Capacity", (*suite[P]).capacity},
		{"HostNames", (*suite[P]).hostNames},
		{"NetworkSize", (*suite[P]).networkSize},
		{"DeleteNetwork", (*suite[P]).deleteNetwork},
	} {
		runTest(t, test.name, newFixture, options, test.run)
	}
}

func runTest[P provider.Provider](
	t *testing.T, name string, newFixture func(*testing.T) FixtureOf[P], options []Option, test func(*suite[P]),
) {
	fakeTime := slices.Contains(options, FakeTime)
	body := func(t *testing.T) {
		s := &suite[P]{T: t, FixtureOf: newFixture(t), fakeTime: fakeTime, patience: 2 * time.Minute}
		if fakeTime {
			s.patience = time.Hour
		}
		s.must(s.setHosts("a", "b", "c"))
		test(s)
	}
	t.Run(name, func(t *testing.T) {
		if fakeTime {
			synctest.Test(t, body)
		} else {
			body(t)
		}
	})
}
