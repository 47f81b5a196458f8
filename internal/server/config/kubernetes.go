package config

import (
	"encoding/json"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-hpc/muster/internal/provider"
)

// Kubernetes is the settings of the provider of that name. docs/reference/kubernetes.md explains them.
type Kubernetes struct {
	// Kubeconfig, Context and Namespace are empty to use what kubectl would, or the server's own Pod's.
	Kubeconfig string `yaml:"kubeconfig"`
	Context    string `yaml:"context"`
	Namespace  string `yaml:"namespace"`

	// Endpoint is the URL at which Pods reach the server, always over TLS. It is empty if the provider is not set up.
	Endpoint string `yaml:"endpoint"`
	// Listen is where the server accepts them. Empty is Endpoint's port: on its address if this machine has that, or else on all.
	Listen string `yaml:"listen"`
	// ServerSelector has the labels of the server's own Pod, if that is in Namespace.
	ServerSelector map[string]string `yaml:"serverSelector"`
	// EgressExcept has the ranges that instances may not reach, though they may reach the world.
	EgressExcept []string `yaml:"egressExcept"`

	// Image is the stock image as `muster image push` made it, and Images has the others by id.
	Image  string            `yaml:"image"`
	Images map[string]string `yaml:"images"`
	// SlurmVersion and Architecture are Image's.
	SlurmVersion string `yaml:"slurmVersion"`
	Architecture string `yaml:"architecture"`

	// The classes are empty for the default one. The shared one must offer ReadWriteMany.
	StorageClass       string `yaml:"storageClass"`
	SharedStorageClass string `yaml:"sharedStorageClass"`
	StateGiB           int    `yaml:"stateGiB"`
	SharedGiB          int    `yaml:"sharedGiB"`
	// FileSystems has, by id, the operator's own claims that stand for EFS or FSx file systems.
	FileSystems map[string]string `yaml:"fileSystems"`
	// AllowMounts lets Pods have CAP_SYS_ADMIN while there is a file system to mount.
	AllowMounts bool `yaml:"allowMounts"`

	// RequestPercent is how much of its type's CPU and memory a node reserves.
	RequestPercent int `yaml:"requestPercent"`
	// Zones has the value of ZoneLabel that stands for each of AWS's zones.
	Zones         map[string]string `yaml:"zones"`
	ZoneLabel     string            `yaml:"zoneLabel"`
	Spot          Machines          `yaml:"spot"`
	InstanceTypes []TypeMachines    `yaml:"instanceTypes"`
	PodTemplate   PodTemplate       `yaml:"podTemplate"`

	// CapacityWait is how long a Pod may be unschedulable unless an autoscaler is bringing
	// a machine, and EvictionNotice how long an evicted node lives on.
	CapacityWait   string `yaml:"capacityWait"`
	EvictionNotice string `yaml:"evictionNotice"`
}

// Machines chooses among Kubernetes' nodes.
type Machines struct {
	NodeSelector map[string]string `yaml:"nodeSelector"`
	Tolerations  []Toleration      `yaml:"tolerations"`
}

// TypeMachines is where the instance types that match a pattern, such as g5.*, run.
type TypeMachines struct {
	Match        string            `yaml:"match"`
	NodeSelector map[string]string `yaml:"nodeSelector"`
	Tolerations  []Toleration      `yaml:"tolerations"`
	// GPUResource is what a GPU is requested as. Empty is nvidia.com/gpu, and "none" requests nothing.
	GPUResource string `yaml:"gpuResource"`
}

// Toleration is Kubernetes' own, without its time limit.
type Toleration struct {
	Key      string `yaml:"key"`
	Operator string `yaml:"operator"`
	Value    string `yaml:"value"`
	Effect   string `yaml:"effect"`
}

// PodTemplate is what is laid over every Pod, as JSON.
type PodTemplate string

// UnmarshalYAML implements yaml.Unmarshaler.
func (t *PodTemplate) UnmarshalYAML(node *yaml.Node) error {
	keepAsText(node)
	var template any
	if err := node.Decode(&template); err != nil {
		return err
	}
	patch, err := json.Marshal(template)
	if err != nil {
		return fmt.Errorf("kubernetes.podTemplate: a value has no form in JSON (%w); put it in quotes", err)
	}
	*t = PodTemplate(patch)
	return nil
}

// keepAsText marks keys and dates as text. JSON has no other kind of key, and would write a date in another form.
func keepAsText(node *yaml.Node) {
	if node.Tag == "!!timestamp" {
		node.Tag = "!!str"
	}
	for key := range entries(node) {
		if key.Kind == yaml.ScalarNode && key.Tag != "!!merge" {
			key.Tag = "!!str"
		}
	}
	for _, inner := range node.Content {
		keepAsText(inner)
	}
}

// DefaultKubernetes is the settings that muster.yaml leaves out.
func DefaultKubernetes() Kubernetes {
	return Kubernetes{
		SlurmVersion: "24.11", Architecture: "x86_64", StateGiB: 10, SharedGiB: 100,
		RequestPercent: 100, ZoneLabel: corev1.LabelTopologyZone, CapacityWait: "2m", EvictionNotice: "2m",
	}
}

// UsesKubernetes reports whether instances may be Pods.
func (c Config) UsesKubernetes() bool { return slices.Contains(c.OpenProviders(), provider.Kubernetes) }
