package memory_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
	"github.com/muster-hpc/muster/internal/provider/providertest"
)

func TestConformance(t *testing.T) { runSuite(t, memory.Delays{}) }

func TestConformanceOfASlowCloud(t *testing.T) {
	runSuite(t, cloudDelays)
}

func runSuite(t *testing.T, delays memory.Delays) {
	providertest.Run(t, func(*testing.T) providertest.Fixture {
		written := make(chan struct{})
		p := memory.New(memory.Options{
			Capabilities: provider.Capabilities{Capacity: provider.Resources{CPUs: 4, MemoryMiB: 1024}},
			Delays:       delays,
			OnTask: func(ctx context.Context, task provider.Task) provider.Exit {
				code, err := strconv.Atoi(task.Command[0])
				if err != nil {
					close(written)
					<-ctx.Done()
					code = 137
				}
				return provider.Exit{Code: code, Output: task.Command[1]}
			},
		})
		return providertest.Fixture{
			Provider: p,
			Command:  []string{"agent"},
			Break:    func(spec *provider.Spec) { spec.Command = nil },
			End:      func(instance provider.Instance, exit provider.Exit) { p.End(instance.ID, exit) },
			Reopen:   func() provider.ClusterProvider { return p },

			TaskCommand: func(exit provider.Exit) []string { return []string{strconv.Itoa(exit.Code), exit.Output} },
			EndlessTask: func(output string) ([]string, <-chan struct{}) { return []string{"endless", output}, written },
		}
	}, providertest.FakeTime)
}

func TestFaultsAndHooks(t *testing.T) {
	ctx, injected := t.Context(), errors.New("injected")
	var events []string
	p := memory.New(memory.Options{
		OnLaunch:    func(spec provider.Spec) { events = append(events, "launch "+spec.ID) },
		OnTerminate: func(spec provider.Spec) { events = append(events, "terminate "+spec.ID) },
	})
	if err := p.EnsureNetwork(ctx, provider.Network{ClusterID: "n", Size: 1, Hosts: []string{"a"}}); err != nil {
		t.Fatal(err)
	}
	launch := func() error {
		_, err := p.Launch(ctx, provider.Spec{ID: "i", ClusterID: "n", Hostname: "a", Command: []string{"agent"}})
		return err
	}
	list := func() error {
		_, err := p.List(ctx, provider.AllClusters)
		return err
	}
	terminate := func() error { return p.Terminate(ctx, "i") }

	for _, step := range []struct {
		name   string
		faults memory.Faults
		call   func() error
		want   error
		exists bool
	}{
		{"no capacity", memory.Faults{Launch: provider.ErrNoCapacity}, launch, provider.ErrNoCapacity, false},
		{"lost reply", memory.Faults{AfterLaunch: injected}, launch, injected, true},
		{"retry", memory.Faults{}, launch, nil, true},
		{"failed list", memory.Faults{List: injected}, list, injected, true},
		{"failed termination", memory.Faults{Terminate: injected}, terminate, injected, true},
		{"termination", memory.Faults{}, terminate, nil, false},
		{"repeated termination", memory.Faults{}, terminate, provider.ErrNotFound, false},
	} {
		p.SetFaults(step.faults)
		err := step.call()
		if _, exists := p.Spec("i"); !errors.Is(err, step.want) || exists != step.exists {
			t.Fatalf("%s: got %v and exists=%t, want %v and %t", step.name, err, exists, step.want, step.exists)
		}
	}
	if want := []string{"launch i", "terminate i"}; !slices.Equal(events, want) {
		t.Errorf("hooks saw %q, want %q", events, want)
	}
}
