// Package memory is a provider whose instances are only records, with faults
// that a test can inject. It starts no goroutine and reads no clock.
package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/muster-hpc/muster/internal/provider"
)

// Options configures a Provider. The zero value is a host without limits.
type Options struct {
	// Capabilities is reported, with x86_64 for an empty Architecture. A
	// Capacity that is not zero is enforced.
	Capabilities provider.Capabilities
	// Endpoint defaults to a URL that leads nowhere.
	Endpoint string
	// OnLaunch and OnTerminate, if set, are called once for each instance,
	// after the change and before the method returns. They may call the provider.
	OnLaunch, OnTerminate func(provider.Spec)
	// OnTask stands in for a task's program, and must return once its context
	// ends. Without it, every task succeeds at once.
	OnTask func(context.Context, provider.Task) provider.Exit
}

// Faults are errors that calls return, for as long as they are set.
type Faults struct {
	// Launch fails a new launch, which starts nothing. Use
	// provider.ErrNoCapacity for a full host.
	Launch error
	// AfterLaunch is returned by a new launch that did start its instance, as
	// when a reply is lost.
	AfterLaunch error
	List        error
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

type instance struct {
	provider.Instance
	spec provider.Spec
}

// New returns a provider with nothing in it.
func New(options Options) *Provider {
	options.Capabilities.Architecture = cmp.Or(options.Capabilities.Architecture, "x86_64")
	options.Endpoint = cmp.Or(options.Endpoint, "http://muster.invalid")
	return &Provider{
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

// Crash ends an instance's first process, and reports whether it was running.
func (p *Provider) Crash(id string, code int) bool { return p.End(id, provider.Exit{Code: code}) }

// End is Crash with output.
func (p *Provider) End(id string, exit provider.Exit) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	inst := p.instances[id]
	if inst == nil || inst.Exit != nil {
		return false
	}
	inst.Exit = &exit
	p.Announce(inst.ClusterID)
	return true
}

// Spec returns what a listed instance was launched with.
func (p *Provider) Spec(id string) (provider.Spec, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if inst := p.instances[id]; inst != nil {
		return inst.spec, true
	}
	return provider.Spec{}, false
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

// Volumes returns the names of the volumes that exist, sorted.
func (p *Provider) Volumes() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.volumes))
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

// Launch implements provider.Provider.
func (p *Provider) Launch(_ context.Context, spec provider.Spec) (provider.Instance, error) {
	launched, started, err := p.launch(spec)
	if started && p.options.OnLaunch != nil {
		p.options.OnLaunch(spec)
	}
	if err != nil {
		return provider.Instance{}, fmt.Errorf("launch %s: %w", spec.ID, err)
	}
	return launched, nil
}

func (p *Provider) launch(spec provider.Spec) (launched provider.Instance, started bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if inst := p.instances[spec.ID]; inst != nil {
		return inst.Instance, false, nil
	}
	if err := cmp.Or(p.admit(spec), p.faults.Launch); err != nil {
		return launched, false, err
	}
	addresses := p.networks[spec.ClusterID].addresses
	if !addresses[spec.Hostname].IsValid() {
		p.lastAddress = p.lastAddress.Next()
		addresses[spec.Hostname] = p.lastAddress
	}
	for _, mount := range spec.Mounts {
		if mount.Volume != "" {
			p.volumes[mount.Volume] = true
		}
	}
	launched = provider.Instance{ID: spec.ID, ClusterID: spec.ClusterID, Hostname: spec.Hostname, Address: addresses[spec.Hostname]}
	p.instances[spec.ID], p.networks[spec.ClusterID].holders[spec.Hostname] = &instance{launched, spec}, spec.ID
	return launched, true, p.faults.AfterLaunch
}

func (p *Provider) admit(spec provider.Spec) error {
	switch n := p.networks[spec.ClusterID]; {
	case spec.ID == "" || len(spec.Command) == 0:
		return errors.New("an instance needs an id and a command")
	case n == nil:
		return fmt.Errorf("network %q does not exist", spec.ClusterID)
	case !n.named[spec.Hostname]:
		return fmt.Errorf("host name %q is not one of network %s's", spec.Hostname, spec.ClusterID)
	case n.holders[spec.Hostname] != "":
		return fmt.Errorf("host name %s is taken by instance %s", spec.Hostname, n.holders[spec.Hostname])
	}
	all, need := p.options.Capabilities.Capacity, spec.Limits
	if all == (provider.Resources{}) {
		return nil
	}
	for _, other := range p.instances {
		need.CPUs += other.spec.Limits.CPUs
		need.MemoryMiB += other.spec.Limits.MemoryMiB
	}
	if need.CPUs > all.CPUs || need.MemoryMiB > all.MemoryMiB {
		return provider.ErrNoCapacity
	}
	return nil
}

// List implements provider.Provider. Instances come in order of id.
func (p *Provider) List(_ context.Context, clusterID string) ([]provider.Instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.faults.List != nil {
		return nil, p.faults.List
	}
	list := slices.Grow([]provider.Instance(nil), len(p.instances))
	for _, id := range slices.Sorted(maps.Keys(p.instances)) {
		if inst := p.instances[id]; clusterID == provider.AllClusters || inst.ClusterID == clusterID {
			list = append(list, inst.Instance)
		}
	}
	return list, nil
}

// Get implements provider.Provider.
func (p *Provider) Get(_ context.Context, id string) (provider.Instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.faults.List != nil {
		return provider.Instance{}, p.faults.List
	}
	if inst := p.instances[id]; inst != nil {
		return inst.Instance, nil
	}
	return provider.Instance{}, provider.ErrNotFound
}

// Terminate implements provider.Provider.
func (p *Provider) Terminate(_ context.Context, id string) error {
	p.mu.Lock()
	inst, err := p.instances[id], p.faults.Terminate
	if err == nil && inst != nil {
		delete(p.instances, id)
		delete(p.networks[inst.ClusterID].holders, inst.Hostname)
	}
	p.mu.Unlock()
	if err == nil && inst != nil && p.options.OnTerminate != nil {
		p.options.OnTerminate(inst.spec)
	}
	if err == nil && inst == nil {
		return provider.ErrNotFound
	}
	return err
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

// DeleteVolume implements provider.Provider. It fails while an instance has the volume.
func (p *Provider) DeleteVolume(_ context.Context, name string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, inst := range p.instances {
		if slices.ContainsFunc(inst.spec.Mounts, func(m provider.Mount) bool { return m.Volume == name }) {
			return fmt.Errorf("volume %s is attached to instance %s; terminate it first", name, inst.ID)
		}
	}
	delete(p.volumes, name)
	return nil
}

// Share returns a share as it was last ensured.
func (p *Provider) Share(pool, name string) (provider.Share, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	share, ok := p.shares[[2]string{pool, name}]
	return share, ok
}

// EnsureShare implements provider.Provider.
func (p *Provider) EnsureShare(_ context.Context, share provider.Share) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if share.Pool == "" || share.Name == "" {
		return errors.New("a share needs a pool and a name")
	}
	if p.faults.Shares == nil {
		p.shares[[2]string{share.Pool, share.Name}] = share
	}
	return p.faults.Shares
}

// DeleteShare implements provider.Provider.
func (p *Provider) DeleteShare(_ context.Context, pool, name string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.faults.Shares == nil {
		delete(p.shares, [2]string{pool, name})
	}
	return p.faults.Shares
}
