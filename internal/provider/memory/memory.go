// Package memory is a provider whose instances are only records, with faults
// that a test can inject. By default everything happens at once. With Delays it is
// as slow as a cloud, by the clock of package time, which testing/synctest can drive.
package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
)

// Options configures a Provider. The zero value is a host without limits.
type Options struct {
	// Capabilities is reported, with LiveShares, and x86_64 for an empty
	// Architecture. A Capacity that is not zero is enforced.
	Capabilities provider.Capabilities
	// Delays also set LaunchesLater, StartTimeout, TerminationTimeout and ListingLag of the Capabilities.
	Delays Delays
	// CallsPerSecond is how many calls to Launch, Get, List and Terminate are carried
	// out in one second of the clock. The rest fail with ErrThrottled. Zero is no limit.
	CallsPerSecond int
	// Endpoint defaults to a URL that leads nowhere.
	Endpoint string
	// OnLaunch and OnTerminate, if set, are called once for each instance, when its launch
	// or termination has been accepted and before the method returns. They may call the provider.
	OnLaunch, OnTerminate func(provider.Spec)
	// OnTask stands in for a task's program, and must return once its context
	// ends. Without it, every task succeeds at once.
	OnTask func(context.Context, provider.Task) provider.Exit
}

// Delays are how long things take after the call that asked for them has returned.
type Delays struct {
	// Boot is how long an instance has no Address.
	Boot time.Duration
	// Termination is how long an instance goes on existing, with its host name and its capacity.
	Termination time.Duration
	// Listing is how long List takes to show any change.
	Listing time.Duration
}

// Faults are errors that calls return, for as long as they are set.
type Faults struct {
	// Launch fails a new launch, which starts nothing. Use
	// provider.ErrNoCapacity for a full host.
	Launch error
	// AfterLaunch is returned by a new launch that did start its instance, as
	// when a reply is lost.
	AfterLaunch error
	// List fails List, Get and ListStorage.
	List error
	// Terminate fails a termination, which leaves the instance as it was.
	Terminate error
	// Shares fails EnsureShare, RenameStorage and DeleteShare, which change nothing.
	Shares error
	// Task fails RunTask, which starts nothing.
	Task error
}

// Provider is the in-memory provider.Provider.
type Provider struct {
	options Options
	*provider.ChangeFeed

	mu          sync.Mutex
	faults      Faults
	networks    map[string]*network
	instances   map[string]*instance
	listing     listing
	throttle    throttle
	volumes     map[string]bool
	shares      map[[2]string]provider.Share // by pool and name
	lastAddress netip.Addr
}

var _ provider.ClusterProvider = (*Provider)(nil)

type network struct {
	size  int
	hosts []string
	// named is the set of hosts, and holders has the id of the instance with each name in use.
	named   map[string]bool
	holders map[string]string
	// addresses has every name that was ever launched.
	addresses map[string]netip.Addr
}

// New returns a provider with nothing in it.
func New(options Options) *Provider {
	options.Capabilities.TerminationTimeout = cmp.Or(options.Capabilities.TerminationTimeout, options.Delays.Termination*5/2)
	options.Capabilities.Architecture = cmp.Or(options.Capabilities.Architecture, "x86_64")
	options.Endpoint = cmp.Or(options.Endpoint, "http://muster.invalid")
	if options.Delays.Boot > 0 {
		options.Capabilities.LaunchesLater = true
		options.Capabilities.StartTimeout = cmp.Or(options.Capabilities.StartTimeout, max(3*options.Delays.Boot, time.Minute))
	}
	options.Capabilities.LiveShares = true
	options.Capabilities.ListingLag = max(options.Capabilities.ListingLag, options.Delays.Listing)
	return &Provider{
		listing:     listing{shown: map[string]provider.Instance{}},
		throttle:    throttle{limit: options.CallsPerSecond},
		options:     options,
		ChangeFeed:  provider.NewChangeFeed(),
		networks:    map[string]*network{},
		instances:   map[string]*instance{},
		volumes:     map[string]bool{},
		shares:      map[[2]string]provider.Share{},
		lastAddress: netip.AddrFrom4([4]byte{10, 0, 0, 0}),
	}
}

// SetFaults replaces the faults. The zero value clears them.
func (p *Provider) SetFaults(faults Faults) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = faults
}

// Network returns a network as it was last ensured.
func (p *Provider) Network(id string) (provider.Network, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := p.networks[id]; n != nil {
		return provider.Network{ClusterID: id, Size: n.size, Hosts: slices.Clone(n.hosts)}, true
	}
	return provider.Network{}, false
}

// Capabilities implements provider.Provider.
func (p *Provider) Capabilities() provider.Capabilities { return p.options.Capabilities }

// Endpoint implements provider.Provider.
func (p *Provider) Endpoint() string { return p.options.Endpoint }

// EnsureNetwork implements provider.Provider.
func (p *Provider) EnsureNetwork(_ context.Context, want provider.Network) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := cmp.Or(p.networks[want.ClusterID], &network{size: want.Size, holders: map[string]string{}, addresses: map[string]netip.Addr{}})
	if want.Size != n.size {
		return fmt.Errorf("network %s has size %d, which cannot change to %d", want.ClusterID, n.size, want.Size)
	}
	if len(want.Hosts) > n.size {
		return fmt.Errorf("network %s has %d host names, more than its size of %d", want.ClusterID, len(want.Hosts), n.size)
	}
	n.hosts, n.named = slices.Clone(want.Hosts), map[string]bool{}
	for _, host := range n.hosts {
		n.named[host] = true
	}
	p.networks[want.ClusterID] = n
	return nil
}

// DeleteNetwork implements provider.Provider.
func (p *Provider) DeleteNetwork(_ context.Context, id string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, inst := range p.instances {
		if inst.ClusterID == id {
			return fmt.Errorf("network %s still has instance %s; terminate it first", id, inst.ID)
		}
	}
	delete(p.networks, id)
	return nil
}

// RunTask implements provider.Provider.
func (p *Provider) RunTask(ctx context.Context, task provider.Task) (provider.Exit, error) {
	p.mu.Lock()
	err := cmp.Or(ctx.Err(), p.faults.Task)
	p.mu.Unlock()
	if len(task.Command) == 0 || task.MemoryMiB <= 0 {
		err = errors.New("a task needs a command and a limit on its memory")
	}
	if err != nil || p.options.OnTask == nil {
		return provider.Exit{}, err
	}
	return p.options.OnTask(ctx, task), nil
}
