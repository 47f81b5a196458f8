package local

import (
	"context"

	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// Port is an address of the host's to publish.
type Port = supervisor.Port

var _ provider.Publisher = (*Provider)(nil)

// Publish implements provider.Publisher, for the addresses of Options.Ports.
func (p *Provider) Publish(ctx context.Context, listen string, target provider.Target) error {
	return p.withSupervisor(ctx, func(session *supervisor.Session) error {
		return session.Forward(ctx, supervisor.Forward{Listen: listen, Target: target})
	})
}
