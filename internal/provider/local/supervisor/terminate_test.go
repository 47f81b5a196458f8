package supervisor

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

func (f *fixture) makeUnkillable(id string) {
	f.host.with(func() { f.host.containers[id].unkillable = true })
}

func (f *fixture) wasKilled(id string) (killed bool) {
	f.host.with(func() { killed = f.host.containers[id].killed })
	return killed
}

// beginTerminate returns once the instance has been sent SIGKILL.
func (f *fixture) beginTerminate(id string) <-chan error {
	f.t.Helper()
	result := inBackground(f.t, func(ctx context.Context) error { return f.Terminate(ctx, id) })
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	if !(retry.Backoff{First: time.Millisecond, Longest: time.Millisecond}).Until(ctx, func() bool { return f.wasKilled(id) }) {
		f.t.Fatalf("%s was not killed", id)
	}
	return result
}

func TestTerminateLeavesNothing(t *testing.T) {
	f := newFixture(t, time.Hour)
	f.launch(newLaunch("one", 1))
	for _, id := range []string{"i-1", "i-1", "i-never"} {
		must(t, f.Terminate(t.Context(), id))
		f.wantNothingLeft()
	}
}

func TestTerminateDuringALaunch(t *testing.T) {
	f := newFixture(t, time.Hour)
	paused, resume := f.pauseLaunches()
	launched := inBackground(t, func(context.Context) error { return f.tryLaunch(newLaunch("one", 1)) })
	receive(t, paused)
	terminated := inBackground(t, func(ctx context.Context) error { return f.Terminate(ctx, "i-1") })
	resume <- nil
	must(t, receive(t, launched))
	must(t, receive(t, terminated))
	f.wantNothingLeft()
}

func TestUnkillableInstancesBlockNothing(t *testing.T) {
	f := newFixture(t, time.Hour)
	// There are more of them than any semaphore admits.
	stuck := map[string]<-chan error{}
	for n := range cap(newSemaphore()) + 1 {
		id := f.launch(newLaunch("one", n)).ID
		f.makeUnkillable(id)
		stuck[id] = f.beginTerminate(id)
	}

	f.wantListed(Filter{ID: "i-0"}, "i-0")
	if _, found, err := f.Find(t.Context(), "i-0"); !found || err != nil {
		t.Errorf("Find = %t, %v, want the instance", found, err)
	}
	f.launch(newLaunch("one", 0))
	other := f.launch(newLaunch("two", 9999))
	must(t, f.Terminate(t.Context(), other.ID))
	must(t, f.DeleteVolume(t.Context(), "home"))
	must(t, f.Configure(t.Context(), Topology{Networks: []Network{{ID: "one"}}}))

	for id, result := range stuck {
		f.host.exit(id, 137, "")
		must(t, receive(t, result))
	}
	f.wantNothingLeft()
}

func TestUnkillableInstanceStaysAndSaysWhy(t *testing.T) {
	f := newFixture(t, time.Millisecond)
	f.launch(newLaunch("one", 1))
	f.makeUnkillable("i-1")
	for range 2 {
		wantError(t, f.Terminate(t.Context(), "i-1"), "instance i-1 still runs")
	}
	successor := newLaunch("one", 1)
	successor.Instance.ID = "i-2"
	wantError(t, f.tryLaunch(successor), "taken by instance i-1")

	f.host.exit("i-1", 137, "")
	must(t, f.Terminate(t.Context(), "i-1"))
	f.wantNothingLeft()
}

func TestFailedLaunchThatCannotBeKilledStaysListed(t *testing.T) {
	f := newFixture(t, time.Millisecond)
	f.host.with(func() {
		f.host.connectErr = errors.New("no link")
		f.host.afterRun = func(id string) error {
			f.makeUnkillable(id)
			return nil
		}
	})
	wantError(t, f.tryLaunch(newLaunch("one", 1)), "no link\ninstance i-1 still runs")
	f.wantListed(Filter{}, "i-1")
	f.host.exit("i-1", 137, "")
	must(t, f.Terminate(t.Context(), "i-1"))
	f.wantNothingLeft()
}

func TestWhatAnInstanceHasCannotBeRemoved(t *testing.T) {
	f := newFixture(t, time.Hour)
	launch := newLaunch("one", 1)
	launch.Binds = []Bind{{Volume: "home"}}
	must(t, os.MkdirAll(f.dir.Volume("home/user"), 0o700))
	f.launch(launch)
	wantError(t, f.DeleteVolume(t.Context(), "home"), "volume home is attached to instance i-1")
	wantError(t, f.Configure(t.Context(), Topology{}), "network one still has instance i-1")

	must(t, f.Terminate(t.Context(), "i-1"))
	must(t, f.DeleteVolume(t.Context(), "home"))
	must(t, f.Configure(t.Context(), Topology{}))
	if _, err := os.Stat(f.dir.Volume("home")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the volume is still there: %v", err)
	}
	f.wantNothingLeft()
}

func TestTaskEndsByItselfOrWithItsContext(t *testing.T) {
	for want, end := range map[int]func(f *fixture, cancel func()){
		3:   func(f *fixture, _ func()) { f.host.exit("task", 3, "") },
		137: func(_ *fixture, cancel func()) { cancel() },
	} {
		f := newFixture(t, time.Hour)
		paused, resume := f.pauseLaunches()
		task, err := f.StartTask(t.Context(), Task{Launch: Launch{Instance: Instance{ID: "task"}, Cgroup: "task"}})
		must(t, err)
		receive(t, paused)
		resume <- nil
		f.wantListed(Filter{})

		ctx, cancel := context.WithCancel(t.Context())
		end(f, cancel)
		ended, err := task.Wait(ctx)
		cancel()
		if err != nil || ended.Code != want {
			t.Errorf("Wait = %+v, %v, want code %d", ended, err, want)
		}
		f.wantNothingLeft()
	}
}
