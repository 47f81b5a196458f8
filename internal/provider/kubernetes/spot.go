package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// When EC2 takes a machine back, Karpenter and the node termination handler
// evict its Pods, just as they do when they could wait. The disruption budget
// refuses a busy node's eviction, and tells nobody. So the provider looks for
// the notice itself, and deletes those Pods with the time that is left as their grace.

const (
	// spotNotice is how long before a Spot instance's end EC2 gives notice.
	spotNotice = 2 * time.Minute
	// leastNotice is what jobs still get when a notice is seen late.
	leastNotice = 30 * time.Second

	// karpenterNotices selects the events of Karpenter's interruption controller. They are
	// all that tells a Spot machine's end from an expiry. As a machine is in no namespace, they are in "default".
	karpenterNotices = "involvedObject.kind=Node,reason=SpotInterrupted"

	// handlerName is the node termination handler's program, by which the API server records who changed a machine.
	handlerName = "node-termination-handler"
	// rebalanceTaint is its mark on a machine that is only at risk.
	rebalanceTaint = "aws-node-termination-handler/rebalance-recommendation"
)

// handlerTaints are its marks on a machine that EC2 will take, whatever runs there.
var handlerTaints = []string{
	"aws-node-termination-handler/spot-itn",
	"aws-node-termination-handler/asg-lifecycle-termination",
	"aws-node-termination-handler/scheduled-maintenance",
}

// handlerNotice returns when the node termination handler gave notice of a
// drained machine's end, or zero. By default it neither taints the machine nor
// records an event, so that its cordon differs from a person's only by its author.
func handlerNotice(node *corev1.Node) time.Time {
	tainted := hasTaint(node, handlerTaints...)
	if !tainted && hasTaint(node, rebalanceTaint) {
		return time.Time{}
	}
	for _, change := range node.ManagedFields {
		if change.Manager == handlerName && change.Time != nil && (tainted || setsCordon(change)) {
			return change.Time.Time
		}
	}
	if tainted {
		return time.Now()
	}
	return time.Time{}
}

func setsCordon(change metav1.ManagedFieldsEntry) bool {
	var fields struct {
		Spec struct {
			Unschedulable *struct{} `json:"f:unschedulable"`
		} `json:"f:spec"`
	}
	text, err := change.FieldsV1.MarshalJSON()
	return err == nil && json.Unmarshal(text, &fields) == nil && fields.Spec.Unschedulable != nil
}

// passOnSpotNotices deletes the Pods whose machines EC2 is taking back.
// It calls the API server only while a machine with Pods of ours is being drained.
func (p *Provider) passOnSpotNotices(ctx context.Context) error {
	threatened := p.podsOnDrainingMachines()
	if len(threatened) == 0 {
		return nil
	}
	// The handler's notices are passed on even if Karpenter's cannot be read.
	interrupted, err := p.karpenterInterruptions(ctx)
	failures := []error{err}
	for known, machine := range threatened {
		noticeAt := cmp.Or(machine.noticeAt, interrupted[machine.UID])
		if noticeAt.IsZero() {
			continue
		}
		left := time.Until(noticeAt.Add(spotNotice))
		grace := min(max(left, leastNotice), p.options.Settings.EvictionNotice)
		if known.isController {
			grace = controllerGrace
		}
		p.options.Log.Info("a Pod's machine is being taken away", "pod", known.Name, "seconds", seconds(grace))
		failures = append(failures, p.client.delete(ctx, pods, known.Name, grace))
	}
	return errors.Join(failures...)
}

// podsOnDrainingMachines returns the instances there that have no notice yet.
func (p *Provider) podsOnDrainingMachines() map[*pod]*machine {
	found := map[*pod]*machine{}
	for _, known := range p.pods.all() {
		machine := p.machines.get(known.machine)
		if machine.isDraining() && !known.isTask && known.deleteAt.IsZero() {
			found[known] = machine
		}
	}
	return found
}

// karpenterInterruptions returns when Karpenter heard of machines' ends, by their UIDs.
func (p *Provider) karpenterInterruptions(ctx context.Context) (map[types.UID]time.Time, error) {
	var notices corev1.EventList
	err := p.client.list(ctx, machineEvents, metav1.ListOptions{FieldSelector: karpenterNotices}, &notices)
	interrupted := map[types.UID]time.Time{}
	for _, event := range notices.Items {
		interrupted[event.InvolvedObject.UID] = event.CreationTimestamp.Time
	}
	return interrupted, err
}
