package kubernetes

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/provider"
)

// terminationsAtOnce is large because each mostly waits for a kubelet.
const terminationsAtOnce = 256

// Shutdown ends every instance and task of an installation whose server has
// stopped. With purge it also deletes all else that the provider made, claims included.
func Shutdown(ctx context.Context, options Options, purge bool) error {
	p, err := Open(ctx, options)
	if err != nil {
		return err
	}
	err = p.shutDown(ctx, purge)
	return errors.Join(err, p.Close())
}

func (p *Provider) shutDown(ctx context.Context, purge bool) error {
	if err := p.pods.checkCurrent(ctx); err != nil {
		return err
	}
	var terminations errgroup.Group
	terminations.SetLimit(terminationsAtOnce)
	for _, known := range p.pods.all() {
		terminations.Go(func() error { return provider.TerminateAndWait(ctx, p, known.id) })
	}
	if err := terminations.Wait(); err != nil {
		return err
	}
	kinds := []kind{secrets}
	if purge {
		kinds = append(kinds, services, budgets, policies, configMaps, claims)
	}
	return p.client.deleteAll(ctx, p.ownLabels(nil).String(), kinds...)
}
