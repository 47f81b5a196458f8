package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster-hpc/muster/internal/provider"
)

// network is a cluster's private network, of which a ConfigMap is the record. The ConfigMap
// owns nothing, or its deletion would take the controller's address and the NetworkPolicy from running jobs.
type network struct {
	size int

	// The provider's mu guards these three.
	hosts []string
	// directory is zero when it must be made anew.
	directory provider.Directory
	// openSecret is the shared Secret that the next node can join, or nil.
	openSecret *sharedSecret

	// creatingSecret is held while a shared Secret is created.
	creatingSecret sync.Mutex
}

var errNoNetwork = errors.New("there is no such network")

func networkName(id string) string { return objectName("muster", id) }

func networkOf(record *corev1.ConfigMap) *network {
	size, _ := strconv.Atoi(record.Data["size"]) // one that was tampered with matches no Size
	return &network{size: size, hosts: strings.Fields(record.Data["hosts"])}
}

func (p *Provider) findNetwork(ctx context.Context, id string) (*network, error) {
	p.mu.Lock()
	n := p.networks[id]
	p.mu.Unlock()
	if n != nil {
		return n, nil
	}
	p.networksMu.Lock()
	defer p.networksMu.Unlock()
	return p.loadNetwork(ctx, id)
}

// loadNetwork is for a caller that holds p.networksMu.
func (p *Provider) loadNetwork(ctx context.Context, id string) (*network, error) {
	var record corev1.ConfigMap
	err := p.client.get(ctx, configMaps, networkName(id), &record)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s: %w", id, errNoNetwork)
	}
	if err != nil {
		return nil, err
	}
	return p.keepNetwork(id, &record), nil
}

func (p *Provider) keepNetwork(id string, record *corev1.ConfigMap) *network {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.networks[id] = networkOf(record)
	return p.networks[id]
}

// EnsureNetwork implements provider.Provider. The names resolve by way of Directory.
func (p *Provider) EnsureNetwork(ctx context.Context, wanted provider.Network) error {
	if len(wanted.Hosts) > wanted.Size {
		return fmt.Errorf("the network %s has room for %d hosts, not %d", wanted.ClusterID, wanted.Size, len(wanted.Hosts))
	}
	p.networksMu.Lock()
	defer p.networksMu.Unlock()
	members := labels.Set{labelCluster: wanted.ClusterID}
	record := &corev1.ConfigMap{
		ObjectMeta: p.meta(networkName(wanted.ClusterID), members),
		Data:       map[string]string{"size": strconv.Itoa(wanted.Size), "hosts": strings.Join(wanted.Hosts, "\n")},
	}
	n, err := p.loadNetwork(ctx, wanted.ClusterID)
	switch {
	case errors.Is(err, errNoNetwork):
		// What is wrong is said while the cluster is being created, and not when a job first needs it.
		if err := p.checkPermissions(ctx); err != nil {
			return err
		}
		if err := p.checkStorage(ctx); err != nil {
			return err
		}
		if err := p.client.create(ctx, configMaps, record); err != nil {
			return err
		}
		p.keepNetwork(wanted.ClusterID, record)
	case err != nil:
		return err
	case n.size != wanted.Size:
		return fmt.Errorf("the size of the network %s is %d, and cannot change", wanted.ClusterID, n.size)
	case !slices.Equal(n.hosts, wanted.Hosts):
		if err := p.client.patch(ctx, configMaps, record.Name, record); err != nil {
			return err
		}
		p.mu.Lock()
		n.hosts, n.directory = slices.Clone(wanted.Hosts), provider.Directory{}
		p.mu.Unlock()
	}

	// For Pods whose owner has no count of replicas a budget can only name a least number, so it names one that is never met.
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: p.meta(record.Name, members), Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(math.MaxInt32)),
		Selector:     &metav1.LabelSelector{MatchLabels: p.ownLabels(labels.Set{labelCluster: wanted.ClusterID, labelBusy: "true"})},
	}}
	if err := p.ensurePolicy(ctx, p.meta(record.Name, members), true); err != nil {
		return err
	}
	return p.client.ensure(ctx, budgets, budget)
}

// DeleteNetwork implements provider.Provider.
func (p *Provider) DeleteNetwork(ctx context.Context, id string) error {
	if err := p.pods.checkCurrent(ctx); err != nil {
		return err
	}
	p.networksMu.Lock()
	defer p.networksMu.Unlock()
	p.mu.Lock()
	for member := range p.hostnamesInUse(id) {
		p.mu.Unlock()
		return fmt.Errorf("the network %s still has the instance %s", id, member)
	}
	delete(p.networks, id)
	p.mu.Unlock()
	return p.client.deleteAll(ctx, p.ownLabels(labels.Set{labelCluster: id}).String(), secrets, services, budgets, policies, configMaps)
}

// ensureService returns the address that each instance of a host name has in
// turn. Slurm's daemons, and running jobs, keep the controller's for as long as they live.
func (p *Provider) ensureService(ctx context.Context, spec provider.Spec) (address string, err error) {
	service := &corev1.Service{
		ObjectMeta: p.meta(objectName("muster", spec.ClusterID, spec.Hostname), labels.Set{labelCluster: spec.ClusterID}),
		Spec: corev1.ServiceSpec{
			Selector:   p.ownLabels(labels.Set{labelCluster: spec.ClusterID, labelNode: spec.Hostname}),
			IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
			// A controller that is saving its state still has calls to finish.
			PublishNotReadyAddresses: true,
		},
	}
	for _, port := range spec.Ports {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint("tcp-", port), Port: int32(port)})
	}
	err = p.client.createOrGet(ctx, services, service.Name, service)
	return service.Spec.ClusterIP, err
}
