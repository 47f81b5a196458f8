package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/provider"
)

const (
	// troubleWait is the least that a Pod with a failing volume or network gets. Kubelets retry, and often succeed.
	troubleWait = time.Minute
	// inquireEvery spaces out the questions about a Pod that has met no trouble.
	inquireEvery = 20 * time.Second
	// sweepEvery spaces out the searches for unused Secrets. The first is at the start.
	sweepEvery = 10 * time.Minute

	// notableEvents leaves out those that every healthy Pod has.
	notableEvents = "reason!=Scheduled,reason!=Pulled,reason!=Created,reason!=Started,reason!=Killing"
)

// troubles are the warnings of what a Pod's status does not show.
var troubles = []string{
	"ProvisioningFailed", "FailedBinding", "FailedAttachVolume", "FailedMount", "FailedCreatePodSandBox", "FailedCreatePodContainer", "NetworkNotReady",
}

// tend does what no event prompts: it passes on Spot notices, gives up on Pods
// that stay pending, and removes what an earlier server left.
func (p *Provider) tend(ctx context.Context) {
	patience := p.options.Settings.CapacityWait
	ticks := time.NewTicker(min(patience/4, 5*time.Second))
	defer ticks.Stop()
	var sweptAt, warnedAt time.Time
	for {
		if p.fresh(ctx) == nil {
			err := p.passOnNotices(ctx)
			if err != nil && time.Since(warnedAt) > time.Minute {
				p.options.Log.Warn("a Spot notice may not reach its jobs", "error", err)
				warnedAt = time.Now()
			}
			if time.Since(sweptAt) > sweepEvery {
				sweptAt = time.Now()
				if err := p.removeUnusedSecrets(ctx); err != nil && ctx.Err() == nil {
					p.options.Log.Warn("cannot remove unused Secrets", "error", err)
				}
			}
			p.removeOldTasks(ctx)
			if overdue := p.overdue(patience); len(overdue) > 0 {
				p.inquire(ctx, overdue, patience)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		}
	}
}

func (p *Provider) overdue(patience time.Duration) (overdue []*pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, known := range p.pods {
		if known.pending() && known.stuck == nil && time.Since(known.seenAt) > patience && time.Now().After(known.lookAt) {
			overdue = append(overdue, known)
		}
	}
	return overdue
}

// inquire finds out why Pods are pending. One that has met no trouble, as during a long pull, gets more time.
func (p *Provider) inquire(ctx context.Context, overdue []*pod, patience time.Duration) {
	var told corev1.EventList
	if err := p.client.list(ctx, events, metav1.ListOptions{FieldSelector: notableEvents}, &told); err != nil {
		p.options.Log.Warn("cannot tell why Pods are pending", "error", err) // their own status may still say
	}
	slices.SortFunc(told.Items, func(a, b corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
	scaleUps, latest := readScaleUps(told.Items), map[string]string{}
	for _, event := range told.Items {
		// A warning that has stopped coming is of a trouble that has passed.
		if slices.Contains(troubles, event.Reason) && time.Since(lastSeen(event)) < troubleWait {
			latest[event.InvolvedObject.Name] = words(event.Reason, event.Message)
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, known := range overdue {
		known.lookAt = time.Now().Add(min(patience, inquireEvery))
		known.stuck = known.whyPending(latest, scaleUps, time.Since(known.seenAt).Round(time.Second))
		if known.stuck != nil {
			// Somebody may have deleted a claim, which the next launch then makes anew.
			maps.DeleteFunc(p.claimed, func(_, claim string) bool { return slices.Contains(known.claims, claim) })
			p.changed(known, false)
		}
	}
}

// lacksMachine is false of a Pod that the scheduler holds back for its claims' sake.
func (known *pod) lacksMachine() bool {
	return known.unschedulable && !strings.Contains(strings.ToLower(known.hindrance), "persistentvolumeclaim")
}

// whyPending is given the latest warning about each object, by name.
func (known *pod) whyPending(warnings map[string]string, scaleUps scaleUps, waited time.Duration) error {
	switch {
	case !known.pending():
		return nil
	case known.lacksMachine() && scaleUps.bringMachineFor(known.name) && waited < longestWait:
		return nil
	case known.lacksMachine():
		return fmt.Errorf("%w: no machine took the Pod in %s: %s", provider.ErrNoCapacity, waited, known.hindrance)
	case waited < troubleWait:
		return nil
	}
	for _, claim := range known.claims {
		if warnings[claim] != "" {
			return fmt.Errorf("the claim %s has no volume: %s", claim, warnings[claim])
		}
	}
	switch {
	case known.hindrance != "":
		return errors.New(known.hindrance)
	case warnings[known.name] != "":
		return errors.New(warnings[known.name])
	}
	return nil
}
