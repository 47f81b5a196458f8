package memory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/provider"
)

// ListStorage implements provider.ClusterProvider.
func (p *Provider) ListStorage(context.Context) (all []provider.Stored, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name := range p.volumes {
		all = append(all, provider.Stored{Storage: provider.Storage{Volume: name}, Location: name})
	}
	for _, share := range p.shares {
		all = append(all, provider.Stored{Storage: provider.Storage{Pool: share.Pool, Share: share.Name}, Location: share.Name})
	}
	return all, p.faults.List
}

// Measure implements provider.ClusterProvider. Nothing here takes any disk.
func (p *Provider) Measure(context.Context, provider.Stored) (int64, error) { return 0, nil }

// RenameStorage implements provider.ClusterProvider.
func (p *Provider) RenameStorage(_ context.Context, from provider.Storage, pool, name string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	share, isShare := p.shares[[2]string{from.Pool, from.Share}]
	if p.faults.Shares != nil || !isShare && !p.volumes[from.Volume] {
		return p.faults.Shares
	}
	if _, taken := p.shares[[2]string{pool, name}]; taken {
		return fmt.Errorf("the pool %s has a share %s already", pool, name)
	}
	delete(p.volumes, from.Volume)
	delete(p.shares, [2]string{from.Pool, from.Share})
	p.shares[[2]string{pool, name}] = provider.Share{Pool: pool, Name: name, Label: share.Label}
	return nil
}

// Volumes returns the names of the volumes that exist, sorted.
func (p *Provider) Volumes() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.volumes))
}

// DeleteVolume implements provider.ClusterProvider. It fails while an instance has the volume.
func (p *Provider) DeleteVolume(_ context.Context, name string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, inst := range p.instances {
		if slices.ContainsFunc(inst.spec.Mounts, func(m provider.Mount) bool { return m.Volume == name }) {
			return fmt.Errorf("volume %s is attached to instance %s; terminate it first", name, inst.ID)
		}
	}
	delete(p.volumes, name)
	return nil
}

// Share returns a share as it was last ensured.
func (p *Provider) Share(pool, name string) (provider.Share, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	share, ok := p.shares[[2]string{pool, name}]
	return share, ok
}

// EnsureShare implements provider.ClusterProvider.
func (p *Provider) EnsureShare(_ context.Context, share provider.Share) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if share.Pool == "" || share.Name == "" {
		return errors.New("a share needs a pool and a name")
	}
	if p.faults.Shares == nil {
		p.shares[[2]string{share.Pool, share.Name}] = share
	}
	return p.faults.Shares
}

// DeleteShare implements provider.ClusterProvider.
func (p *Provider) DeleteShare(_ context.Context, pool, name string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.faults.Shares == nil {
		delete(p.shares, [2]string{pool, name})
	}
	return p.faults.Shares
}
