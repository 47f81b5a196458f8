package kubernetes

import (
	"cmp"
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

// Kubernetes lets a Pod stay pending for ever. This file decides when such a launch has failed, and why.

const (
	// troubleWait is the least that a Pod with a failing volume or network gets. Kubelets retry, and often succeed.
	troubleWait = time.Minute
	// diagnoseEvery spaces out the questions about a Pod that has met no trouble.
	diagnoseEvery = 20 * time.Second

	// notableEvents leaves out those that every healthy Pod has.
	notableEvents = "reason!=Scheduled,reason!=Pulled,reason!=Created,reason!=Started,reason!=Killing"
)

// troubleReasons are those of the events that warn of what a Pod's status does not show.
var troubleReasons = []string{
	"ProvisioningFailed", "FailedBinding", "FailedAttachVolume", "FailedMount",
	"FailedCreatePodSandBox", "FailedCreatePodContainer", "NetworkNotReady",
}

// failStuckPods finds out why Pods have been pending for longer than CapacityWait.
// One that has met no trouble, as during a long pull, gets more time.
func (p *Provider) failStuckPods(ctx context.Context) {
	overdue := p.overduePods()
	if len(overdue) == 0 {
		return
	}
	var notable corev1.EventList
	if err := p.client.list(ctx, events, metav1.ListOptions{FieldSelector: notableEvents}, &notable); err != nil {
		p.options.Log.Warn("cannot tell why Pods are pending", "error", err) // their own status may still say
	}
	slices.SortFunc(notable.Items, func(a, b corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
	warnings, scaleUps := currentWarnings(notable.Items), readScaleUps(notable.Items)

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, id := range overdue {
		known := p.pods.get(id) // it may have changed during the call
		if known == nil {
			continue
		}
		notes := p.notesOf(known)
		notes.nextDiagnosis = time.Now().Add(min(p.options.Settings.CapacityWait, diagnoseEvery))
		notes.stuck = known.whyStuck(warnings, scaleUps, time.Since(notes.waitingSince).Round(time.Second))
		if notes.stuck != nil {
			// Somebody may have deleted a claim, which the next launch then makes anew.
			maps.DeleteFunc(p.claimed, func(_, claim string) bool { return slices.Contains(known.claims, claim) })
			p.announce(known)
		}
	}
}

// overduePods returns the ids of the pending Pods whose diagnosis is due.
func (p *Provider) overduePods() (ids []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, known := range p.pods.all() {
		notes := p.notesOf(known)
		overdue := known.pending() && time.Since(notes.waitingSince) > p.options.Settings.CapacityWait
		if overdue && notes.stuck == nil && time.Now().After(notes.nextDiagnosis) {
			ids = append(ids, known.id)
		}
	}
	return ids
}

// currentWarnings returns the latest warning about each object, by name. It is given events with the oldest first.
func currentWarnings(events []corev1.Event) map[string]string {
	warnings := map[string]string{}
	for _, event := range events {
		// A warning that has stopped coming is of a trouble that has passed.
		if slices.Contains(troubleReasons, event.Reason) && time.Since(lastSeen(event)) < troubleWait {
			warnings[event.InvolvedObject.Name] = joinReason(event.Reason, event.Message)
		}
	}
	return warnings
}

// lacksMachine is false of a Pod that the scheduler holds back for its claims' sake.
func (known *pod) lacksMachine() bool {
	return known.unschedulable && !strings.Contains(strings.ToLower(known.pendingReason), "persistentvolumeclaim")
}

// whyStuck returns why an overdue Pod will not start, or nil if it may yet.
func (known *pod) whyStuck(warnings map[string]string, scaleUps scaleUps, waited time.Duration) error {
	if !known.pending() {
		return nil
	}
	if known.lacksMachine() {
		if scaleUps.bringMachineFor(known.Name) && waited < longestWait {
			return nil
		}
		return fmt.Errorf("%w: no machine took the Pod in %s: %s", provider.ErrNoCapacity, waited, known.pendingReason)
	}
	if waited < troubleWait {
		return nil
	}
	for _, claim := range known.claims {
		if warnings[claim] != "" {
			return fmt.Errorf("the claim %s has no volume: %s", claim, warnings[claim])
		}
	}
	if reason := cmp.Or(known.pendingReason, warnings[known.Name]); reason != "" {
		return errors.New(reason)
	}
	return nil
}
