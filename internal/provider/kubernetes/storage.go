package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
)

const noMounts = "this Pod was launched without the privilege; " +
	"set kubernetes.allowMounts to true in muster.yaml, which gives later Pods SYS_ADMIN"

// attach gives a Pod its volumes and file systems, and makes their claims if need be.
func (p *Provider) attach(ctx context.Context, object *corev1.Pod, secret *corev1.Secret, mounts []provider.Mount) error {
	for _, mount := range mounts {
		switch {
		case mount.Volume != "":
			claim, err := p.claimVolume(ctx, mount)
			if err != nil {
				return err
			}
			addClaim(object, claim, mount.Path)
		case mount.Pool == "":
			return fmt.Errorf("a Pod cannot have %s, a directory of the server's machine", mount.Host.Path)
		case p.options.Settings.AllowMounts:
			if err := p.attachPool(ctx, object, secret, mount); err != nil {
				return err
			}
		default:
			addSecretFile(object, secret, "no-mounts", nodepath.NoMounts, []byte(noMounts))
		}
	}
	return nil
}

func addClaim(object *corev1.Pod, claim, at string) {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	addVolume(object, fmt.Sprint("muster-", len(object.Spec.Volumes)), source, corev1.VolumeMount{MountPath: at})
}

// attachPool attaches each share that a pool has now, and the operator's claims.
func (p *Provider) attachPool(ctx context.Context, object *corev1.Pod, secret *corev1.Secret, mount provider.Mount) error {
	p.mu.Lock()
	shares, given := maps.Clone(p.shares[mount.Pool]), p.options.Settings.FileSystems
	p.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(shares)) {
		claim, err := p.claimShare(ctx, mount.Pool, name)
		if err != nil {
			return err
		}
		addClaim(object, claim, path.Join(mount.Path, name, nodepath.ShareFiles))
		addSecretFile(object, secret, name, path.Join(mount.Path, name, nodepath.ShareLabel), shares[name])
	}
	for _, id := range slices.Sorted(maps.Keys(given)) {
		addClaim(object, given[id], path.Join(nodepath.HostDirs, id))
	}
	metav1.SetMetaDataLabel(&object.ObjectMeta, labelPool, mount.Pool)
	if len(shares)+len(given) > 0 {
		letMount(object)
	}
	return nil
}

// letMount lets a script bind a file system, which runtimes' AppArmor profiles forbid too.
func letMount(object *corev1.Pod) {
	security := object.Spec.Containers[0].SecurityContext
	security.Capabilities.Add = append(security.Capabilities.Add, "SYS_ADMIN")
	security.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
}

func (p *Provider) newClaim(meta metav1.ObjectMeta, exclusive bool) *corev1.PersistentVolumeClaim {
	settings := p.options.Settings
	mode, class, size := corev1.ReadWriteMany, settings.SharedStorageClass, settings.SharedGiB
	if exclusive {
		mode, class, size = corev1.ReadWriteOnce, settings.StorageClass, settings.StateGiB
	}
	request := corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(int64(size)<<30, resource.BinarySI)}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{mode},
		Resources:   corev1.VolumeResourceRequirements{Requests: request},
	}}
	if class != "" {
		claim.Spec.StorageClassName = &class
	}
	return claim
}

// claimOnce returns the name of the claim that key stands for, and asks the API server only the first time.
func (p *Provider) claimOnce(key string, find func() (string, error)) (string, error) {
	remembered := func() string {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.claimed[key]
	}
	if name := remembered(); name != "" {
		return name, nil
	}
	p.claimsMu.Lock()
	defer p.claimsMu.Unlock()
	if name := remembered(); name != "" {
		return name, nil
	}
	name, err := find()
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.claimed[key] = name
	}
	return name, err
}

func (p *Provider) claimVolume(ctx context.Context, mount provider.Mount) (string, error) {
	name := objectName(mount.Volume)
	return p.claimOnce(name, func() (string, error) {
		claim := p.newClaim(p.meta(name, nil), mount.Exclusive)
		if err := p.client.createOrGet(ctx, claims, name, claim); err != nil {
			return "", err
		}
		if claim.DeletionTimestamp != nil {
			return "", fmt.Errorf("the claim %s is being deleted", name)
		}
		return name, nil
	})
}

func shareKey(pool, name string) string { return pool + "/" + name }

func shareLabels(pool, name string) labels.Set { return labels.Set{labelPool: pool, labelShare: name} }

// claimShare finds a share's claim by its labels. Its name is generated, because
// the claim of a deleted share of that name stays for as long as a Pod has it.
func (p *Provider) claimShare(ctx context.Context, pool, name string) (string, error) {
	return p.claimOnce(shareKey(pool, name), func() (string, error) {
		meta := p.meta("", shareLabels(pool, name))
		var found corev1.PersistentVolumeClaimList
		if err := p.client.list(ctx, claims, metav1.ListOptions{LabelSelector: labels.FormatLabels(meta.Labels)}, &found); err != nil {
			return "", err
		}
		for _, claim := range found.Items {
			if claim.DeletionTimestamp == nil {
				return claim.Name, nil
			}
		}
		meta.GenerateName = objectName(name, "")
		claim := p.newClaim(meta, false)
		err := p.client.create(ctx, claims, claim)
		return claim.Name, err
	})
}

// DeleteVolume implements provider.Provider.
func (p *Provider) DeleteVolume(ctx context.Context, volume string) error {
	if err := p.pods.checkCurrent(ctx); err != nil {
		return err
	}
	name := objectName(volume)
	p.claimsMu.Lock()
	defer p.claimsMu.Unlock()
	for _, known := range p.pods.all() {
		if slices.Contains(known.claims, name) {
			return fmt.Errorf("the instance %s still has the volume %s", known.id, volume)
		}
	}
	p.mu.Lock()
	delete(p.claimed, name)
	p.mu.Unlock()
	return p.client.delete(ctx, claims, name, 0)
}

// EnsureShare implements provider.Provider. A server tells of each share when
// it starts, and the claim is made for the first Pod that is to have it.
func (p *Provider) EnsureShare(_ context.Context, share provider.Share) error {
	if share.Pool == "" || share.Name == "" {
		return errors.New("a share needs a pool and a name")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shares[share.Pool] == nil {
		p.shares[share.Pool] = map[string][]byte{}
	}
	p.shares[share.Pool][share.Name] = share.Label
	return nil
}

// DeleteShare implements provider.Provider. Kubernetes discards the files once no Pod has the claim.
func (p *Provider) DeleteShare(ctx context.Context, pool, name string) error {
	p.claimsMu.Lock()
	defer p.claimsMu.Unlock()
	p.mu.Lock()
	delete(p.shares[pool], name)
	delete(p.claimed, shareKey(pool, name))
	p.mu.Unlock()
	return p.client.deleteAll(ctx, p.ownLabels(shareLabels(pool, name)).String(), claims)
}

// LacksShare implements provider.LateShares.
func (p *Provider) LacksShare(ctx context.Context, instanceID, name string) (bool, error) {
	known := p.pods.get(instanceID)
	if known == nil || known.pool == "" {
		return false, nil
	}
	p.mu.Lock()
	_, exists := p.shares[known.pool][name]
	p.mu.Unlock()
	claim := p.options.Settings.FileSystems[name]
	if exists {
		var err error
		claim, err = p.claimShare(ctx, known.pool, name)
		if err != nil {
			return false, err
		}
	}
	return claim != "" && !slices.Contains(known.claims, claim), nil
}

// ListStorage implements provider.Provider. A claim that is being deleted is as good as gone.
func (p *Provider) ListStorage(ctx context.Context) (all []provider.Stored, err error) {
	var found corev1.PersistentVolumeClaimList
	err = p.client.list(ctx, claims, metav1.ListOptions{LabelSelector: p.ownLabels(nil).String()}, &found)
	for _, claim := range found.Items {
		storage := provider.Storage{Pool: claim.Labels[labelPool], Share: claim.Labels[labelShare]}
		if storage.Share == "" {
			storage = provider.Storage{Volume: claim.Name}
		}
		if claim.DeletionTimestamp == nil {
			all = append(all, provider.Stored{Storage: storage, Location: claim.Name})
		}
	}
	return all, err
}

// Measure implements provider.Provider. Kubernetes tells what a claim has been given, and not how much of that is used.
func (p *Provider) Measure(ctx context.Context, stored provider.Stored) (int64, error) {
	var claim corev1.PersistentVolumeClaim
	err := p.client.get(ctx, claims, stored.Location, &claim)
	return claim.Status.Capacity.Storage().Value(), err
}

// RenameStorage implements provider.Provider. It changes only a claim's labels, so Pods keep it.
func (p *Provider) RenameStorage(ctx context.Context, from provider.Storage, pool, name string) error {
	if from.Volume != "" {
		from.Volume = objectName(from.Volume)
	}
	p.claimsMu.Lock()
	defer p.claimsMu.Unlock()
	all, err := p.ListStorage(ctx)
	if err != nil {
		return err
	}
	find := func(wanted provider.Storage) int {
		return slices.IndexFunc(all, func(stored provider.Stored) bool { return stored.Storage == wanted })
	}
	if source := find(from); source >= 0 {
		if find(provider.Storage{Pool: pool, Share: name}) >= 0 {
			return fmt.Errorf("the file system %s has a claim already", name)
		}
		relabelled := &corev1.PersistentVolumeClaim{ObjectMeta: p.meta("", shareLabels(pool, name))}
		if err := p.client.patch(ctx, claims, all[source].Location, relabelled); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.shares[from.Pool], from.Share)
	delete(p.claimed, shareKey(from.Pool, from.Share))
	delete(p.claimed, from.Volume)
	return nil
}
