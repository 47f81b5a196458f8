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
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-hpc/muster/internal/provider"
)

// pod is the little that is kept of a Pod. The provider's mutex guards all of it that can change.
type pod struct {
	// id is its instance's, or else its name.
	id                            string
	name, network, hostname, pool string
	uid                           types.UID
	task                          bool
	// service is the address of the Service in front of it, if it has one.
	service netip.Addr
	claims  []string
	// cutOff says why it cannot reach this server, or is "".
	cutOff          string
	toleratesCordon bool

	version string
	podState
	gone bool
	// changed is closed, and replaced, at each change.
	changed chan struct{}

	// announced is the address that its agent says it has.
	announced netip.Addr
	// seenAt is when it was first seen or got its machine, and lookAt when next to ask why it is pending.
	seenAt, lookAt time.Time
	// stuck is why it has been pending for too long.
	stuck error
}

// podState is what a Pod's metadata and status say.
type podState struct {
	machine string
	address netip.Addr
	started bool
	ended   bool
	exit    provider.Exit
	// failure is the kubelet's words for why it will never start.
	failure    string
	noCapacity bool
	// hindrance is why it has not started yet, if its status says.
	hindrance     string
	unschedulable bool

	busy      bool
	deleteAt  time.Time
	dismissed bool
}

func idOf(object *corev1.Pod) string { return cmp.Or(object.Labels[labelInstance], object.Name) }

func newPod(object *corev1.Pod) *pod {
	known := &pod{
		id: idOf(object), name: object.Name, uid: object.UID, network: object.Labels[labelCluster], hostname: object.Labels[labelNode], pool: object.Labels[labelPool],
		task: object.Labels[labelTask] != "", changed: make(chan struct{}), seenAt: time.Now(), toleratesCordon: toleratesCordon(object),
	}
	known.service, _ = netip.ParseAddr(object.Annotations[annotationAddress]) // most have none
	for _, volume := range object.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			known.claims = append(known.claims, claim.ClaimName)
		}
	}
	return known
}

func (known *pod) pending() bool { return !known.started && !known.ended && known.failure == "" }

func (known *pod) instance() provider.Instance {
	instance := provider.Instance{ID: known.id, ClusterID: known.network, Hostname: known.hostname, InterruptAt: known.deleteAt}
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
		instance.Failure = known.stuck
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
		s.deleteAt = object.DeletionTimestamp.Time
		s.dismissed = object.DeletionGracePeriodSeconds != nil && *object.DeletionGracePeriodSeconds <= dismissalGrace
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			s.hindrance, s.unschedulable = condition.Message, true
		}
	}
	for _, container := range slices.Concat(object.Status.InitContainerStatuses, object.Status.ContainerStatuses) {
		s.readContainer(container)
	}
	if object.Status.Phase != corev1.PodFailed || s.failure != "" {
		return s
	}
	verdict := words(object.Status.Reason, object.Status.Message)
	switch {
	case !s.started: // the kubelet would not admit it, or an init container failed
		s.failure, s.noCapacity = cmp.Or(verdict, s.hindrance, "the Pod failed before it started"), strings.HasPrefix(object.Status.Reason, "OutOf")
	case !s.ended:
		s.ended, s.exit = true, provider.Exit{Code: killed, Output: verdict}
	default: // such as an eviction for a full disk
		s.exit.Output += verdict
	}
	return s
}

// pullFailures are the reasons for which a kubelet cannot get an image.
var pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"}

func (s *podState) readContainer(container corev1.ContainerStatus) {
	waiting, ended := container.State.Waiting, container.State.Terminated
	switch {
	// A kubelet limits its own pulls, and tries those again that it put off.
	case waiting != nil && slices.Contains(pullFailures, waiting.Reason) && !strings.Contains(waiting.Message, "pull QPS exceeded"):
		s.failure = words(waiting.Reason, waiting.Message)
	case waiting != nil && strings.HasSuffix(waiting.Reason, "Error"):
		s.hindrance = words(waiting.Reason, waiting.Message)
	case container.Name != containerName:
		if ended != nil && ended.ExitCode != 0 {
			s.hindrance = fmt.Sprintf("the container %s ended with status %d", container.Name, ended.ExitCode)
		}
	case ended != nil && ended.Reason == "StartError":
		s.failure = words(ended.Reason, ended.Message)
	case ended != nil:
		s.started, s.ended, s.exit = true, true, provider.Exit{Code: int(ended.ExitCode), Output: explainExit(ended.Message)}
		if ended.Reason == "OOMKilled" {
			s.exit.Output += "the Pod ran out of memory"
		}
	case container.State.Running != nil:
		s.started = true
	}
}

func words(reason, message string) string { return strings.Trim(reason+": "+message, ": ") }
