package kubernetes

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-hpc/muster/internal/provider"
)

// drainTaints are what Karpenter and the cluster autoscaler put on a machine in place of a cordon.
var drainTaints = []string{"karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"}

// drainedMachine is one of Kubernetes' nodes that is being emptied. Nothing is kept of the others.
type drainedMachine struct {
	uid types.UID
	// noticeAt is when the node termination handler said that EC2 takes it away, or zero.
	noticeAt time.Time
}

func isDrained(node *corev1.Node) bool {
	return node.Spec.Unschedulable || hasTaint(node, drainTaints...) || hasTaint(node, handlerTaints...)
}

func hasTaint(node *corev1.Node, keys ...string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return slices.Contains(keys, taint.Key) })
}

// toleratesCordon is true of a Pod whose successor could land on the same cordoned machine.
func toleratesCordon(object *corev1.Pod) bool {
	return slices.ContainsFunc(object.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
}

// retirement says whether an instance should make way for another. The caller holds p.mu.
func (p *Provider) retirement(instanceID string) provider.Retirement {
	known := p.pods[instanceID]
	if known == nil {
		return provider.Retirement{}
	}
	if known.cutOff != "" {
		return provider.Retirement{Reason: known.cutOff, CutOff: true}
	}
	if _, drained := p.drained[known.machine]; drained && !known.toleratesCordon {
		return provider.Retirement{Reason: "Kubernetes is draining its machine " + known.machine}
	}
	return provider.Retirement{}
}

// watchMachines keeps p.drained up to date until the context ends. Pods are served without it.
func (p *Provider) watchMachines(ctx context.Context) {
	failing := false
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		var all corev1.NodeList
		err := p.client.list(ctx, machines, options, &all)
		if err != nil && !failing && ctx.Err() == nil {
			p.options.Log.Warn("cannot watch machines; no cordon or Spot notice is seen meanwhile", "error", err)
		}
		failing = err != nil
		return &all, err
	}
	changes := func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		return p.client.watch(ctx, machines, options)
	}
	follow(ctx, &cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: changes}, &corev1.Node{}, machineStore{p})
}

// machineStore is the store that a reflector of machines fills.
type machineStore struct{ p *Provider }

func (machineStore) Resync() error { return nil }

func (s machineStore) Add(object any) error { return s.Update(object) }

func (s machineStore) Update(object any) error {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	s.p.rememberMachine(object.(*corev1.Node))
	return nil
}

func (s machineStore) Delete(object any) error {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	delete(s.p.drained, object.(*corev1.Node).Name)
	return nil
}

func (s machineStore) Replace(objects []any, _ string) error {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	clear(s.p.drained)
	for _, object := range objects {
		s.p.rememberMachine(object.(*corev1.Node))
	}
	return nil
}

// rememberMachine is for a caller that holds p.mu.
func (p *Provider) rememberMachine(node *corev1.Node) {
	_, wasDrained := p.drained[node.Name]
	if isDrained(node) {
		p.drained[node.Name] = drainedMachine{uid: node.UID, noticeAt: handlerNotice(node)}
	} else {
		delete(p.drained, node.Name)
	}
	if isDrained(node) != wasDrained {
		p.announceChange()
	}
}
