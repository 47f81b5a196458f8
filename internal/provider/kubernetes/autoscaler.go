package kubernetes

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// provisionTime is how long the cluster autoscaler (max-node-provision-time)
	// and Karpenter (registrationTimeout) wait for a machine that they have asked for.
	provisionTime = 15 * time.Minute
	// longestWait ends the wait of a Pod that is promised one machine after another.
	// It leaves time to pull the image before the node's boot is given up, at 30 minutes.
	longestWait = 20 * time.Minute
)

// scaleUps is what autoscalers have said about the namespace's Pods.
type scaleUps struct {
	// promisedAt has, by Pod, when a machine was last promised. It is zero if the last word was a refusal.
	promisedAt map[string]time.Time
	// latest is the last promise to any Pod.
	latest time.Time
}

// readScaleUps is given events with the oldest first.
func readScaleUps(events []corev1.Event) scaleUps {
	s := scaleUps{promisedAt: map[string]time.Time{}}
	for _, event := range events {
		switch {
		// The cluster autoscaler's reason comes first in each case, and then Karpenter's.
		case event.Reason == "TriggeredScaleUp", event.Reason == "Nominated":
			s.latest = lastSeen(event)
			s.promisedAt[event.InvolvedObject.Name] = s.latest
		// The scheduler says FailedScheduling too, in other words, and knows nothing of machines to come.
		case event.Reason == "NotTriggerScaleUp",
			event.Reason == "FailedScheduling" && strings.HasPrefix(event.Message, "Failed to schedule pod"):
			s.promisedAt[event.InvolvedObject.Name] = time.Time{}
		}
	}
	return s
}

// bringMachineFor reports whether a machine is on its way for a Pod. One of
// which nothing was said goes by the others: the cluster autoscaler is silent
// about a Pod that fits a machine already ordered, and Karpenter drops nominations past five a second.
func (s scaleUps) bringMachineFor(podName string) bool {
	at, answered := s.promisedAt[podName]
	if !answered {
		at = s.latest
	}
	return time.Since(at) < provisionTime
}

// lastSeen reads the time of an event of either of Kubernetes' two APIs for them.
func lastSeen(event corev1.Event) time.Time {
	switch {
	case event.Series != nil:
		return event.Series.LastObservedTime.Time
	case event.LastTimestamp.IsZero():
		return event.EventTime.Time
	}
	return event.LastTimestamp.Time
}
