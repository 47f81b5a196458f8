package kubernetes

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-hpc/muster/internal/provider"
)

func TestAnOlderListKeepsANewerLaunch(t *testing.T) {
	p := offline(func(*Settings) {})
	at := func(name, version string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version}}
	}
	p.remember(at("deleted", "9"))
	p.remember(at("launched", "101"))
	if err := (podStore{p: p}).Replace([]any{at("adopted", "50")}, "100"); err != nil {
		t.Fatal(err)
	}
	if got := slices.Sorted(maps.Keys(p.pods)); !slices.Equal(got, []string{"adopted", "launched"}) {
		t.Errorf("the Pods are %q", got)
	}
	away := errors.New("away")
	p.setStale(away)
	if _, err := p.List(t.Context(), provider.AllClusters); !errors.Is(err, away) {
		t.Errorf("List from a stale cache gave %v", err)
	}
	if err := p.Terminate(t.Context(), "adopted"); !errors.Is(err, away) {
		t.Errorf("Terminate with a stale cache gave %v", err)
	}
}

func TestWhatAStatusMeans(t *testing.T) {
	const unscheduled = `conditions: [{type: PodScheduled, reason: Unschedulable, message: %s}]`
	const container = "containerStatuses: [{name: node, state: {%s}}]"
	for _, test := range []struct{ status, warning, want string }{
		{"phase: Pending", "", "waits"},
		{"phase: Pending", "FailedMount: timed out", "fails: FailedMount: timed out"},
		{fmt.Sprintf(unscheduled, "Insufficient cpu"), "", "no capacity"},
		{fmt.Sprintf(unscheduled, "unbound PersistentVolumeClaims"), "", "fails: unbound PersistentVolumeClaims"},
		{"phase: Failed\nreason: OutOfmemory", "", "no capacity"},
		{fmt.Sprintf(container, "waiting: {reason: ErrImagePull, message: not found}"), "", "fails: ErrImagePull: not found"},
		{fmt.Sprintf(container, "waiting: {reason: ErrImagePull, message: pull QPS exceeded}"), "", "waits"},
		{fmt.Sprintf(container, "terminated: {reason: StartError, exitCode: 128, message: no such file}"), "", "fails: StartError: no such file"},
		{fmt.Sprintf(container, "terminated: {reason: OOMKilled, exitCode: 137}"), "", "{137 the Pod ran out of memory}"},
		{"phase: Failed\nreason: Evicted\nmessage: low on disk\n" + fmt.Sprintf(container, "running: {}"), "", "{137 Evicted: low on disk}"},
		{"podIPs: [{ip: '2001:db8::1'}, {ip: 192.0.2.1}]\n" + fmt.Sprintf(container, "running: {}"), "FailedMount: long ago", "192.0.2.1"},
	} {
		object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "i-1"}}
		if err := yaml.UnmarshalStrict([]byte(test.status), &object.Status); err != nil {
			t.Fatal(err)
		}
		known := newPod(object)
		known.podState = stateOf(object)
		known.stuck = known.whyPending(map[string]string{"i-1": test.warning}, scaleUps{}, time.Minute)
		got := "waits"
		switch instance := known.instance(); {
		case errors.Is(instance.Failure, provider.ErrNoCapacity):
			got = "no capacity"
		case instance.Failure != nil:
			got = "fails: " + instance.Failure.Error()
		case instance.Exit != nil:
			got = fmt.Sprint(*instance.Exit)
		case instance.Address.IsValid():
			got = instance.Address.String()
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", test.status, got, test.want)
		}
	}
}
