package kubernetes

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
)

func testSettings() Settings {
	return Settings{
		Endpoint: "http://192.0.2.10:8470", Image: "registry.example/node:1", Architecture: "x86_64",
		RequestPercent: 100, ZoneLabel: corev1.LabelTopologyZone, CapacityWait: time.Hour, EvictionNotice: time.Minute,
	}
}

// offline returns a provider with no API server.
func offline(t *testing.T, edit func(*Settings)) *Provider {
	settings := testSettings()
	edit(&settings)
	p, err := newProviderWith(nil, Options{Settings: settings, Installation: "test", StockImage: "stock", Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// decodeYAML fills one of Kubernetes' types, which have only JSON's field names.
func decodeYAML(t *testing.T, text string, into any) {
	t.Helper()
	var tree any
	if err := yaml.Unmarshal([]byte(text), &tree); err != nil {
		t.Fatal(err)
	}
	asJSON, err := json.Marshal(tree)
	if err != nil {
		t.Fatal(err)
	}
	decoder := json.NewDecoder(bytes.NewReader(asJSON))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		t.Fatal(err)
	}
}

func TestPlacement(t *testing.T) {
	p := offline(t, func(k *Settings) {
		k.RequestPercent, k.Zones = 50, map[string]string{"us-east-1a": "rack-1"}
		k.Spot.NodeSelector = map[string]string{"cheap": "yes"}
		k.Spot.Tolerations = []corev1.Toleration{{Key: "spot", Operator: "Exists"}}
		k.InstanceTypes = []InstanceTypeRule{
			{Match: "g4ad.*", GPUResource: "amd.com/gpu", Machines: Machines{NodeSelector: map[string]string{"pool": "amd"}}},
			{Match: "p*", GPUResource: "none"},
			{Match: "*", Machines: Machines{NodeSelector: map[string]string{"pool": "any"}}},
		}
	})
	for placement, want := range map[provider.Placement]string{
		{}: "map[] [] []",
		{InstanceType: "c7a.large", Zone: "us-east-1b"}:             "map[pool:any] [] []",
		{InstanceType: "c7a.large", Zone: "us-east-1a", Spot: true}: "map[cheap:yes pool:any topology.kubernetes.io/zone:rack-1] [spot] []",
		{InstanceType: "g5.12xlarge", GPUs: 4}:                      "map[pool:any] [nvidia.com/gpu] [nvidia.com/gpu=4]",
		{InstanceType: "g4ad.xlarge", GPUs: 1}:                      "map[pool:amd] [amd.com/gpu] [amd.com/gpu=1]",
		{InstanceType: "p5.48xlarge", GPUs: 8}:                      "map[] [] []",
	} {
		object, _, err := p.instancePod(provider.Spec{
			ID: "i-1", Image: "stock", Command: []string{"true"}, Limits: provider.Resources{CPUs: 3, MemoryMiB: 4096}, Placement: placement,
		})
		if err != nil {
			t.Fatal(err)
		}
		resources := object.Spec.Containers[0].Resources
		if got := fmt.Sprint(resources.Requests.Cpu(), resources.Requests.Memory(), resources.Limits.Cpu(), resources.Limits.Memory()); got != "1500m 2Gi 3 4Gi" {
			t.Errorf("%+v: the requests and limits are %s", placement, got)
		}
		var tolerated, gpus []string
		for _, toleration := range object.Spec.Tolerations {
			tolerated = append(tolerated, toleration.Key)
		}
		for name, amount := range resources.Limits {
			if strings.Contains(string(name), "/") {
				gpus = append(gpus, string(name)+"="+amount.String())
			}
		}
		delete(object.Spec.NodeSelector, corev1.LabelOSStable)
		delete(object.Spec.NodeSelector, corev1.LabelArchStable)
		if got := fmt.Sprint(object.Spec.NodeSelector, tolerated, gpus); got != want {
			t.Errorf("%+v: got %s, want %s", placement, got, want)
		}
	}
}

func TestTemplate(t *testing.T) {
	p := offline(t, func(k *Settings) {
		k.PodTemplate = `{"metadata": {"labels": {"team": "hpc", "muster/installation": "other"}}, "spec": {
			"imagePullSecrets": [{"name": "registry"}], "volumes": [{"name": "scratch", "hostPath": {"path": "/scratch"}}],
			"containers": [{"name": "node", "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
				"securityContext": {"capabilities": {"add": ["NET_ADMIN"]}, "seccompProfile": null}}]}}`
	})
	describe := func(object *corev1.Pod, _ *corev1.Secret, err error) string {
		if err == nil {
			err = p.finishPod(t.Context(), object)
		}
		if err != nil {
			t.Fatal(err)
		}
		container, mounts := object.Spec.Containers[0], []string{}
		for _, mount := range container.VolumeMounts {
			mounts = append(mounts, mount.MountPath)
		}
		return fmt.Sprintln(object.Labels["team"], object.Labels[labelInstallation], object.Spec.ImagePullSecrets, container.Command, mounts,
			container.SecurityContext.Capabilities.Add, container.SecurityContext.SeccompProfile != nil)
	}
	got := describe(p.instancePod(provider.Spec{ID: "i-1", Image: "stock", Command: []string{"$(HOME)"}}))
	if want := "hpc test [{registry}] [$$(HOME)] [/dev/shm /opt/muster/boot.json /scratch] [AUDIT_WRITE SYS_CHROOT NET_ADMIN] false\n"; got != want {
		t.Errorf("an instance: got %swant %s", got, want)
	}
	got = describe(p.taskPod(provider.Task{Image: "stock", Command: []string{"true"}, MemoryMiB: 128}))
	if want := "hpc test [{registry}] [true] [/dev/shm /tmp /var/task] [] true\n"; got != want {
		t.Errorf("a task: got %swant %s", got, want)
	}
}

func TestOnlyAllowedPodsCanMount(t *testing.T) {
	for want, edit := range map[string]func(*Settings){
		"[AUDIT_WRITE SYS_CHROOT] " + nodepath.NoMounts:                       func(*Settings) {},
		"[AUDIT_WRITE SYS_CHROOT SYS_ADMIN] " + nodepath.Pool + "/fs-1/label": func(k *Settings) { k.AllowMounts = true },
	} {
		p := offline(t, edit)
		p.shares["us-east-1"], p.claimed[shareKey("us-east-1", "fs-1")] = map[string][]byte{"fs-1": nil}, "claim"
		object, secret, err := p.instancePod(provider.Spec{ID: "i-1", Image: "stock", Command: []string{"true"}})
		if err == nil {
			err = p.attach(t.Context(), object, secret, []provider.Mount{{Pool: "us-east-1", Path: nodepath.Pool}})
		}
		if err != nil {
			t.Fatal(err)
		}
		container := object.Spec.Containers[0]
		if got := fmt.Sprint(container.SecurityContext.Capabilities.Add, " ", container.VolumeMounts[len(container.VolumeMounts)-1].MountPath); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPolicies(t *testing.T) {
	for _, test := range []struct {
		instances, egress bool
		want              string
	}{
		{true, false, "in 1, out 192.0.2.10/32 [] 8470; peers;"},
		{true, true, "in 1, out 192.0.2.10/32 [] 8470; peers; 0.0.0.0/0 [169.254.0.0/16 192.0.2.0/24]; 53 53;"},
		{false, true, "in 0, out 192.0.2.10/32 [] 8470;"},
	} {
		p := offline(t, func(k *Settings) { k.EgressExcept = []string{"192.0.2.0/24"} })
		p.options.Egress = test.egress
		policy, err := p.policy(t.Context(), p.meta("lab", nil), test.instances)
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprintf("in %d, out", len(policy.Spec.Ingress))
		for _, rule := range policy.Spec.Egress {
			for _, peer := range rule.To {
				if peer.IPBlock != nil {
					got += fmt.Sprint(" ", peer.IPBlock.CIDR, " ", peer.IPBlock.Except)
				} else {
					got += " peers"
				}
			}
			for _, port := range rule.Ports {
				got += " " + port.Port.String()
			}
			got += ";"
		}
		if got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
