package kubernetes

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-hpc/muster/internal/lib/ids"
)

// Nodes of a cluster that are launched together share a Secret, so that the
// API server has fewer to make and delete. Each Pod is given only its own entries.
// Its machine could read the others, but has Slurm's key, and so is root on those nodes already.
// A controller, a login instance and a task each have a Secret of their own.
//
// p.secretOf says who uses which Secret. An entry is made before its Secret is, and a Secret goes with its last entry.

// sharedSecretBytes is a quarter of what a Secret may hold.
const sharedSecretBytes = 256 << 10

// sharedSecret is a Secret that launches join while the one before it is being created.
type sharedSecret struct {
	secret *corev1.Secret
	bytes  int
	// created is closed once err is set.
	created chan struct{}
	err     error
}

// createOwnSecret makes the Secret of an instance or a task that shares none.
func (p *Provider) createOwnSecret(ctx context.Context, id string, secret *corev1.Secret) error {
	p.mu.Lock()
	p.secretOf[id] = secret.Name
	p.mu.Unlock()
	return p.createSecret(ctx, secret)
}

// createSecret replaces any Secret of the same name, which is from a launch that a crash cut short.
func (p *Provider) createSecret(ctx context.Context, secret *corev1.Secret) error {
	err := p.client.create(ctx, secrets, secret)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	if err := p.client.delete(ctx, secrets, secret.Name, 0); err != nil {
		return err
	}
	return p.client.create(ctx, secrets, secret)
}

// createSharedSecret puts a node's entries in a shared Secret, points its Pod at them, and
// returns once that Secret exists. A lone launch waits for no other.
func (p *Provider) createSharedSecret(ctx context.Context, n *network, object *corev1.Pod, own *corev1.Secret) error {
	shared, isFirst := p.joinSharedSecret(n, object, own)
	if !isFirst {
		<-shared.created
		return shared.err
	}

	// Others can join for as long as the network's previous Secret holds this lock.
	n.creatingSecret.Lock()
	defer n.creatingSecret.Unlock()
	p.mu.Lock()
	if n.openSecret == shared {
		n.openSecret = nil
	}
	p.mu.Unlock()

	shared.err = p.createSecret(context.WithoutCancel(ctx), shared.secret) // the others depend on it
	close(shared.created)
	return shared.err
}

// joinSharedSecret reports whether the node is the first in its Secret, which the caller must then create.
func (p *Provider) joinSharedSecret(n *network, object *corev1.Pod, own *corev1.Secret) (shared *sharedSecret, isFirst bool) {
	size := 0
	for _, content := range own.Data {
		size += len(content)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	isFirst = n.openSecret == nil || n.openSecret.bytes+size > sharedSecretBytes
	if isFirst {
		secret := &corev1.Secret{ObjectMeta: *own.ObjectMeta.DeepCopy(), Immutable: own.Immutable, Data: map[string][]byte{}}
		delete(secret.Labels, labelNode)
		if p.secretInUse(secret.Name) { // by the nodes that shared it at this one's earlier launch
			secret.Name += "-" + ids.Hex(8)
		}
		n.openSecret = &sharedSecret{secret: secret, created: make(chan struct{})}
	}

	id := idOf(object)
	shared = n.openSecret
	shared.bytes += size
	p.secretOf[id] = shared.secret.Name
	if source := secretSource(object); source != nil {
		source.SecretName = shared.secret.Name
		for _, path := range slices.Sorted(maps.Keys(own.Data)) {
			key := id + "." + path
			shared.secret.Data[key] = own.Data[path]
			source.Items = append(source.Items, corev1.KeyToPath{Key: key, Path: path})
		}
	}
	return shared, isFirst
}

// secretSource returns the volume through which a Pod has its Secret, or nil.
func secretSource(object *corev1.Pod) *corev1.SecretVolumeSource {
	for _, volume := range object.Spec.Volumes {
		if volume.Name == secretVolume {
			return volume.Secret
		}
	}
	return nil
}

// secretInUse must be called with p.mu held.
func (p *Provider) secretInUse(name string) bool {
	for _, used := range p.secretOf {
		if used == name {
			return true
		}
	}
	return false
}

// releaseSecret deletes an instance's or a task's Secret, unless another has it too. A repeat does nothing.
func (p *Provider) releaseSecret(ctx context.Context, id string) error {
	p.mu.Lock()
	name, had := p.secretOf[id]
	delete(p.secretOf, id)
	wasLast := had && !p.secretInUse(name)
	p.mu.Unlock()
	if !wasLast {
		return nil
	}
	err := p.client.delete(ctx, secrets, name, 0)
	if err != nil { // the next try needs the name
		p.mu.Lock()
		defer p.mu.Unlock()
		p.secretOf[id] = name
	}
	return err
}

// removeUnusedSecrets deletes those that no Pod has or is about to have, as a crash leaves them.
func (p *Provider) removeUnusedSecrets(ctx context.Context) error {
	// The list comes first, so that each Secret in it is already in p.secretOf if it is wanted.
	found, err := p.client.listMetadata(ctx, secrets, p.ownLabels(nil).String())
	if err != nil {
		return err
	}
	p.mu.Lock()
	used := sets.New(slices.Collect(maps.Values(p.secretOf))...)
	p.mu.Unlock()

	var failures []error
	for _, secret := range found {
		if used.Has(secret.Name) {
			continue
		}
		// The precondition spares a new Secret of the same name, which a repeated launch may make meanwhile.
		err := p.client.deleteWith(ctx, secrets, secret.Name, metav1.NewPreconditionDeleteOptions(string(secret.UID)))
		if !apierrors.IsConflict(err) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}
