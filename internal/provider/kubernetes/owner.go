package kubernetes

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Every Pod has an owner, as EKS promises NetworkPolicies only to those that do.
//
// The owner is the namespace. Kubernetes deletes a Pod whose owner is gone, and
// the namespace is the one object that cannot go, by a slip or by a GitOps tool's
// pruning, while its Pods should stay. As it is marked as the controller,
// `kubectl drain` needs no --force and goes by the disruption budget.

// ownerLife is how long the namespace's UID is trusted. A namespace that is made anew has another.
const ownerLife = 5 * time.Second

// owner caches the namespace's UID, so that a burst of launches reads it once.
type owner struct {
	mu     sync.Mutex
	uid    types.UID
	readAt time.Time
}

func (p *Provider) setOwner(ctx context.Context, object *corev1.Pod) error {
	p.owner.mu.Lock()
	defer p.owner.mu.Unlock()
	if time.Since(p.owner.readAt) > ownerLife {
		var namespace corev1.Namespace
		if err := p.client.get(ctx, namespaces, p.client.namespace, &namespace); err != nil {
			return err
		}
		p.owner.uid, p.owner.readAt = namespace.UID, time.Now()
	}
	object.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "v1", Kind: "Namespace", Name: p.client.namespace, UID: p.owner.uid, Controller: new(true)},
	}
	return nil
}
