package muster

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/slurm"
)

// sighting is one look at a cluster's Slurm. Many requests share it, so none may change it.
type sighting struct {
	nodes map[string]slurm.Node
	// jobs has those that wait first.
	jobs []slurm.Job
	err  error
}

// After a look Slurm is left in peace for four times as long as the look took,
// within these bounds, however many people watch.
const (
	leastRest = time.Second
	mostRest  = 15 * time.Second
)

// sightings keeps the last look at each cluster that is being watched.
type sightings struct {
	mu        sync.Mutex
	byCluster map[string]*sharedSighting
}

type sharedSighting struct {
	// seen may be read once done is closed.
	seen sighting
	done chan struct{}
	// goodUntil is zero while the look is under way. sightings.mu guards it.
	goodUntil time.Time
}

// of returns a recent look, or one that is under way, or else takes one.
func (s *sightings) of(ctx context.Context, clusterID string, look func(context.Context) sighting) sighting {
	s.mu.Lock()
	maps.DeleteFunc(s.byCluster, func(_ string, shared *sharedSighting) bool {
		return !shared.goodUntil.IsZero() && time.Now().After(shared.goodUntil)
	})
	if shared := s.byCluster[clusterID]; shared != nil {
		s.mu.Unlock()
		<-shared.done
		return shared.seen
	}
	shared := &sharedSighting{done: make(chan struct{})}
	defer close(shared.done)
	s.byCluster[clusterID] = shared
	s.mu.Unlock()

	// Others wait for this look, so it outlasts the request that began it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), slurmPatience)
	defer cancel()
	began := time.Now()
	shared.seen = look(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	shared.goodUntil = time.Now().Add(min(max(4*time.Since(began), leastRest), mostRest))
	return shared.seen
}

// forget has the next request see what an action did.
func (s *sightings) forget(clusterID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byCluster, clusterID)
}
