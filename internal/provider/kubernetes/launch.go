package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
)

// host is a name in a cluster's network, which only one instance at a time may have.
type host struct{ clusterID, hostname string }

// Launch implements provider.Provider. It makes a Pod and its Secret, and does not wait for the Pod to run.
func (p *Provider) Launch(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	if spec.ID == "" || spec.ID != objectName(spec.ID) {
		return provider.Instance{}, fmt.Errorf("%q cannot be a Pod's name", spec.ID)
	}
	if err := p.pods.checkCurrent(ctx); err != nil {
		return provider.Instance{}, err
	}
	unlock, err := p.instanceLocks.lock(ctx, spec.ID)
	if err != nil {
		return provider.Instance{}, err
	}
	defer unlock()

	known, err := p.findPod(ctx, spec.ID)
	if errors.Is(err, provider.ErrNotFound) {
		known, err = p.createInstance(ctx, spec)
	}
	if err != nil {
		return provider.Instance{}, err
	}
	return p.instanceOf(known), nil
}

func (p *Provider) createInstance(ctx context.Context, spec provider.Spec) (*pod, error) {
	n, err := p.findNetwork(ctx, spec.ClusterID)
	if err != nil {
		return nil, err
	}
	release, err := p.reserveHost(n, spec)
	if err != nil {
		return nil, err
	}
	defer release()

	object, secret, err := p.instancePod(spec)
	if err != nil {
		return nil, err
	}
	if err := p.attach(ctx, object, secret, spec.Mounts); err != nil {
		return nil, err
	}
	if len(spec.Ports) > 0 {
		address, err := p.ensureService(ctx, spec)
		if err != nil {
			return nil, err
		}
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, annotationAddress, address)
	}
	if err := p.finishPod(ctx, object); err != nil {
		return nil, err
	}
	if err := p.setOwner(ctx, object); err != nil {
		return nil, err
	}

	// The instance still has a Secret if it was launched before, and somebody deleted its Pod.
	if err := p.releaseSecret(ctx, spec.ID); err != nil {
		return nil, err
	}
	// The Secret comes before the Pod, as a kubelet that misses one waits before it looks again.
	if spec.Role == link.Compute || spec.Role == link.Rehearsal {
		err = p.createSharedSecret(ctx, n, object, secret)
	} else {
		err = p.createOwnSecret(ctx, spec.ID, secret)
	}
	if err != nil {
		return nil, err
	}
	return p.createPod(ctx, object)
}

// reserveHost keeps other launches from an instance's host name until its Pod is in the cache.
func (p *Provider) reserveHost(n *network, spec provider.Spec) (release func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(n.hosts, spec.Hostname) {
		return nil, fmt.Errorf("the network %s has no host %s", spec.ClusterID, spec.Hostname)
	}
	for id, hostname := range p.hostnamesInUse(spec.ClusterID) {
		if hostname == spec.Hostname {
			return nil, fmt.Errorf("the instance %s still has the host name %s", id, spec.Hostname)
		}
	}
	p.launching[spec.ID] = host{spec.ClusterID, spec.Hostname}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.launching, spec.ID)
	}, nil
}

// hostnamesInUse yields the id and host name of each instance of a cluster, launched or being launched. The caller holds p.mu.
func (p *Provider) hostnamesInUse(clusterID string) iter.Seq2[string, string] {
	return func(yield func(id, hostname string) bool) {
		for _, known := range p.pods.inCluster(clusterID) {
			if !yield(known.id, known.hostname) {
				return
			}
		}
		for id, reserved := range p.launching {
			if reserved.clusterID == clusterID && !yield(id, reserved.hostname) {
				return
			}
		}
	}
}

// createPod makes a Pod whose Secret exists, and releases that if the Pod was refused.
func (p *Provider) createPod(ctx context.Context, object *corev1.Pod) (*pod, error) {
	id, name := idOf(object), object.Name
	createErr := p.client.create(ctx, pods, object)
	if createErr == nil {
		p.pods.add(p.summarisePod(object))
	} else {
		// Only the reply may have been lost, so findPod must ask.
		p.mu.Lock()
		p.unconfirmed[id] = name
		p.mu.Unlock()
	}

	known, err := p.findPod(ctx, id)
	switch {
	case err == nil:
		return known, nil
	case !errors.Is(err, provider.ErrNotFound):
		return nil, createErr // the Secret stays, as the Pod may exist
	case createErr == nil:
		createErr = fmt.Errorf("the Pod %s was deleted as soon as it was made", name)
	}
	return nil, errors.Join(createErr, p.releaseSecret(ctx, id))
}
