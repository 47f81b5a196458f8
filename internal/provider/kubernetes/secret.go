package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/lib/ids"
)

// Nodes of a cluster that are launched together share a Secret, so that the
// API server has fewer to make and delete. Each Pod is given only its own entries.
// Its machine could read the others, but has Slurm's key, and so is root on those nodes already.

// parcelBytes is a quarter of what a Secret may hold.
const parcelBytes = 256 << 10

// parcel is a Secret that launches fill while the one before it is being made.
type parcel struct {
	secret *corev1.Secret
	bytes  int
	// made is closed once err is set.
	made chan struct{}
	err  error
}

// createSecret makes one that no Pod uses yet.
func (p *Provider) createSecret(ctx context.Context, secret *corev1.Secret) error {
	err := p.client.create(ctx, secrets, secret)
	if apierrors.IsAlreadyExists(err) { // a crash cut a launch short, or the Pod was deleted
		if err = p.client.delete(ctx, secrets, secret.Name, 0); err == nil {
			err = p.client.create(ctx, secrets, secret)
		}
	}
	return err
}

// shareSecret is createSecret for a node, whose Pod it points at its entries. A lone launch waits for no other.
func (p *Provider) shareSecret(ctx context.Context, n *network, object *corev1.Pod, own *corev1.Secret) error {
	if err := p.releaseEarlierSecret(ctx, idOf(object)); err != nil {
		return err
	}
	mine, first := p.fillParcel(n, object, own)
	if first {
		n.sending.Lock()
		p.mu.Lock()
		if n.filling == mine {
			n.filling = nil
		}
		p.mu.Unlock()
		mine.err = p.createSecret(context.WithoutCancel(ctx), mine.secret) // others depend on it
		n.sending.Unlock()
		close(mine.made)
	}
	<-mine.made
	return mine.err
}

// fillParcel reports whether it began the parcel, which the caller must then send.
func (p *Provider) fillParcel(n *network, object *corev1.Pod, own *corev1.Secret) (_ *parcel, first bool) {
	size := 0
	for _, content := range own.Data {
		size += len(content)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if first = n.filling == nil || n.filling.bytes+size > parcelBytes; first {
		secret := &corev1.Secret{ObjectMeta: *own.ObjectMeta.DeepCopy(), Immutable: own.Immutable, Data: map[string][]byte{}}
		delete(secret.Labels, labelNode)
		if p.secretInUse(secret.Name) { // by those that shared an earlier try's
			secret.Name += "-" + ids.Hex(8)
		}
		n.filling = &parcel{secret: secret, made: make(chan struct{})}
	}
	shared := n.filling
	shared.bytes, p.secretOf[idOf(object)] = shared.bytes+size, shared.secret.Name
	if source := secretSource(object); source != nil {
		source.SecretName = shared.secret.Name
		for _, path := range slices.Sorted(maps.Keys(own.Data)) {
			key := idOf(object) + "." + path
			shared.secret.Data[key], source.Items = own.Data[path], append(source.Items, corev1.KeyToPath{Key: key, Path: path})
		}
	}
	return shared, first
}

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

// releaseSecret deletes a Pod's Secret unless another has it too.
func (p *Provider) releaseSecret(ctx context.Context, id string) error {
	p.mu.Lock()
	name := cmp.Or(p.secretOf[id], id)
	delete(p.secretOf, id)
	inUse := p.secretInUse(name)
	p.mu.Unlock()
	if inUse {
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

// releaseEarlierSecret is for a launch that is repeated after its Pod has gone.
func (p *Provider) releaseEarlierSecret(ctx context.Context, id string) error {
	p.mu.Lock()
	_, has := p.secretOf[id]
	p.mu.Unlock()
	if !has {
		return nil
	}
	return p.releaseSecret(ctx, id)
}

// removeUnusedSecrets deletes those that no Pod has or is about to have, as a crash leaves them.
func (p *Provider) removeUnusedSecrets(ctx context.Context) error {
	// The list comes first, so that each Secret in it is already accounted for if it is wanted.
	found, err := p.client.metadata(ctx, secrets, p.own(nil).String())
	if err != nil {
		return err
	}
	p.mu.Lock()
	used := map[string]bool{}
	for _, name := range p.secretOf {
		used[name] = true
	}
	found = slices.DeleteFunc(found, func(secret metav1.PartialObjectMetadata) bool {
		return used[secret.Name] || p.launching[secret.Name] != nil || strings.HasPrefix(secret.Name, taskPrefix(p.opened))
	})
	p.mu.Unlock()

	for _, secret := range found {
		// A launch that is repeated meanwhile makes a new Secret of the same name.
		failure := p.client.deleteWith(ctx, secrets, secret.Name, metav1.NewPreconditionDeleteOptions(string(secret.UID)))
		if !apierrors.IsConflict(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
