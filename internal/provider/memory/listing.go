package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
)

// listing is the instances as List shows them, which is Delays.Listing behind the truth.
type listing struct {
	shown map[string]provider.Instance
	// pending has the changes that are not shown yet, oldest first.
	pending []*change
}

type change struct {
	showAt   time.Time
	instance provider.Instance
	gone     bool
}

func (l *listing) catchUp() {
	now := time.Now()
	for len(l.pending) > 0 && !l.pending[0].showAt.After(now) {
		next := l.pending[0]
		l.pending = l.pending[1:]
		if next.gone {
			delete(l.shown, next.instance.ID)
		} else {
			l.shown[next.instance.ID] = next.instance
		}
	}
}

// publish tells of a change to an instance. It is announced now, as Get shows it, and again once List does.
func (p *Provider) publish(inst *instance) {
	lag := p.options.Delays.Listing
	p.listing.pending = append(p.listing.pending, &change{time.Now().Add(lag), inst.Instance, p.instances[inst.ID] != inst})
	p.Announce(inst.ClusterID)
	if lag > 0 {
		time.AfterFunc(lag, func() { p.Announce(inst.spec.ClusterID) })
	}
}

// List implements provider.Provider. Instances come in order of id.
func (p *Provider) List(_ context.Context, clusterID string) ([]provider.Instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := cmp.Or(p.throttle.take(), p.faults.List); err != nil {
		return nil, err
	}
	p.listing.catchUp()
	list := slices.Grow([]provider.Instance(nil), len(p.listing.shown))
	for _, id := range slices.Sorted(maps.Keys(p.listing.shown)) {
		if shown := p.listing.shown[id]; clusterID == provider.AllClusters || shown.ClusterID == clusterID {
			list = append(list, shown)
		}
	}
	return list, nil
}
