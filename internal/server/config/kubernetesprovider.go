package config

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-hpc/muster/internal/provider/kubernetes"
)

// ProviderSettings returns the settings as the provider takes them.
func (k Kubernetes) ProviderSettings() kubernetes.Settings {
	settings := kubernetes.Settings{
		Kubeconfig: k.Kubeconfig, Context: k.Context, Namespace: k.Namespace,
		Endpoint: k.Endpoint, Listen: k.Listen, ServerSelector: k.ServerSelector, EgressExcept: k.EgressExcept,
		Image: k.Image, Images: k.Images, Architecture: k.Architecture,
		StorageClass: k.StorageClass, StateGiB: k.StateGiB, SharedStorageClass: k.SharedStorageClass, SharedGiB: k.SharedGiB,
		FileSystems: k.FileSystems, AllowMounts: k.AllowMounts,
		RequestPercent: k.RequestPercent, Zones: k.Zones, ZoneLabel: k.ZoneLabel,
		Spot:        providerMachines(k.Spot.NodeSelector, k.Spot.Tolerations),
		PodTemplate: string(k.PodTemplate),
	}
	for _, rule := range k.InstanceTypes {
		settings.InstanceTypes = append(settings.InstanceTypes, kubernetes.InstanceTypeRule{
			Match: rule.Match, Machines: providerMachines(rule.NodeSelector, rule.Tolerations), GPUResource: rule.GPUResource,
		})
	}
	// Load has checked both.
	settings.CapacityWait, _ = time.ParseDuration(k.CapacityWait)
	settings.EvictionNotice, _ = time.ParseDuration(k.EvictionNotice)
	return settings
}

func providerMachines(selector map[string]string, tolerations []Toleration) kubernetes.Machines {
	machines := kubernetes.Machines{NodeSelector: selector}
	for _, t := range tolerations {
		machines.Tolerations = append(machines.Tolerations, corev1.Toleration{
			Key: t.Key, Operator: corev1.TolerationOperator(t.Operator), Value: t.Value, Effect: corev1.TaintEffect(t.Effect),
		})
	}
	return machines
}
