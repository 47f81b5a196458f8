package kubernetes

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/provider"
)

func TestAnOlderListKeepsANewerLaunch(t *testing.T) {
	p := offline(t, func(*Settings) {})
	at := func(name, version string) *pod {
		return p.summarisePod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version}})
	}
	p.pods.add(at("deleted", "9"))
	p.pods.add(at("launched", "101"))
	if err := p.pods.informer.shared.GetStore().Replace([]any{at("adopted", "50")}, "100"); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, known := range p.pods.all() {
		got = append(got, known.id)
	}
	slices.Sort(got)
	if !slices.Equal(got, []string{"adopted", "launched"}) {
		t.Errorf("the Pods are %q", got)
	}
	away := errors.New("away")
	p.pods.informer.setOutage(away)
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
		decodeYAML(t, test.status, &object.Status)
		known := offline(t, func(*Settings) {}).summarisePod(object)
		stuck := known.whyStuck(map[string]string{"i-1": test.warning}, scaleUps{}, time.Minute)
		got := "waits"
		switch instance := known.instance(stuck); {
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
