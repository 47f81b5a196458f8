package kubernetes

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
)

// removalsAtOnce is large because a removal mostly waits for a kubelet.
const removalsAtOnce = 256

// Shutdown ends every instance and task of an installation whose server has
// stopped. With purge it also deletes all else that the provider made, claims included.
func Shutdown(ctx context.Context, options Options, purge bool) error {
	p, err := Open(ctx, options)
	if err != nil {
		return err
	}
	return errors.Join(p.shutDown(ctx, purge), p.Close())
}

func (p *Provider) shutDown(ctx context.Context, purge bool) error {
	if err := p.fresh(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	all := slices.Collect(maps.Values(p.pods))
	p.mu.Unlock()
	var removals errgroup.Group
	removals.SetLimit(removalsAtOnce)
	for _, known := range all {
		removals.Go(func() error { return p.remove(ctx, known) })
	}
	if err := removals.Wait(); err != nil {
		return err
	}
	if err := p.client.deleteAll(ctx, p.own(nil).String(), secrets); err != nil || !purge {
		return err
	}
	return p.client.deleteAll(ctx, p.own(nil).String(), services, budgets, policies, configMaps, claims)
}
