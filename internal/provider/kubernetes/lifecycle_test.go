package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
)

// fixture is a provider on a fake API server. Its tests have one instance, i-1, whose Pod is lab-i1.
type fixture struct {
	*testing.T
	api *fakeAPI
	p   *Provider
}

func newFixture(t *testing.T) *fixture {
	api := newFakeAPI(t)
	p, err := Open(t.Context(), Options{Settings: writeKubeconfig(t, api.URL), Installation: "test", StockImage: "stock"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return &fixture{t, api, p}
}

func (f *fixture) launch(role link.Role) error {
	spec := provider.Spec{ID: "i-1", ClusterID: "lab", Role: role, Hostname: "a", Image: "stock", Command: []string{"true"}}
	_, err := f.p.Launch(f.Context(), spec)
	return err
}

func (f *fixture) get() (provider.Instance, error) { return f.p.Get(f.Context(), "i-1") }

func (f *fixture) terminate() error { return f.p.Terminate(f.Context(), "i-1") }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantAPI(want string) {
	f.Helper()
	if got := f.api.describe(); got != want {
		f.Fatalf("the API server has %s, want %s", got, want)
	}
}

func (f *fixture) until(what string, done func() bool) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	if !(retry.Backoff{First: time.Millisecond, Longest: 20 * time.Millisecond}).Until(ctx, done) {
		f.Fatal("gave up waiting for " + what)
	}
}

// untilAnnounced looks at the instance only after each hint, which must name its cluster.
func (f *fixture) untilAnnounced(what string, done func(provider.Instance, error) bool) {
	f.Helper()
	for {
		select {
		case clusterID := <-f.p.Changes():
			if clusterID != "lab" {
				f.Fatalf("Changes gave %q, want the cluster", clusterID)
			}
		case <-time.After(time.Minute):
			f.Fatal("Changes gave no sign of " + what)
		}
		if done(f.get()) {
			return
		}
	}
}

// age makes the instance's termination as far along as it would be some time later.
func (f *fixture) age(by time.Duration) {
	f.p.mu.Lock()
	defer f.p.mu.Unlock()
	progress := &f.p.notesOf(f.p.pods.get("i-1")).termination
	progress.graceEnds = progress.graceEnds.Add(-by)
	if !progress.forcedAt.IsZero() {
		progress.forcedAt = progress.forcedAt.Add(-by)
	}
}

func isGone(_ provider.Instance, err error) bool { return errors.Is(err, provider.ErrNotFound) }

func TestANodeOnALostMachineIsDeletedByForce(t *testing.T) {
	f := newFixture(t)
	f.must(f.launch(link.Compute))
	f.must(f.terminate())
	f.must(f.terminate())
	f.wantAPI(`deleted ["lab-i1 1"], Secrets []`)
	_, err := f.get()
	f.must(err)

	f.age(terminationGrace + lostAfter)
	f.must(f.terminate())
	f.untilAnnounced("the Pod's end", isGone)
	if err := f.terminate(); !errors.Is(err, provider.ErrNotFound) {
		t.Errorf("terminating a Pod that has gone gave %v", err)
	}
	f.wantAPI(`deleted ["lab-i1 1" "lab-i1 0"], Secrets []`)
}

func TestAControllerIsNeverDeletedByForce(t *testing.T) {
	f := newFixture(t)
	f.must(f.launch(link.Controller))
	f.must(f.terminate())
	f.age(time.Hour)
	if err := f.terminate(); !strings.Contains(fmt.Sprint(err), "taint it node.kubernetes.io/out-of-service") {
		t.Errorf("got %v, want the advice for a lost machine", err)
	}
	f.wantAPI(`deleted ["lab-i1 30"], Secrets []`)
}

func TestTerminateSaysWhyAPodOutlastsForce(t *testing.T) {
	f := newFixture(t)
	f.api.with(func() { f.api.finalizers = true })
	f.must(f.launch(link.Compute))
	f.must(f.terminate())
	f.age(time.Hour)
	f.must(f.terminate())
	f.age(time.Hour)
	if err := f.terminate(); !strings.Contains(fmt.Sprint(err), "look for a finalizer") {
		t.Errorf("got %v, want the advice for a finalizer", err)
	}
	f.wantAPI(`deleted ["lab-i1 1" "lab-i1 0"], Secrets []`)
}

func TestALaunchIsKnownBeforeTheWatchTellsOfIt(t *testing.T) {
	f := newFixture(t)
	f.api.with(func() { f.api.watchesLag = true })
	f.must(f.launch(link.Compute))
	_, err := f.get()
	f.must(err)
	if list, err := f.p.List(t.Context(), "lab"); len(list) != 1 {
		t.Errorf("List gave %v, %v, want the new instance", list, err)
	}

	f.api.with(func() {
		f.api.removePod("lab-i1")
		f.api.watchesLag = false
	})
	f.untilAnnounced("the Pod's end", isGone)
	f.wantAPI(`deleted [], Secrets ["i-1"]`)
	if err := f.terminate(); !errors.Is(err, provider.ErrNotFound) {
		t.Errorf("terminating a Pod that has gone gave %v", err)
	}
	f.wantAPI(`deleted [], Secrets []`)
}

func TestALaunchWhoseReplyIsLostIsNotTakenForAbsent(t *testing.T) {
	f := newFixture(t)
	f.api.with(func() {
		f.api.watchesLag = true
		f.api.afterCreate = func(w http.ResponseWriter) {
			f.api.failGets = true
			w.WriteHeader(http.StatusGatewayTimeout)
		}
	})
	if f.launch(link.Compute) == nil {
		t.Fatal("the launch succeeded")
	}
	if _, err := f.get(); err == nil || errors.Is(err, provider.ErrNotFound) {
		t.Errorf("while nothing is known, Get gave %v", err)
	}
	f.api.with(func() { f.api.failGets = false })
	_, err := f.get()
	f.must(err)
	f.wantAPI(`deleted [], Secrets ["i-1"]`)
}

func TestAThrottledLaunchLeavesNothing(t *testing.T) {
	f := newFixture(t)
	f.api.with(func() {
		f.api.afterCreate = func(w http.ResponseWriter) {
			delete(f.api.pods, "lab-i1")
			f.api.history = f.api.history[:len(f.api.history)-1]
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	if err := f.launch(link.Compute); !errors.Is(err, provider.ErrThrottled) {
		t.Errorf("the launch gave %v", err)
	}
	if !isGone(f.get()) {
		t.Error("the instance exists")
	}
	f.wantAPI(`deleted [], Secrets []`)
}

func TestNothingIsKnownWhileTheAPIServerIsAway(t *testing.T) {
	f := newFixture(t)
	f.must(f.launch(link.Compute))
	f.api.with(func() {
		f.api.away = true
		f.api.removePod("lab-i1")
	})
	f.until("the outage to be seen", func() bool {
		_, err := f.p.List(t.Context(), provider.AllClusters)
		return err != nil
	})
	_, getErr := f.get()
	for _, err := range []error{getErr, f.terminate(), f.launch(link.Compute)} {
		if err == nil || errors.Is(err, provider.ErrNotFound) {
			t.Errorf("during the outage a call gave %v", err)
		}
	}
	f.api.with(func() { f.api.away = false })
	f.until("the Pod's end to be seen", func() bool { return isGone(f.get()) })
}

func TestACordonAndItsEndAreAnnounced(t *testing.T) {
	f := newFixture(t)
	f.must(f.launch(link.Compute))
	f.untilAnnounced("the launch", func(provider.Instance, error) bool { return true })
	for _, want := range []string{"Kubernetes is draining its machine machine-1", ""} {
		f.api.with(func() { f.api.record("nodes", watch.Modified, fakeNode("machine-1", want != "")) })
		f.untilAnnounced("the change of retirement", func(i provider.Instance, _ error) bool { return i.Retirement.Reason == want })
	}
}

func TestAnEarlierReleasesControllerIsKnownByItsService(t *testing.T) {
	p := offline(t, func(*Settings) {})
	for _, test := range []struct {
		annotations map[string]string
		want        bool
	}{
		{nil, false},
		{map[string]string{annotationAddress: "192.0.2.1"}, true},
		{map[string]string{annotationAddress: "192.0.2.1", annotationRole: "login"}, false},
		{map[string]string{annotationRole: "controller"}, true},
	} {
		object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: test.annotations}}
		if got := p.summarisePod(object).isController; got != test.want {
			t.Errorf("%v: got %t", test.annotations, got)
		}
	}
}
