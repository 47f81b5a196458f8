// Package kubernetes runs instances as Pods in one namespace.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-hpc/muster/internal/provider"
)

// The labels of what the provider makes. Operators select by them, and Pods outlive their server.
const (
	labelManager      = "app.kubernetes.io/managed-by"
	labelInstallation = "muster/installation"
	labelCluster      = "muster/cluster"
	labelInstance     = "muster/instance"
	labelNode         = "muster/node"
	labelBusy         = "muster/busy"
	labelTask         = "muster/task"
	labelPool         = "muster/region"
	labelShare        = "muster/file-system"

	// annotationAddress has the address of the Service in front of a Pod.
	annotationAddress = "muster/address"
	// These two have where a Pod seeks the server, and the SHA-256 of the authority that it trusts.
	annotationServer    = "muster/server"
	annotationAuthority = "muster/authority"
)

// Provider is the provider.Provider for Kubernetes.
type Provider struct {
	options Options
	client  *client
	opened  time.Time
	*provider.ChangeFeed
	// synced is closed once the first try to watch the Pods has succeeded or failed.
	synced     chan struct{}
	syncedOnce sync.Once
	closed     <-chan struct{}
	stop       context.CancelFunc
	background sync.WaitGroup
	// networking orders changes to networks, and claiming those to claims.
	networking, claiming sync.Mutex
	owner                owner

	mu sync.Mutex
	// pods is what the watch has told up to version, and what Launch has made since, by id.
	pods    map[string]*pod
	version string
	// stale says why pods may be out of date.
	stale     error
	launching map[string]*launch
	// drained has the machines that are being emptied, by name.
	drained map[string]drainedMachine
	// secretOf has the name of each instance's Secret, by id, until it is terminated.
	secretOf map[string]string
	networks map[string]*network
	// shares has each pool's labels by name, and claimed the claim of each volume and share that is known to have one.
	shares  map[string]map[string][]byte
	claimed map[string]string
}

var (
	_ provider.ClusterProvider = (*Provider)(nil)
	_ provider.NameDirectory   = (*Provider)(nil)
	_ provider.EvictionGuard   = (*Provider)(nil)
	_ provider.LateShares      = (*Provider)(nil)
)

// Open adopts the installation's Pods. It does not need the API server, so that
// a server can start, and serve running nodes, while that is away.
func Open(ctx context.Context, options Options) (*Provider, error) {
	p, err := newProvider(options)
	if err != nil {
		return nil, err
	}
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.closed = ctx.Done()
	p.background.Go(func() { p.watchPods(ctx) })
	p.background.Go(func() { p.watchMachines(ctx) })
	p.background.Go(func() { p.tend(ctx) })
	return p, nil
}

func newProvider(options Options) (_ *Provider, err error) {
	if options.Installation == "" {
		return nil, errors.New("the Kubernetes provider needs an installation's id")
	}
	p := unconnected(options)
	p.client, err = newClient(options.Settings, &warnings{log: p.options.Log})
	return p, err
}

func unconnected(options Options) *Provider {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	return &Provider{
		options: options, opened: time.Now(), ChangeFeed: provider.NewChangeFeed(), synced: make(chan struct{}),
		pods: map[string]*pod{}, launching: map[string]*launch{}, secretOf: map[string]string{}, networks: map[string]*network{},
		shares: map[string]map[string][]byte{}, claimed: map[string]string{}, drained: map[string]drainedMachine{},
	}
}

// warnings logs each of the API server's warnings once.
type warnings struct {
	log  *slog.Logger
	told sync.Map
}

func (w *warnings) HandleWarningHeader(_ int, _, text string) {
	if _, told := w.told.LoadOrStore(text, true); !told {
		w.log.Warn("Kubernetes warns", "text", text)
	}
}

// Close stops watching. Instances keep running, and tasks are killed.
func (p *Provider) Close() error {
	p.stop()
	p.background.Wait()
	return nil
}

// Capabilities implements provider.Provider.
func (p *Provider) Capabilities() provider.Capabilities {
	return provider.Capabilities{
		Architecture: p.options.Settings.Architecture, LaunchesLater: true, AgentsResolveNames: true, SignalsInterruptions: true,
	}
}

func (p *Provider) announceChange() { p.Announce(provider.AllClusters) }

// own returns some labels together with those of everything that the provider makes.
func (p *Provider) own(more labels.Set) labels.Set {
	all := labels.Set{labelManager: "muster", labelInstallation: p.options.Installation}
	maps.Copy(all, more)
	return all
}

func (p *Provider) meta(name string, more labels.Set) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: p.own(more)}
}

// podName has no hyphen within the instance's id. EKS's network policy agent takes
// Pods whose names agree up to the last hyphen for replicas, and gives them the
// sum of their policies, which would join all clusters' networks.
func podName(network, instanceID string) string {
	return objectName(network, strings.ReplaceAll(instanceID, "-", ""))
}

// objectName spells one of Muster's ids or host names as Kubernetes requires.
func objectName(parts ...string) string {
	return strings.ToLower(strings.ReplaceAll(strings.Join(parts, "-"), "_", "-"))
}
