package kubernetes

import (
	"context"
	"maps"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

// runMaintenance does what no event prompts, until the context ends: it passes on
// Spot notices, gives up on Pods that stay pending, and removes what an earlier server left.
func (p *Provider) runMaintenance(ctx context.Context) {
	interval := min(p.options.Settings.CapacityWait/4, 5*time.Second)
	// Each of these acts the first time that it is asked.
	noticeWarnings := rate.Sometimes{Interval: time.Minute}
	secretSweeps := rate.Sometimes{Interval: 10 * time.Minute}

	for running := true; running; running = retry.Sleep(ctx, interval) {
		if p.pods.checkCurrent(ctx) != nil {
			continue
		}
		if err := p.passOnSpotNotices(ctx); err != nil {
			noticeWarnings.Do(func() { p.options.Log.Warn("a Spot notice may not reach its jobs", "error", err) })
		}
		p.removeOldTasks(ctx)
		secretSweeps.Do(func() {
			if err := p.removeUnusedSecrets(ctx); err != nil && ctx.Err() == nil {
				p.options.Log.Warn("cannot remove unused Secrets", "error", err)
			}
		})
		p.failStuckPods(ctx)
		p.dropNotesOfDeletedPods()
	}
}

func (p *Provider) dropNotesOfDeletedPods() {
	p.mu.Lock()
	defer p.mu.Unlock()
	existing := sets.New[types.UID]()
	for _, known := range p.pods.all() {
		existing.Insert(known.UID)
	}
	maps.DeleteFunc(p.notes, func(uid types.UID, _ *podNotes) bool { return !existing.Has(uid) })
}
