// Package kubernetes runs instances as Pods in one namespace.
//
// Writes go to the API server: launch.go makes a Pod, and terminate.go deletes it.
// Reads come from two informers, one of the installation's Pods (podcache.go) and one
// of Kubernetes' nodes (machines.go). Those are called machines here, as a node is Slurm's.
// What no event prompts is done by the timer in maintenance.go.
//
// The binary is also each node's first process, so this package keeps clear of client-go's
// clientset, scheme and generated informers, which register every API group at start.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/slurm"
)

// Provider is the provider.ClusterProvider for Kubernetes.
type Provider struct {
	options  Options
	client   *client
	pods     *podCache
	machines *informer[*machine]
	changes  *provider.ChangeFeed
	owner    owner
	opened   time.Time

	stop       context.CancelFunc
	closed     <-chan struct{}
	background sync.WaitGroup

	// instanceLocks lets only one launch or termination of an instance run at a time.
	instanceLocks keyedLock
	// networksMu orders changes to networks, and claimsMu those to claims. Both are held during calls to the API server.
	networksMu, claimsMu sync.Mutex

	// mu guards all that follows. It is never held during a call to the API server.
	mu sync.Mutex
	// notes has what is known of each Pod beyond what the Pod itself says.
	notes map[types.UID]*podNotes
	// launching has the host that each launch under way has reserved, by instance id.
	launching map[string]host
	// unconfirmed has, by instance id, the names of the Pods that may exist though their creation failed.
	unconfirmed map[string]string
	// secretOf has the name of each instance's or task's Secret, by id, until it is terminated.
	secretOf map[string]string
	networks map[string]*network
	// shares has each pool's labels by name.
	shares map[string]map[string][]byte
	// claimed has the claim of each volume and share that is known to have one.
	claimed map[string]string
	// taskChanged is closed, and replaced, whenever a task's Pod changes.
	taskChanged chan struct{}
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
	p.background.Go(func() { p.pods.informer.run(ctx) })
	p.background.Go(func() { p.machines.run(ctx) })
	p.background.Go(func() { p.runMaintenance(ctx) })
	return p, nil
}

// newProvider reads the kubeconfig, and starts nothing.
func newProvider(options Options) (*Provider, error) {
	if options.Installation == "" {
		return nil, errors.New("the Kubernetes provider needs an installation's id")
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	client, err := newClient(options.Settings, &warningLogger{log: options.Log})
	if err != nil {
		return nil, err
	}
	return newProviderWith(client, options)
}

func newProviderWith(client *client, options Options) (*Provider, error) {
	p := &Provider{
		options:     options,
		client:      client,
		changes:     provider.NewChangeFeed(),
		opened:      time.Now(),
		notes:       map[types.UID]*podNotes{},
		launching:   map[string]host{},
		unconfirmed: map[string]string{},
		secretOf:    map[string]string{},
		networks:    map[string]*network{},
		shares:      map[string]map[string][]byte{},
		claimed:     map[string]string{},
		taskChanged: make(chan struct{}),
	}
	var podsErr, machinesErr error
	p.pods, podsErr = p.newPodCache()
	p.machines, machinesErr = p.newMachineInformer()
	return p, errors.Join(podsErr, machinesErr)
}

// Close stops watching. Instances keep running, and tasks are killed.
func (p *Provider) Close() error {
	p.stop()
	p.background.Wait()
	return nil
}

// Capabilities implements provider.Provider. Get and List read one cache, so the listing has no lag.
func (p *Provider) Capabilities() provider.Capabilities {
	return provider.Capabilities{
		Architecture:  p.options.Settings.Architecture,
		LaunchesLater: true,
		// A Pod has its grace period, and one on a lost machine is removed by force only after that.
		TerminationTimeout: 5 * time.Minute,
		// pending.go fails a Pod that is stuck, and says why. One that is only slow, as during a
		// long pull, gets as long as Slurm waits for a node, or as the operator waits for a machine.
		StartTimeout:         max(slurm.ResumeTimeout, p.options.Settings.CapacityWait+troubleWait),
		AgentsResolveNames:   true,
		SignalsInterruptions: true,
	}
}

// Changes implements provider.Provider. It also gives AllClusters when the API server comes back.
func (p *Provider) Changes() <-chan string { return p.changes.Changes() }
