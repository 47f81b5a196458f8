package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
	"github.com/muster-hpc/muster/internal/provider"
)

const (
	// containerName is what an operator's Pod template knows the container by.
	containerName = "node"
	secretVolume  = "muster"
	bootKey       = "boot.json"

	defaultGPU = "nvidia.com/gpu"
	noGPU      = "none"
)

// defaultRequests is what an instance without limits, such as a controller, reserves,
// so that it is not the first to be evicted from a full machine.
var defaultRequests = provider.Resources{CPUs: 1, MemoryMiB: 1024}

// basePod is what instances and tasks have in common: one container, and a Secret, both at first of the given name.
func (p *Provider) basePod(name, imageID string, command []string, more labels.Set) (*corev1.Pod, *corev1.Secret, error) {
	settings := p.options.Settings
	image := settings.Images[imageID]
	if imageID == p.options.StockImage {
		image = settings.Image
	}
	if image == "" {
		return nil, nil, fmt.Errorf("the image %s is not in Kubernetes; "+
			"run `muster image push` and add it to kubernetes.images in muster.yaml", imageID)
	}
	if len(command) == 0 {
		return nil, nil, errors.New("a Pod needs a command")
	}
	container := corev1.Container{
		Name: containerName, Image: image, ImagePullPolicy: corev1.PullIfNotPresent,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	for _, argument := range command {
		container.Command = append(container.Command, strings.ReplaceAll(argument, "$", "$$")) // a kubelet expands $(NAME)
	}
	architecture := strings.Replace(settings.Architecture, "x86_64", "amd64", 1)
	object := &corev1.Pod{ObjectMeta: p.meta(name, more), Spec: corev1.PodSpec{
		Containers: []corev1.Container{container}, RestartPolicy: corev1.RestartPolicyNever,
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		NodeSelector: map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: architecture},
	}}
	addMemoryVolume(object, "shm", "/dev/shm") // a runtime's own is 64 MiB, which MPI outgrows
	return object, &corev1.Secret{ObjectMeta: p.meta(name, more), Immutable: new(true), Data: map[string][]byte{}}, nil
}

func addVolume(object *corev1.Pod, name string, source corev1.VolumeSource, mount corev1.VolumeMount) {
	object.Spec.Volumes = append(object.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	addMount(object, name, mount)
}

func addMount(object *corev1.Pod, volume string, mount corev1.VolumeMount) {
	mount.Name = volume
	object.Spec.Containers[0].VolumeMounts = append(object.Spec.Containers[0].VolumeMounts, mount)
}

func addMemoryVolume(object *corev1.Pod, name, at string) {
	inMemory := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}
	addVolume(object, name, inMemory, corev1.VolumeMount{MountPath: at})
}

// limitSharedMemory gives /dev/shm half of a node's memory, as Linux does. A job then gets ENOSPC before the Pod is killed.
func limitSharedMemory(object *corev1.Pod, memoryMiB int) {
	for _, volume := range object.Spec.Volumes {
		if volume.Name == "shm" && memoryMiB > 0 {
			volume.EmptyDir.SizeLimit = resource.NewQuantity(int64(memoryMiB)<<20/2, resource.BinarySI)
		}
	}
}

// addSecretFile gives an instance a file that only its root can read.
func addSecretFile(object *corev1.Pod, secret *corev1.Secret, key, at string, content []byte) {
	secret.Data[key] = content
	addMount(object, secretVolume, corev1.VolumeMount{MountPath: at, SubPath: key, ReadOnly: true})
}

// instancePod is an instance's Pod, without its storage.
func (p *Provider) instancePod(spec provider.Spec) (*corev1.Pod, *corev1.Secret, error) {
	object, secret, err := p.basePod(spec.ID, spec.Image, spec.Command, labels.Set{labelCluster: spec.ClusterID, labelNode: spec.Hostname})
	if err != nil {
		return nil, nil, err
	}
	object.Name = podName(spec.ClusterID, spec.ID)
	object.Labels[labelInstance] = spec.ID
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, annotationRole, string(spec.Role))
	object.Spec.Hostname = objectName(spec.Hostname)
	grace := p.options.Settings.EvictionNotice
	if spec.Role == link.Controller {
		grace = controllerGrace
	}
	object.Spec.TerminationGracePeriodSeconds = new(seconds(grace))
	object.Spec.Volumes = append(object.Spec.Volumes, corev1.Volume{Name: secretVolume, VolumeSource: corev1.VolumeSource{
		Secret: &corev1.SecretVolumeSource{SecretName: spec.ID, DefaultMode: new(int32(0o400))},
	}})
	addSecretFile(object, secret, bootKey, nodepath.BootFile, spec.BootFile)

	container := &object.Spec.Containers[0]
	container.SecurityContext.RunAsUser = new(int64(0))
	// sshd needs these. Most runtimes give them unasked, and the baseline Pod Security Standard allows them.
	container.SecurityContext.Capabilities = &corev1.Capabilities{Add: []corev1.Capability{"AUDIT_WRITE", "SYS_CHROOT"}}
	container.Resources = corev1.ResourceRequirements{
		Limits:   quantities(spec.Limits, 100),
		Requests: quantities(cmp.Or(spec.Limits, defaultRequests), p.options.Settings.RequestPercent),
	}
	limitSharedMemory(object, spec.Limits.MemoryMiB)
	place(object, p.options.Settings, spec.Placement)
	if !p.options.Egress {
		withoutDNS(object)
	}
	return object, secret, nil
}

// withoutDNS makes look-ups fail at once in a Pod whose NetworkPolicy would have them time out.
func withoutDNS(object *corev1.Pod) {
	object.Spec.DNSPolicy = corev1.DNSNone
	object.Spec.DNSConfig = &corev1.PodDNSConfig{Nameservers: []string{"127.0.0.1"}}
}

// quantities returns a percentage of an amount, and leaves out what is zero.
func quantities(amount provider.Resources, percent int) corev1.ResourceList {
	list := corev1.ResourceList{}
	if amount.CPUs > 0 {
		list[corev1.ResourceCPU] = *resource.NewMilliQuantity(int64(amount.CPUs*10*percent), resource.DecimalSI)
	}
	if amount.MemoryMiB > 0 {
		list[corev1.ResourceMemory] = *resource.NewQuantity(int64(max(amount.MemoryMiB*percent/100, 1))<<20, resource.BinarySI)
	}
	return list
}

// place turns an instance's type, zone and purchase option into a choice of machines.
func place(object *corev1.Pod, settings Settings, placement provider.Placement) {
	choose := func(machines Machines) {
		maps.Copy(object.Spec.NodeSelector, machines.NodeSelector)
		object.Spec.Tolerations = append(object.Spec.Tolerations, machines.Tolerations...)
	}
	gpu := defaultGPU
	matches := func(rule InstanceTypeRule) bool {
		matched, _ := path.Match(rule.Match, placement.InstanceType) // the caller has checked the pattern
		return matched && placement.InstanceType != ""
	}
	if i := slices.IndexFunc(settings.InstanceTypes, matches); i >= 0 {
		rule := settings.InstanceTypes[i]
		choose(rule.Machines)
		gpu = cmp.Or(rule.GPUResource, gpu)
	}
	if placement.GPUs > 0 && gpu != noGPU {
		limits := object.Spec.Containers[0].Resources.Limits
		limits[corev1.ResourceName(gpu)] = *resource.NewQuantity(int64(placement.GPUs), resource.DecimalSI)
		// GPU machines usually have a taint of the resource's name.
		choose(Machines{Tolerations: []corev1.Toleration{{Key: gpu, Operator: corev1.TolerationOpExists}}})
	}
	if zone, mapped := settings.Zones[placement.Zone]; mapped {
		object.Spec.NodeSelector[settings.ZoneLabel] = zone
	}
	if placement.Spot {
		choose(settings.Spot)
	}
}

// finishPod lets a Pod reach the server, even without DNS, and lays the operator's template over it.
func (p *Provider) finishPod(ctx context.Context, object *corev1.Pod) error {
	p.addRelay(object)
	if object.Spec.DNSPolicy == corev1.DNSNone {
		server, err := p.findServer(ctx)
		if err != nil {
			return err
		}
		if server.name != "" {
			object.Spec.HostAliases = []corev1.HostAlias{{IP: server.addresses[0].String(), Hostnames: []string{server.name}}}
		}
	}
	return applyPodTemplate(object, p.options.Settings.PodTemplate)
}
