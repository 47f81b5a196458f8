package memory_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
)

var cloudDelays = memory.Delays{Boot: 3 * time.Minute, Termination: 2 * time.Minute, Listing: 30 * time.Second}

// launchOne returns a provider that has just accepted the launch of the instance "i".
func launchOne(t *testing.T, options memory.Options) *memory.Provider {
	p := memory.New(options)
	if err := p.EnsureNetwork(t.Context(), provider.Network{ClusterID: "n", Size: 1, Hosts: []string{"a"}}); err != nil {
		t.Fatal(err)
	}
	if _, err := p.Launch(t.Context(), provider.Spec{ID: "i", ClusterID: "n", Hostname: "a", Command: []string{"agent"}}); err != nil {
		t.Fatal(err)
	}
	return p
}

// describe says what Get and List make of the instance "i".
func describe(t *testing.T, p *memory.Provider) string {
	state := func(i provider.Instance) string {
		if i.Address.IsValid() {
			return "running"
		}
		return "booting"
	}
	got, listed := "gone", "unlisted"
	if instance, err := p.Get(t.Context(), "i"); !errors.Is(err, provider.ErrNotFound) {
		got = state(instance)
	}
	list, err := p.List(t.Context(), "n")
	if err != nil {
		t.Fatal(err)
	}
	if len(list) > 0 {
		listed = "listed as " + state(list[0])
	}
	return fmt.Sprintf("%s, %s", got, listed)
}

func TestDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := launchOne(t, memory.Options{Delays: cloudDelays})
		wantAfter := func(wait time.Duration, want string) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			if got := describe(t, p); got != want {
				t.Fatalf("the instance is %s, want %s", got, want)
			}
		}
		wantAfter(29*time.Second, "booting, unlisted")
		wantAfter(time.Second, "booting, listed as booting")
		wantAfter(150*time.Second, "running, listed as booting")
		wantAfter(30*time.Second, "running, listed as running")

		if err := p.Terminate(t.Context(), "i"); err != nil {
			t.Fatal(err)
		}
		wantAfter(119*time.Second, "running, listed as running")
		wantAfter(time.Second, "gone, listed as running")
		wantAfter(30*time.Second, "gone, unlisted")
	})
}

func TestStuckInstanceGoesOnlyOnceItIsReleased(t *testing.T) {
	p := launchOne(t, memory.Options{})
	p.SetStuck("i", true)
	for range 2 {
		if err := p.Terminate(t.Context(), "i"); err != nil {
			t.Fatalf("the termination of a stuck instance gave %v", err)
		}
	}
	p.SetStuck("i", false)
	if got := describe(t, p); got != "gone, unlisted" {
		t.Errorf("the released instance is %s", got)
	}
}

func TestThrottledCallIsNotCarriedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := launchOne(t, memory.Options{CallsPerSecond: 1})
		if err := p.Terminate(t.Context(), "i"); !errors.Is(err, provider.ErrThrottled) || len(p.Instances()) != 1 {
			t.Fatalf("a second call in one second gave %v, and left %v", err, p.Instances())
		}
		time.Sleep(time.Second)
		if err := p.Terminate(t.Context(), "i"); err != nil || len(p.Instances()) != 0 {
			t.Fatalf("a call in the next second gave %v, and left %v", err, p.Instances())
		}
	})
}
