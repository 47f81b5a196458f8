//go:build kubernetes

package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/test/rig"
	"github.com/muster-hpc/muster/test/testkube"
)

// nodesApart has the nodes on the second machine, and the controller and the login instance on the first.
var nodesApart = fmt.Sprintf(`  evictionNotice: 30s
  podTemplate: {spec: {affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
    {weight: 100, preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}}]}}}}
  instanceTypes: [{match: "*", nodeSelector: {kubernetes.io/hostname: %s}}]
`, testkube.Nodes[0], testkube.Nodes[1])

// savingJob notes each SIGTERM, and ends by itself in its second run.
const savingJob = `sbatch --parsable --wrap 'trap "touch warned-$SLURM_JOB_ID; exit 1" TERM; touch started-$SLURM_JOB_ID; ` +
	`until [ -n "$SLURM_RESTART_COUNT" ]; do sleep 0.2; done'`

// The steps do to a machine what each program's source shows it to do. No other test may run beside them.
func TestSpotNoticeWarnsAJobAndADrainSparesIt(t *testing.T) {
	s := newSite(t, nodesApart).start()
	c := s.Elastic("lab", 0, 1)
	machine := testkube.Nodes[1]
	restore := func() {
		s.kubectl("patch", "node", machine, "--patch", `{"spec": {"unschedulable": null, "taints": null}}`)
	}
	defer restore()
	karpenterTaints := func() { s.kubectl("taint", "node", machine, "karpenter.sh/disrupted:NoSchedule") }

	for name, begin := range map[string]func(){
		"a cordon":           func() { s.kubectl("cordon", machine) },
		"Karpenter's expiry": karpenterTaints,
	} {
		job := c.Hold("-N1")
		busy := s.busyPod()
		begin()
		c.UntilSh("sinfo -h -n compute-1 -o %E | grep -c 'draining its machine "+machine+"'", "1")
		if err := s.evict(busy.Name); !apierrors.IsTooManyRequests(err) {
			t.Fatalf("%s: evicting a busy Pod gave %v, want the budget's refusal", name, err)
		}
		restore()
		c.UntilSh("sinfo -h -n compute-1 -o %T", "mixed")
		c.Release(job)
	}

	warns := func(name string, notify func()) {
		t.Log(name)
		job := c.Sh(savingJob)
		c.UntilSh("ls started-"+job, "started-"+job)
		s.busyPod()
		notify()
		c.UntilSh("ls warned-"+job, "warned-"+job)
		restore()
		c.UntilSh(rig.JobOutcome(job), "COMPLETED 1")
	}
	warns("the node termination handler, at its defaults", func() {
		s.kubectl("patch", "node", machine, "--field-manager", "node-termination-handler", "--patch", `{"spec": {"unschedulable": true}}`)
	})
	warns("Karpenter", func() {
		node, err := kube.Client.CoreV1().Nodes().Get(t.Context(), machine, metav1.GetOptions{})
		s.Check(err)
		event := tell(t, metav1.NamespaceDefault, corev1.ObjectReference{Kind: "Node", Name: machine, UID: node.UID}, "SpotInterrupted", "")
		t.Cleanup(func() { s.kubectl("delete", "event", event, "--namespace", metav1.NamespaceDefault) })
		karpenterTaints()
	})
}

// busyPod waits until the disruption budget covers the Pod of compute-1.
func (s *site) busyPod() corev1.Pod {
	s.t.Helper()
	rig.UntilEqual(s.t, "the Pod's label", "true", func() string { return s.pod("compute-1").Labels["muster/busy"] })
	return s.pod("compute-1")
}

// evict tries once. A refusal may say when to try again, which a client would otherwise do.
func (s *site) evict(pod string) error {
	return kube.Client.CoreV1().RESTClient().Post().Namespace(s.namespace).Resource("pods").Name(pod).SubResource("eviction").
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod}}).MaxRetries(0).Do(s.t.Context()).Error()
}

// tell records an event as an autoscaler would, and returns its name.
func tell(t *testing.T, namespace string, about corev1.ObjectReference, reason, message string) string {
	t.Helper()
	event, err := kube.Client.CoreV1().Events(namespace).Create(t.Context(), &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: about.Name}, InvolvedObject: about, Reason: reason, Message: message, LastTimestamp: metav1.Now(),
	}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return event.Name
}

func TestPodsHaveAnOwnerThatCannotGoBeforeThem(t *testing.T) {
	t.Parallel()
	s := newSite(t, "").start()
	c := s.Elastic("lab", 0, 1)
	job := c.Hold("-N1")
	namespace, err := kube.Client.CoreV1().Namespaces().Get(t.Context(), s.namespace, metav1.GetOptions{})
	s.Check(err)
	for _, node := range []string{"controller", "login", "compute-1"} {
		pod := s.pod(node)
		if owner := metav1.GetControllerOf(&pod); owner == nil || owner.UID != namespace.UID {
			t.Errorf("the owner of %s is %v, want the namespace", node, owner)
		}
		// EKS's network policy agent gives the same rules to all Pods that agree in this.
		wantEqual(t, "a name up to its last hyphen", pod.Name[:strings.LastIndex(pod.Name, "-")], strings.ReplaceAll(pod.Labels["muster/cluster"], "_", "-"))
	}

	all := []string{"get", "pods,secrets,services,networkpolicies,poddisruptionbudgets", "--output", "jsonpath={..metadata.uid}{..metadata.deletionTimestamp}"}
	before := s.kubectl(all...)
	s.kubectl("delete", "configmaps", "--selector", "muster/cluster", "--cascade=foreground") // it returns when what they own has gone
	wantEqual(t, "the objects after the cluster's ConfigMap was deleted", s.kubectl(all...), before)
	c.Release(job)
}
