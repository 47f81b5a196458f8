package kubernetes

import (
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Options configures a Provider.
type Options struct {
	Settings Settings
	// Installation labels all that the provider makes, and it touches nothing
	// else. It is up to 16 lower-case letters and digits.
	Installation string
	// StockImage is the id that stands for Settings.Image.
	StockImage string
	// Authority is the certificate, in PEM, of the authority that Pods trust to be the server's.
	Authority string
	// RelayCommand goes before each Pod's command, and runs that with a relay to the server.
	RelayCommand []string
	// Egress lets instances reach addresses outside Kubernetes.
	Egress bool
	Log    *slog.Logger
}

// Settings are what an operator chooses. The caller has checked them and filled in their defaults.
type Settings struct {
	// Kubeconfig, Context and Namespace are empty to use what kubectl would, or the server's own Pod's.
	Kubeconfig, Context, Namespace string

	// Endpoint is the URL at which Pods reach the server, and Listen the address at which that accepts them, if it differs.
	Endpoint, Listen string
	// ServerSelector has the labels of the server's own Pod, if that is in Namespace.
	ServerSelector map[string]string
	// EgressExcept has the ranges that instances may not reach, though they may reach the world.
	EgressExcept []string

	// Image is the stock image's reference, and Images has the others by id.
	Image  string
	Images map[string]string
	// Architecture is the images', in EC2's words.
	Architecture string

	// The classes are empty for the default one. The first pair is for exclusive volumes, and the second for all else.
	StorageClass       string
	StateGiB           int
	SharedStorageClass string
	SharedGiB          int
	// FileSystems has, by id, the operator's own claims that stand for EFS or FSx file systems.
	FileSystems map[string]string
	// AllowMounts lets Pods have CAP_SYS_ADMIN while there is a file system to mount.
	AllowMounts bool

	// RequestPercent is how much of its CPU and memory a Pod reserves.
	RequestPercent int
	// Zones has the value of ZoneLabel that stands for each of AWS's zones.
	Zones     map[string]string
	ZoneLabel string
	Spot      Machines
	// InstanceTypes is in order, as the first rule that matches counts.
	InstanceTypes []InstanceTypeRule
	// PodTemplate is laid over every Pod. It is JSON, or empty.
	PodTemplate string

	// CapacityWait is how long a Pod may be unschedulable, unless an autoscaler is bringing a machine.
	CapacityWait time.Duration
	// EvictionNotice is how long an evicted node lives on.
	EvictionNotice time.Duration
}

// Machines chooses among Kubernetes' nodes.
type Machines struct {
	NodeSelector map[string]string
	Tolerations  []corev1.Toleration
}

// InstanceTypeRule says where the instance types that match a pattern, such as g5.*, run.
type InstanceTypeRule struct {
	Match    string
	Machines Machines
	// GPUResource is what a GPU is requested as. Empty is nvidia.com/gpu, and "none" requests nothing.
	GPUResource string
}
