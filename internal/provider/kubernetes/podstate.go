package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
)

// pod is the summary of one version of a Pod. It never changes, so it needs no lock.
type pod struct {
	// ObjectMeta has only the name, the UID and the resource version.
	metav1.ObjectMeta
	// id is its instance's id, or a task's name.
	id                   string
	clusterID, hostname  string
	isTask, isController bool
	// service is the address of the Service in front of it, if it has one.
	service netip.Addr
	// pool is the pool whose shares it was given, and claims has all of its claims.
	pool   string
	claims []string
	secret string
	// cutOff says why it cannot reach this server, or is "".
	cutOff          string
	toleratesCordon bool

	podState
}

// podState is the part of a Pod that differs between its versions.
type podState struct {
	// machine is empty until the Pod has been scheduled.
	machine string
	address netip.Addr

	// pendingReason is why it has not started yet, if its status says.
	pendingReason string
	unschedulable bool
	// failure is the kubelet's words for why it will never start, and noCapacity says that the machine was full.
	failure    string
	noCapacity bool

	started, ended bool
	exit           provider.Exit

	// busy is the label that Guard sets.
	busy bool
	// deleteAt is when its grace ends, or zero if it has not been deleted.
	deleteAt time.Time
	// terminating is true if it was deleted with the short grace that Terminate gives a node.
	terminating bool
}

// idOf goes by the name for a task's Pod, and for an instance's that the release 06faee1 launched.
func idOf(object *corev1.Pod) string { return cmp.Or(object.Labels[labelInstance], object.Name) }

func (p *Provider) summarisePod(object *corev1.Pod) *pod {
	known := &pod{
		ObjectMeta:      metav1.ObjectMeta{Name: object.Name, UID: object.UID, ResourceVersion: object.ResourceVersion},
		id:              idOf(object),
		clusterID:       object.Labels[labelCluster],
		hostname:        object.Labels[labelNode],
		isTask:          object.Labels[labelTask] != "",
		pool:            object.Labels[labelPool],
		secret:          idOf(object),
		cutOff:          p.whyCutOff(object),
		toleratesCordon: toleratesCordon(object),
		podState:        stateOf(object),
	}
	known.service, _ = netip.ParseAddr(object.Annotations[annotationAddress]) // most have none
	// An earlier release recorded no role, and gave only its controllers a Service.
	role, recorded := object.Annotations[annotationRole]
	known.isController = link.Role(role) == link.Controller || !recorded && known.service.IsValid()
	if source := secretSource(object); source != nil {
		known.secret = source.SecretName
	}
	for _, volume := range object.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			known.claims = append(known.claims, claim.ClaimName)
		}
	}
	return known
}

func (known *pod) pending() bool { return !known.started && !known.ended && known.failure == "" }

// instance describes the Pod in the provider interface's terms. Stuck is why it was given up while it was pending, or nil.
func (known *pod) instance(stuck error) provider.Instance {
	instance := provider.Instance{ID: known.id, ClusterID: known.clusterID, Hostname: known.hostname, InterruptAt: known.deleteAt}
	if known.started {
		instance.Address = cmp.Or(known.service, known.address)
	}
	switch {
	case known.noCapacity:
		instance.Failure = fmt.Errorf("%w: %s", provider.ErrNoCapacity, known.failure)
	case known.failure != "":
		instance.Failure = errors.New(known.failure)
	case known.ended:
		instance.Exit = new(known.exit)
	case !known.started:
		instance.Failure = stuck
	}
	return instance
}

// killed is the exit code of a process that SIGKILL ended.
const killed = 137

func stateOf(object *corev1.Pod) podState {
	s := podState{machine: object.Spec.NodeName, busy: object.Labels[labelBusy] == "true"}
	for _, ip := range object.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil && address.Is4() {
			s.address = address
		}
	}
	if object.DeletionTimestamp != nil {
		grace := object.DeletionGracePeriodSeconds
		s.deleteAt = object.DeletionTimestamp.Time
		s.terminating = grace != nil && *grace <= seconds(terminationGrace)
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			s.pendingReason, s.unschedulable = condition.Message, true
		}
	}
	for _, container := range slices.Concat(object.Status.InitContainerStatuses, object.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			s.readWaitingContainer(waiting)
		} else if container.Name == containerName {
			s.readMainContainer(container.State)
		} else if ended := container.State.Terminated; ended != nil && ended.ExitCode != 0 {
			s.pendingReason = fmt.Sprintf("the container %s ended with status %d", container.Name, ended.ExitCode)
		}
	}
	if object.Status.Phase == corev1.PodFailed && s.failure == "" {
		s.readFailedPod(object.Status)
	}
	return s
}

// pullFailures are the reasons for which a kubelet cannot get an image.
var pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"}

func (s *podState) readWaitingContainer(waiting *corev1.ContainerStateWaiting) {
	// A kubelet limits its own pulls, and tries those again that it put off.
	putOff := strings.Contains(waiting.Message, "pull QPS exceeded")
	switch {
	case slices.Contains(pullFailures, waiting.Reason) && !putOff:
		s.failure = joinReason(waiting.Reason, waiting.Message)
	case strings.HasSuffix(waiting.Reason, "Error"):
		s.pendingReason = joinReason(waiting.Reason, waiting.Message)
	}
}

func (s *podState) readMainContainer(state corev1.ContainerState) {
	switch ended := state.Terminated; {
	case ended == nil:
		s.started = state.Running != nil
	case ended.Reason == "StartError":
		s.failure = joinReason(ended.Reason, ended.Message)
	default:
		s.started, s.ended = true, true
		s.exit = provider.Exit{Code: int(ended.ExitCode), Output: explainExit(ended.Message)}
		if ended.Reason == "OOMKilled" {
			s.exit.Output += "the Pod ran out of memory"
		}
	}
}

// readFailedPod adds the reason that the kubelet gives for the Pod as a whole.
func (s *podState) readFailedPod(status corev1.PodStatus) {
	reason := joinReason(status.Reason, status.Message)
	switch {
	case !s.started: // the kubelet would not admit it, or an init container failed
		s.failure = cmp.Or(reason, s.pendingReason, "the Pod failed before it started")
		s.noCapacity = strings.HasPrefix(status.Reason, "OutOf")
	case !s.ended:
		s.ended = true
		s.exit = provider.Exit{Code: killed, Output: reason}
	default: // such as an eviction for a full disk
		s.exit.Output += reason
	}
}

// joinReason returns "reason: message", or whichever of the two is not empty.
func joinReason(reason, message string) string { return strings.Trim(reason+": "+message, ": ") }
