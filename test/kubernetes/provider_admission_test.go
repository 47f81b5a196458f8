//go:build kubernetes

package kubernetes

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/server/config"
	"github.com/muster-hpc/muster/test/rig"
)

func (s *site) createQuota(hard string) {
	s.kubectl("create", "quota", "team", "--hard", hard)
	s.kubectl("wait", "quota/team", "--for", "jsonpath={.status.hard}", "--timeout", rig.Patience.String())
}

func TestDoctorTriesTheControllersPod(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.createQuota("limits.cpu=100,limits.memory=100Gi")
	doctor := s.Try("", "doctor")
	wantEqual(t, "the doctor's status", doctor.Code, 1)
	wantWithin(t, doctor.Stdout, "a controller's Pod is refused", "must specify limits.cpu", "LimitRange")

	const limitRange = `{apiVersion: v1, kind: LimitRange, metadata: {name: team}, spec: {limits: [{type: Container, default: {cpu: 1, memory: 1Gi}}]}}`
	wantEqual(t, "kubectl's complaints", s.TryProgram(limitRange, "kubectl", s.kubectlArgs("create", "--filename", "-")...).Stderr, "")
	rig.UntilEqual(t, "the doctor's status after its advice", "0", func() string { return fmt.Sprint(s.Try("", "doctor").Code) })
	wantEqual(t, "a job's output", s.start().Elastic("lab", 0, 1).Sh("srun hostname"), "compute-1")
}

// unplaceable makes a provider's Pods wait for a machine that does not exist.
func unplaceable(k *config.Kubernetes) {
	k.CapacityWait, k.PodTemplate = "2s", `{"spec": {"nodeSelector": {"pool": "none"}}}`
}

// launchAll launches an instance for each host of a new network "lab", all at once.
func launchAll(t *testing.T, p provider.ClusterProvider, hosts []string) error {
	if err := p.EnsureNetwork(t.Context(), provider.Network{ClusterID: "lab", Size: len(hosts), Hosts: hosts}); err != nil {
		return err
	}
	var launches errgroup.Group
	for _, host := range hosts {
		launches.Go(func() error {
			_, err := p.Launch(t.Context(), provider.Spec{
				ID: host, ClusterID: "lab", Role: link.Compute, Hostname: host, Image: "busybox", Command: obedient,
				Limits: provider.Resources{CPUs: 1, MemoryMiB: 128},
			})
			return err
		})
	}
	return launches.Wait()
}

func TestParallelLaunchesFitAQuota(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	var hosts []string
	for i := range 48 {
		hosts = append(hosts, fmt.Sprint("node", i))
	}
	s.createQuota(fmt.Sprint("pods=", 2*len(hosts), ",secrets=", 2*len(hosts))) // a refused try may be counted for a moment
	s.Check(launchAll(t, providerOpener(t, s.namespace, unplaceable)(), hosts))
	wantEqual(t, "the Pods", len(strings.Fields(s.kubectl("get", "pods", "--output", "name"))), len(hosts))
}

func TestAPodWaitsWhileAnAutoscalerBringsItsMachine(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	say := func(host, reason, message string) {
		tell(t, s.namespace, corev1.ObjectReference{Kind: "Pod", Namespace: s.namespace, Name: "lab-" + host}, reason, message)
	}
	say("triggered", "TriggeredScaleUp", "pod triggered scale-up")
	say("nominated", "Nominated", "Pod should schedule on: nodeclaim/default-x")
	say("refused", "NotTriggerScaleUp", "pod didn't trigger scale-up")
	p := providerOpener(t, s.namespace, unplaceable)()
	s.Check(launchAll(t, p, []string{"triggered", "nominated", "unmentioned", "refused"}))
	withoutCapacity := func() string {
		all, err := p.List(t.Context(), provider.AllClusters)
		s.Check(err)
		var hosts []string
		for _, instance := range all {
			if errors.Is(instance.Failure, provider.ErrNoCapacity) {
				hosts = append(hosts, instance.Hostname)
			}
		}
		slices.Sort(hosts)
		return strings.Join(hosts, " ")
	}
	rig.UntilEqual(t, "the Pods that are given up", "refused", withoutCapacity)
	say("nominated", "FailedScheduling", "Failed to schedule pod, no instance type has enough resources")
	rig.UntilEqual(t, "those, once Karpenter has given one up", "nominated refused", withoutCapacity)
}

func TestASecretThatACrashLeftIsRemoved(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	open := providerOpener(t, s.namespace, unplaceable)
	s.Check(launchAll(t, open(), []string{"node"}))
	s.kubectl("create", "secret", "generic", "not-ours")
	// This is what a server leaves if it dies between making a Secret and its Pods.
	_, err := kube.Client.CoreV1().Secrets(s.namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Name: "orphan", Labels: map[string]string{"app.kubernetes.io/managed-by": "muster", "muster/installation": "test", "muster/cluster": "lab"},
	}}, metav1.CreateOptions{})
	s.Check(err)
	open()
	rig.UntilEqual(t, "the Secrets", "secret/node\nsecret/not-ours", func() string { return s.kubectl("get", "secrets", "--output", "name") })
}
