package local

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// withSupervisor runs an idempotent call, a second time if the supervisor turns out to
// have died. The caller must not hold p.mu.
func (p *Provider) withSupervisor(ctx context.Context, call func(*supervisor.Session) error) error {
	session, err := p.connect(ctx)
	if err != nil {
		return err
	}
	err = call(session)
	if !errors.Is(err, supervisor.ErrUnreachable) {
		return err
	}
	p.drop(session)
	session, err = p.connect(ctx)
	if err != nil {
		return err
	}
	return call(session)
}

// connect returns the session, making one if there is none.
func (p *Provider) connect(ctx context.Context) (*supervisor.Session, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errors.New("the local provider is closed")
	}
	if p.session != nil {
		return p.session, nil
	}

	ranges, err := p.candidateRanges(ctx)
	if err != nil {
		return nil, err
	}
	attach := supervisor.Attach{Ranges: ranges, Port: apiPort, Ports: p.options.Ports}
	session, err := supervisor.Connect(ctx, p.dir, p.options.SupervisorArgs, attach)
	if err != nil {
		return nil, err
	}
	if err := p.restore(ctx, session); err != nil {
		session.Close()
		if session.Started {
			err = errors.Join(err, Shutdown(context.WithoutCancel(ctx), string(p.dir)))
		}
		return nil, err
	}
	p.options.Log.Info("local provider ready", "range", session.Info.Range, "egress", p.options.Egress, "adopted", !session.Started)
	p.session, p.info = session, session.Info
	p.listener.add(session.API)
	go func() {
		session.Watch(p.Announce)
		p.drop(session)
	}()
	return session, nil
}

// restore gives a supervisor, new or adopted, the recorded networks and the egress
// that is wanted now.
func (p *Provider) restore(ctx context.Context, session *supervisor.Session) error {
	claimed := session.Info.Range
	if want := p.options.Range; want.IsValid() && want != claimed {
		return fmt.Errorf("the address range cannot change from %s to %s under running instances; run `muster down` first", claimed, want)
	}
	if err := p.checkHomeUnchanged(ctx, session); err != nil {
		return err
	}
	// The host's firewall rules are added before the way out opens, and removed only after it has closed.
	opens := p.options.Egress == EgressNAT || len(p.options.Peers) > 0
	if opens {
		if err := p.prepareHost(ctx, session.Info); err != nil {
			return err
		}
	}
	if err := p.configure(ctx, session, p.plan, claimed); err != nil {
		return err
	}
	if !opens {
		if err := p.prepareHost(ctx, session.Info); err != nil {
			return err
		}
	}
	if p.plan.Range == claimed {
		return nil
	}
	p.plan.Range = claimed
	return p.plan.save(p.dir)
}

// drop forgets a session that has failed, and with it perhaps every instance.
func (p *Provider) drop(session *supervisor.Session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.session == session {
		p.options.Log.Warn("lost the supervisor process; if it died, so did its instances")
		session.Close()
		p.session = nil
		p.Announce(provider.AllClusters)
	}
}
