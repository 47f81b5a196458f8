package kubernetes

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhichDrainIsANotice(t *testing.T) {
	const cordon = `metadata: {managedFields: [{manager: %s, time: "2027-01-01T00:00:00Z", fieldsV1: {"f:spec": {"f:unschedulable": {}}}}]}` + "\n"
	const labelled = `metadata: {managedFields: [{manager: node-termination-handler, time: "2027-01-01T00:00:00Z", fieldsV1: {"f:metadata": {}}}]}` + "\n"
	byHandler := fmt.Sprintf(cordon, "node-termination-handler")
	for _, test := range []struct{ node, want string }{
		{"spec: {taints: [{key: nvidia.com/gpu}]}", "in service"},
		{fmt.Sprintf(cordon, "kubectl") + "spec: {unschedulable: true}", "drained"},
		{labelled + "spec: {unschedulable: true}", "drained"},
		{"spec: {taints: [{key: karpenter.sh/disrupted}]}", "drained"},
		{"spec: {taints: [{key: ToBeDeletedByClusterAutoscaler}]}", "drained"},
		{byHandler + "spec: {unschedulable: true, taints: [{key: aws-node-termination-handler/rebalance-recommendation}]}", "drained"},
		{byHandler + "spec: {unschedulable: true}", "notice"},
		{"spec: {taints: [{key: aws-node-termination-handler/spot-itn}]}", "notice"},
	} {
		var node corev1.Node
		decodeYAML(t, test.node, &node)
		machine := summariseMachine(&node)
		got := "drained"
		if !machine.isDraining() {
			got = "in service"
		} else if !machine.noticeAt.IsZero() {
			got = "notice"
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s", test.node, got, test.want)
		}
	}
}

func TestHowLongAnAutoscalerIsWaitedFor(t *testing.T) {
	for _, test := range []struct {
		promisedAgo, waited time.Duration
		waits               bool
	}{
		{4 * time.Minute, 4 * time.Minute, true},
		{14 * time.Minute, 14 * time.Minute, true},
		{16 * time.Minute, 16 * time.Minute, false},
		{time.Minute, 19 * time.Minute, true},
		{time.Minute, 21 * time.Minute, false},
	} {
		about := corev1.ObjectReference{Name: "node"}
		told := readScaleUps([]corev1.Event{
			{InvolvedObject: about, Reason: "TriggeredScaleUp", LastTimestamp: metav1.NewTime(time.Now().Add(-test.promisedAgo))},
			{InvolvedObject: about, Reason: "FailedScheduling", Message: "0/2 nodes are available", LastTimestamp: metav1.Now()},
		})
		known := &pod{ObjectMeta: metav1.ObjectMeta{Name: "node"}, podState: podState{unschedulable: true}}
		if err := known.whyStuck(nil, told, test.waited); (err == nil) != test.waits {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
