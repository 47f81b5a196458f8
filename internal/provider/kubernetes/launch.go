package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-hpc/muster/internal/provider"
)

const (
	// dismissalGrace, in seconds, tells a termination from an eviction, also
	// after a restart. With none the Pod would be forgotten while it still ran.
	dismissalGrace = 1
	// serviceGrace, in seconds, is for a Pod with state to save.
	serviceGrace = 30
	// lostAfter is how long past its grace a Pod may linger before its machine is taken for lost.
	lostAfter = 30 * time.Second
	// parallelCalls bounds the calls that one method makes at once.
	parallelCalls = 16
)

// launch is one that is under way, and holds its host name.
type launch struct {
	network, hostname string
	done              chan struct{}
}

// Launch implements provider.Provider. It makes a Pod and its Secret, and waits for neither.
func (p *Provider) Launch(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	if spec.ID == "" || spec.ID != objectName(spec.ID) {
		return provider.Instance{}, fmt.Errorf("%q cannot be a Pod's name", spec.ID)
	}
	if err := p.fresh(ctx); err != nil {
		return provider.Instance{}, err
	}
	n, err := p.findNetwork(ctx, spec.ClusterID)
	if err != nil {
		return provider.Instance{}, err
	}
	known, release, err := p.reserve(ctx, n, spec)
	if err == nil && known == nil {
		defer release()
		known, err = p.createInstance(ctx, n, spec)
	}
	if err != nil {
		return provider.Instance{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return known.instance(), nil
}

// reserve returns the instance if it exists, and otherwise holds its id and host name until release.
func (p *Provider) reserve(ctx context.Context, n *network, spec provider.Spec) (known *pod, release func(), err error) {
	if err := p.lockAfterLaunch(ctx, spec.ID); err != nil {
		return nil, nil, err
	}
	defer p.mu.Unlock()
	if known := p.pods[spec.ID]; known != nil {
		return known, nil, nil
	}
	if !slices.Contains(n.hosts, spec.Hostname) {
		return nil, nil, fmt.Errorf("the network %s has no host %s", spec.ClusterID, spec.Hostname)
	}
	if holder := p.anyInstance(func(network, hostname string) bool { return hostname == spec.Hostname && network == spec.ClusterID }); holder != "" {
		return nil, nil, fmt.Errorf("the instance %s still has the host name %s", holder, spec.Hostname)
	}
	mine := &launch{spec.ClusterID, spec.Hostname, make(chan struct{})}
	p.launching[spec.ID] = mine
	return nil, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.launching, spec.ID)
		close(mine.done)
	}, nil
}

// lockAfterLaunch takes p.mu at a moment when an instance is not being launched.
func (p *Provider) lockAfterLaunch(ctx context.Context, id string) error {
	for {
		p.mu.Lock()
		other := p.launching[id]
		if other == nil {
			return nil
		}
		p.mu.Unlock()
		select {
		case <-other.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// anyInstance returns the id of one that matches, launched or being launched, or "". The caller holds p.mu.
func (p *Provider) anyInstance(match func(network, hostname string) bool) string {
	for id, known := range p.pods {
		if match(known.network, known.hostname) {
			return id
		}
	}
	for id, other := range p.launching {
		if match(other.network, other.hostname) {
			return id
		}
	}
	return ""
}

func (p *Provider) createInstance(ctx context.Context, n *network, spec provider.Spec) (*pod, error) {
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
	if spec.Limits == (provider.Resources{}) { // it is not a node, and no node is root on it
		return p.createPod(ctx, object, func() error { return p.createSecret(ctx, secret) })
	}
	return p.createPod(ctx, object, func() error { return p.shareSecret(ctx, n, object, secret) })
}

// createPod makes the Secret first, as a kubelet that misses one waits before it looks again.
func (p *Provider) createPod(ctx context.Context, object *corev1.Pod, makeSecret func() error) (*pod, error) {
	if err := p.finishPod(ctx, object); err != nil {
		return nil, err
	}
	if err := p.setOwner(ctx, object); err != nil {
		return nil, err
	}
	name, id := object.Name, idOf(object)
	if err := makeSecret(); err != nil {
		return nil, err
	}
	err := p.client.create(ctx, pods, object)
	if apierrors.IsAlreadyExists(err) {
		err = p.client.get(ctx, pods, name, object)
	} else if err != nil {
		return nil, errors.Join(err, p.releaseSecret(ctx, id))
	}
	if err != nil {
		return nil, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if !isLater(p.version, object.ResourceVersion) { // else the watch is ahead, and may have seen it go
		p.remember(object)
	}
	if p.pods[id] == nil {
		return nil, fmt.Errorf("the Pod %s was deleted as soon as it was made", name)
	}
	return p.pods[id], nil
}

// Terminate implements provider.Provider.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	if err := p.fresh(ctx); err != nil {
		return err
	}
	if err := p.lockAfterLaunch(ctx, id); err != nil {
		return err
	}
	known := p.pods[id]
	p.mu.Unlock()
	if known != nil {
		return p.remove(ctx, known)
	}
	// A launch that seemed to fail may have got through.
	unseen, err := p.client.metadata(ctx, pods, p.own(labels.Set{labelInstance: id}).String())
	for _, object := range unseen {
		err = errors.Join(err, p.client.delete(ctx, pods, object.Name, dismissalGrace))
	}
	return cmp.Or(errors.Join(err, p.releaseSecret(ctx, id)), provider.ErrNotFound)
}

// remove deletes a Pod and its Secret, and waits until the Pod is gone.
func (p *Provider) remove(ctx context.Context, known *pod) error {
	grace := int64(dismissalGrace)
	if known.service.IsValid() {
		grace = serviceGrace
	}
	deadline := time.Now().Add(time.Duration(grace) * time.Second)
	p.mu.Lock()
	if !known.deleteAt.IsZero() && known.deleteAt.Before(deadline) {
		deadline = known.deleteAt
	}
	p.mu.Unlock()
	if err := p.client.delete(ctx, pods, known.name, grace); err != nil {
		return err
	}
	if err := p.releaseSecret(ctx, known.id); err != nil {
		return err
	}
	if p.awaitGone(ctx, known, deadline.Add(lostAfter)) || ctx.Err() != nil {
		return ctx.Err()
	}
	if known.service.IsValid() { // if it still runs, a successor would share its state
		return fmt.Errorf("the machine of the Pod %s does not confirm its end; if that is off for good, taint it node.kubernetes.io/out-of-service=nodeshutdown:NoExecute", known.name)
	}
	p.options.Log.Warn("the machine of a Pod does not confirm its end; deleting it by force", "pod", known.name)
	if err := p.client.delete(ctx, pods, known.name, 0); err != nil || p.awaitGone(ctx, known, time.Now().Add(2*time.Second)) {
		return err
	}
	return fmt.Errorf("the Pod %s is deleted but stays; look for a finalizer on it", known.name)
}

func (p *Provider) awaitGone(ctx context.Context, known *pod, deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return p.await(ctx, known, func() bool { return known.gone }) == nil
}

// Guard implements provider.EvictionGuard, by the label that the network's disruption budget selects.
func (p *Provider) Guard(ctx context.Context, network string, busy []string) error {
	wanted, changes := map[string]bool{}, map[string]bool{}
	for _, id := range busy {
		wanted[id] = true
	}
	p.mu.Lock()
	for id, known := range p.pods {
		if known.network == network && known.busy != wanted[id] && known.deleteAt.IsZero() {
			changes[known.name] = wanted[id]
		}
	}
	p.mu.Unlock()

	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for name, isBusy := range changes {
		calls.Go(func() error {
			label := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{labelBusy: fmt.Sprint(isBusy)}}}
			if err := p.client.patch(ctx, pods, name, label); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	}
	return calls.Wait()
}
