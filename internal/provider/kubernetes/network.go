package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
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

	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/provider"
)

// network is a cluster's. A ConfigMap is its record. That owns nothing, or its
// deletion would take the controller's address and the NetworkPolicy from running jobs.
type network struct {
	size int

	// The provider's mutex guards these. The directory is zero when it must be made anew.
	hosts     []string
	directory provider.Directory
	filling   *parcel

	// sending is held while a parcel is made.
	sending sync.Mutex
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
	p.networking.Lock()
	defer p.networking.Unlock()
	return p.loadNetwork(ctx, id)
}

// loadNetwork is for a caller that holds p.networking.
func (p *Provider) loadNetwork(ctx context.Context, id string) (*network, error) {
	var record corev1.ConfigMap
	if err := p.client.get(ctx, configMaps, networkName(id), &record); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s: %w", id, errNoNetwork)
	} else if err != nil {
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
	p.networking.Lock()
	defer p.networking.Unlock()
	members := labels.Set{labelCluster: wanted.ClusterID}
	record := &corev1.ConfigMap{
		ObjectMeta: p.meta(networkName(wanted.ClusterID), members),
		Data:       map[string]string{"size": strconv.Itoa(wanted.Size), "hosts": strings.Join(wanted.Hosts, "\n")},
	}
	n, err := p.loadNetwork(ctx, wanted.ClusterID)
	switch {
	case errors.Is(err, errNoNetwork):
		// What is wrong is said while the cluster is being created, and not when a job first needs it.
		if err := cmp.Or(p.checkPermissions(ctx), p.checkStorage(ctx)); err != nil {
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
		Selector:     &metav1.LabelSelector{MatchLabels: p.own(labels.Set{labelCluster: wanted.ClusterID, labelBusy: "true"})},
	}}
	return errors.Join(p.ensurePolicy(ctx, p.meta(record.Name, members), true), p.client.ensure(ctx, budgets, budget))
}

// DeleteNetwork implements provider.Provider.
func (p *Provider) DeleteNetwork(ctx context.Context, id string) error {
	if err := p.fresh(ctx); err != nil {
		return err
	}
	p.networking.Lock()
	defer p.networking.Unlock()
	p.mu.Lock()
	member := p.anyInstance(func(network, _ string) bool { return network == id })
	if member == "" {
		delete(p.networks, id)
	}
	p.mu.Unlock()
	if member != "" {
		return fmt.Errorf("the network %s still has the instance %s", id, member)
	}
	return p.client.deleteAll(ctx, p.own(labels.Set{labelCluster: id}).String(), secrets, services, budgets, policies, configMaps)
}

// ensureService returns the address that each instance of a host name has in
// turn. Slurm's daemons, and running jobs, keep the controller's for as long as they live.
func (p *Provider) ensureService(ctx context.Context, spec provider.Spec) (address string, err error) {
	service := &corev1.Service{
		ObjectMeta: p.meta(objectName("muster", spec.ClusterID, spec.Hostname), labels.Set{labelCluster: spec.ClusterID}),
		Spec: corev1.ServiceSpec{
			Selector:   p.own(labels.Set{labelCluster: spec.ClusterID, labelNode: spec.Hostname}),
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

// Directory implements provider.NameDirectory. It answers while the API server is away, from what was last known.
func (p *Provider) Directory(ctx context.Context, instanceID string, address netip.Addr) (provider.Directory, error) {
	p.mu.Lock()
	asker := p.pods[instanceID]
	p.mu.Unlock()
	if asker == nil {
		return provider.Directory{}, fmt.Errorf("the Pod %s is not known", instanceID)
	}
	if _, err := p.findNetwork(ctx, asker.network); err != nil {
		return provider.Directory{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.networks[asker.network]
	if n == nil {
		return provider.Directory{}, errNoNetwork
	}
	// A kubelet may report a Pod's address only after its first job has started.
	if address.Is4() && !asker.address.IsValid() && !asker.announced.IsValid() {
		asker.announced, n.directory = address, provider.Directory{}
	}
	if n.directory.Hosts == nil {
		n.directory = provider.Directory{Version: ids.Hex(16), Hosts: make(map[string]netip.Addr, len(n.hosts))}
		for _, host := range n.hosts {
			n.directory.Hosts[host] = netip.Addr{}
		}
		for _, known := range p.pods {
			if known.network == asker.network && !known.ended {
				n.directory.Hosts[known.hostname] = cmp.Or(known.address, known.announced)
			}
		}
	}
	directory := n.directory
	directory.Dismissed = asker.dismissed
	return directory, nil
}
