package supervisor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/provider"
)

func TestListIsFilteredAndInOrder(t *testing.T) {
	f := newFixture(t, time.Hour)
	for _, launch := range []Launch{newLaunch("one", 3), newLaunch("two", 2), newLaunch("one", 1)} {
		if got := f.launch(launch); !reflect.DeepEqual(got, launch.Instance) {
			t.Errorf("Launch = %+v, want %+v", got, launch.Instance)
		}
	}
	f.wantListed(Filter{}, "i-1", "i-2", "i-3")
	f.wantListed(Filter{Network: "one"}, "i-1", "i-3")
	f.wantListed(Filter{ID: "i-2"}, "i-2")
	f.wantListed(Filter{ID: "i-4"})
	// The client filters too, so only the reply itself shows that no more was sent.
	sent, err := f.call(t.Context(), request{List: true, Filter: Filter{Network: "two"}})
	if err != nil || len(sent) != 1 {
		t.Errorf("the supervisor sent %+v, %v, want one instance", sent, err)
	}
}

// pauseLaunches makes each launch wait, with its process running, for the result that the test sends.
func (f *fixture) pauseLaunches() (paused <-chan string, resume chan<- error) {
	ids, results := make(chan string), make(chan error)
	f.host.with(func() {
		f.host.afterRun = func(id string) error {
			ids <- id
			return <-results
		}
	})
	return ids, results
}

func TestRepeatsOfALaunchInProgressStartNothing(t *testing.T) {
	f := newFixture(t, time.Hour)
	paused, resume := f.pauseLaunches()
	launch := func(context.Context) error { return f.tryLaunch(newLaunch("one", 1)) }
	first := inBackground(t, launch)
	receive(t, paused)
	f.wantListed(Filter{ID: "i-1"}, "i-1")
	second := inBackground(t, launch)
	resume <- nil
	must(t, receive(t, first))
	must(t, receive(t, second))
	f.host.with(func() {
		if f.host.lastPID != 1 {
			t.Errorf("%d processes were started", f.host.lastPID)
		}
	})
}

func TestAbandonedLaunchIsFinishedAndAnnounced(t *testing.T) {
	f := newFixture(t, time.Hour)
	paused, resume := f.pauseLaunches()
	ctx, giveUp := context.WithCancel(t.Context())
	result := inBackground(t, func(context.Context) error {
		_, err := f.Launch(ctx, newLaunch("two", 1))
		return err
	})
	receive(t, paused)
	giveUp()
	if err := receive(t, result); !errors.Is(err, context.Canceled) {
		t.Errorf("Launch = %v, want the context's error", err)
	}
	resume <- nil
	f.wantHint("two")
	f.wantListed(Filter{}, "i-1")
}

func TestAdmission(t *testing.T) {
	f := newFixture(t, time.Hour)
	withLimits := func(n, cpus, memory int) Launch {
		launch := newLaunch("one", n)
		launch.Limits, launch.Capacity = provider.Resources{CPUs: cpus, MemoryMiB: memory}, provider.Resources{CPUs: 4, MemoryMiB: 1000}
		return launch
	}
	first, sameAddress, sameGPU := withLimits(1, 3, 600), newLaunch("one", 1), newLaunch("one", 2)
	first.Instance.GPUs, sameGPU.Instance.GPUs, sameAddress.Instance.ID = []string{"a", "b"}, []string{"b"}, "i-2"
	f.launch(first)
	for _, test := range []struct {
		launch     Launch
		want       string
		noCapacity bool
	}{
		{newLaunch("three", 2), "network three does not exist", false},
		{sameAddress, "host name node-1 is taken by instance i-1", false},
		{sameGPU, "the GPU b is taken by node-1", true},
		{withLimits(2, 2, 400), "needs 2 CPUs and 400 MiB, and the host has 1 CPUs and 400 MiB left", true},
		{withLimits(2, 1, 401), "needs 1 CPUs and 401 MiB", true},
	} {
		err := f.tryLaunch(test.launch)
		wantError(t, err, test.want)
		if errors.Is(err, provider.ErrNoCapacity) != test.noCapacity {
			t.Errorf("%v: want ErrNoCapacity to be %t", err, test.noCapacity)
		}
	}
	f.launch(withLimits(2, 1, 400))
	overcommitted := withLimits(3, 4, 1000)
	overcommitted.Capacity = provider.Resources{}
	f.launch(overcommitted)
	f.wantListed(Filter{}, "i-1", "i-2", "i-3")
}

func TestFailedLaunchLeavesNothing(t *testing.T) {
	f := newFixture(t, time.Hour)
	f.host.with(func() { f.host.connectErr = errors.New("no link") })
	wantError(t, f.tryLaunch(newLaunch("one", 1)), "no link")
	f.wantNothingLeft()

	f.host.with(func() {
		f.host.connectErr = nil
		f.host.afterRun = func(id string) error {
			f.host.exit(id, 1, "no such program\n")
			return errors.New("runc failed")
		}
	})
	wantError(t, f.tryLaunch(newLaunch("one", 1)), "runc failed: no such program")
	f.wantNothingLeft()
}

func TestExitIsRecordedAndAnnounced(t *testing.T) {
	f := newFixture(t, time.Hour)
	f.launch(newLaunch("one", 1))
	f.launch(newLaunch("two", 2))
	f.supervisor.reaped(999, 1) // Some other orphan.
	f.host.exit("i-2", 7, strings.Repeat("x", 2*outputLimit)+"end")
	f.wantHint("two")
	list := f.list(Filter{})
	if list[0].Exited || !list[1].Exited || list[1].Code != 7 || list[1].Output != strings.Repeat("x", outputLimit-3)+"end" {
		t.Errorf("List = %+v, want i-2 alone to have exited, with code 7 and the end of its output", list)
	}
	if again := f.launch(newLaunch("two", 2)); !again.Exited {
		t.Error("a repeated launch restarted the instance")
	}
}

func TestExitBeforeTheLaunchKnowsTheProcess(t *testing.T) {
	f := newFixture(t, time.Hour)
	f.host.with(func() {
		f.host.afterRun = func(id string) error {
			f.host.exit(id, 3, "quick")
			return nil
		}
	})
	if got := f.launch(newLaunch("one", 1)); !got.Exited || got.Code != 3 || got.Output != "quick" {
		t.Errorf("Launch = %+v, want the exit", got)
	}
	f.wantHint("one")
	must(t, f.Terminate(t.Context(), "i-1"))
	f.wantNothingLeft()
}

func TestImageIsLockedAndWatched(t *testing.T) {
	f := newFixture(t, time.Hour)
	launch, image := newLaunch("one", 1), t.TempDir()
	launch.LockFile, launch.Layers = filepath.Join(image, "lock"), []string{filepath.Join(image, "layer")}
	must(t, os.Mkdir(launch.Layers[0], 0o700))
	f.launch(launch)
	lock, err := os.Open(launch.LockFile)
	must(t, err)
	defer discard(lock)
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
		t.Errorf("locking an image in use gave %v", err)
	}

	moved := filepath.Join(image, "moved")
	must(t, os.Rename(launch.Layers[0], moved))
	f.supervisor.killBroken()
	if f.wasKilled("i-1") {
		t.Fatal("moving the image killed the instance")
	}
	must(t, os.Remove(moved))
	f.supervisor.killBroken()
	f.wantHint("one")
	if got := f.list(Filter{})[0]; !strings.HasSuffix(got.Output, lostImageOutput) {
		t.Errorf("the instance is %+v, want its output to tell of the image", got)
	}
	must(t, f.Terminate(t.Context(), "i-1"))
	must(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB))
}

func TestAnInstanceWithADamagedDiskIsEnded(t *testing.T) {
	f := newFixture(t, time.Hour)
	f.launch(newLaunch("one", 1))
	f.launch(newLaunch("one", 2))
	f.host.with(func() { f.host.damaged = "i-1" })
	f.supervisor.killBroken()
	f.wantHint("one")
	if got := f.list(Filter{})[0]; !strings.HasSuffix(got.Output, damagedDiskOutput) || f.wasKilled("i-2") {
		t.Errorf("the instance is %+v, want it alone to end, and to tell of its disk", got)
	}
}

// BenchmarkLookUp times what the provider's Get and List ask, with 2,048 instances in two networks.
func BenchmarkLookUp(b *testing.B) {
	f := newFixture(b, time.Hour)
	for n := range 2048 {
		_, _, err := f.supervisor.admit(newLaunch([]string{"one", "two"}[n%2], n))
		must(b, err)
	}
	for name, filter := range map[string]Filter{"instance": {ID: "i-1000"}, "network": {Network: "one"}, "all": {}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := f.List(b.Context(), filter)
				must(b, err)
			}
		})
	}
}
