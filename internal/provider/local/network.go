package local

import (
	"context"
	"errors"
	"net/netip"

	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// EnsureNetwork implements provider.Provider.
func (p *Provider) EnsureNetwork(ctx context.Context, network provider.Network) error {
	if err := checkNetwork(network); err != nil {
		return err
	}
	return p.withSupervisor(ctx, func(session *supervisor.Session) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.plan.Networks[network.ClusterID].has(network) {
			return nil
		}
		instances, err := p.allInstances(ctx, session)
		if err != nil {
			return err
		}
		plan, err := p.plan.with(network, instances)
		if err != nil {
			return err
		}
		return p.apply(ctx, session, plan)
	})
}

// DeleteNetwork implements provider.Provider.
func (p *Provider) DeleteNetwork(ctx context.Context, id string) error {
	return p.withSupervisor(ctx, func(session *supervisor.Session) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if _, exists := p.plan.Networks[id]; !exists {
			return nil
		}
		return p.apply(ctx, session, p.plan.without(id))
	})
}

// configure gives the supervisor the networks of a plan, with their firewall rules.
func (p *Provider) configure(ctx context.Context, session *supervisor.Session, plan addressPlan, claimed netip.Prefix) error {
	way := wayOutOf(p.options.Egress, session.Info)
	topology := plan.topology(claimed, p.options.Peers, way)
	if way == relayedOnUplink {
		rules, err := presentHostRules()
		if err != nil {
			return err
		}
		topology.Rules += rules
	}
	return session.Configure(ctx, topology)
}

// apply gives the supervisor a new plan and then saves it. If either step fails, the old plan
// is put back. After a crash between the two, the next session restores the saved one.
func (p *Provider) apply(ctx context.Context, session *supervisor.Session, plan addressPlan) error {
	// An abandoned call could be overtaken by the one that undoes it.
	ctx = context.WithoutCancel(ctx)
	err := p.configure(ctx, session, plan, plan.Range)
	if err == nil {
		err = plan.save(p.dir)
	}
	if err != nil {
		undoErr := p.configure(ctx, session, p.plan, plan.Range)
		return errors.Join(err, undoErr)
	}
	p.plan = plan
	return nil
}
