package kubernetes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-hpc/muster/internal/provider"
)

// List implements provider.Provider.
func (p *Provider) List(ctx context.Context, clusterID string) ([]provider.Instance, error) {
	if err := p.pods.checkCurrent(ctx); err != nil {
		return nil, err
	}
	found := p.pods.inCluster(clusterID)
	list := make([]provider.Instance, 0, len(found))
	for _, known := range found {
		if !known.isTask {
			list = append(list, p.instanceOf(known))
		}
	}
	return list, nil
}

// Get implements provider.Provider. It calls the API server only after a launch whose outcome is unknown.
func (p *Provider) Get(ctx context.Context, id string) (provider.Instance, error) {
	if err := p.pods.checkCurrent(ctx); err != nil {
		return provider.Instance{}, err
	}
	if known := p.pods.get(id); known != nil {
		return p.instanceOf(known), nil
	}
	unlock, err := p.instanceLocks.lock(ctx, id) // a launch may be under way
	if err != nil {
		return provider.Instance{}, err
	}
	defer unlock()
	known, err := p.findPod(ctx, id)
	if err != nil {
		return provider.Instance{}, err
	}
	return p.instanceOf(known), nil
}

// findPod returns a Pod, or ErrNotFound if there is none. The caller holds the instance's lock.
//
// The cache began with a consistent list, and only this provider makes the installation's Pods.
// So a Pod that is not in the cache can exist only if the reply to its creation was lost.
func (p *Provider) findPod(ctx context.Context, id string) (*pod, error) {
	p.mu.Lock()
	name, unconfirmed := p.unconfirmed[id]
	p.mu.Unlock()
	if unconfirmed && p.pods.get(id) == nil {
		var object corev1.Pod
		err := p.client.get(ctx, pods, name, &object)
		if err == nil {
			p.pods.add(p.summarisePod(&object))
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	p.mu.Lock()
	delete(p.unconfirmed, id)
	p.mu.Unlock()

	known := p.pods.get(id)
	if known == nil {
		return nil, provider.ErrNotFound
	}
	return known, nil
}

// instanceOf puts together what a Pod, its notes and its machine say.
func (p *Provider) instanceOf(known *pod) provider.Instance {
	p.mu.Lock()
	stuck := p.notesOf(known).stuck
	p.mu.Unlock()
	instance := known.instance(stuck)
	instance.Retirement = p.retirementOf(known)
	return instance
}

// retirementOf says whether an instance should make way for another.
func (p *Provider) retirementOf(known *pod) provider.Retirement {
	if known.cutOff != "" {
		return provider.Retirement{Reason: known.cutOff, CutOff: true}
	}
	if p.machines.get(known.machine).isDraining() && !known.toleratesCordon {
		return provider.Retirement{Reason: "Kubernetes is draining its machine " + known.machine}
	}
	return provider.Retirement{}
}
