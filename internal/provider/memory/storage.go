package memory

import (
	"context"
	"fmt"

	"github.com/muster-hpc/muster/internal/provider"
)

// ListStorage implements provider.Provider.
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

// Measure implements provider.Provider. Nothing here takes any disk.
func (p *Provider) Measure(context.Context, provider.Stored) (int64, error) { return 0, nil }

// RenameStorage implements provider.Provider.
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
