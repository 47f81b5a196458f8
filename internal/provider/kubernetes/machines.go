package kubernetes

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// drainTaints are what Karpenter and the cluster autoscaler put on a machine in place of a cordon.
var drainTaints = []string{"karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"}

// machine is the summary of one of Kubernetes' nodes. It never changes.
type machine struct {
	// ObjectMeta has only the name and the UID.
	metav1.ObjectMeta
	// draining is true if Kubernetes is moving Pods off it.
	draining bool
	// noticeAt is when the node termination handler said that EC2 takes it away, or zero.
	noticeAt time.Time
}

func summariseMachine(node *corev1.Node) *machine {
	m := &machine{ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID}}
	m.draining = node.Spec.Unschedulable || hasTaint(node, drainTaints...) || hasTaint(node, handlerTaints...)
	if m.draining {
		m.noticeAt = handlerNotice(node)
	}
	return m
}

// isDraining is false of nil, which is a machine that is not known.
func (m *machine) isDraining() bool { return m != nil && m.draining }

func hasTaint(node *corev1.Node, keys ...string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return slices.Contains(keys, taint.Key) })
}

// toleratesCordon is true of a Pod whose successor could land on the same cordoned machine.
func toleratesCordon(object *corev1.Pod) bool {
	return slices.ContainsFunc(object.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
}

// newMachineInformer follows every machine. Pods are launched and listed even while it cannot.
func (p *Provider) newMachineInformer() (*informer[*machine], error) {
	return newInformer(informerOptions[*machine]{
		client: p.client, kind: machines,
		example: &corev1.Node{}, emptyList: &corev1.NodeList{},
		summarise: func(object runtime.Object) *machine { return summariseMachine(object.(*corev1.Node)) },
		onChange:  p.onMachineChange,
		onOutage: func(cause error) {
			if cause != nil {
				p.options.Log.Warn("cannot watch machines; no cordon or Spot notice is seen meanwhile", "error", cause)
			}
		},
	})
}

// onMachineChange announces the instances whose Retirement a drain, or the end of one, has changed.
func (p *Provider) onMachineChange(before, after *machine) {
	if before.isDraining() == after.isDraining() {
		return
	}
	name := cmp.Or(before, after).Name
	for _, known := range p.pods.all() {
		if known.machine == name && !known.isTask {
			p.changes.Announce(known.clusterID)
		}
	}
}
