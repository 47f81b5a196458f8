// Package local runs instances as runc containers on this machine.
//
// This package decides: addresses, firewall rules and each container's
// specification. Package supervisor carries the decisions out, in a process that
// outlives the server. docs/reference/local-provider.md describes the whole.
package local

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/cores"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// Egress says what instances can reach beyond their network and the API.
type Egress string

const (
	// EgressNAT lets instances out as the host, though not to the host itself.
	EgressNAT Egress = "nat"
	// EgressNone leaves instances no way out.
	EgressNone Egress = "none"
)

// apiPort is where instances reach the API on the gateway address.
const apiPort = 8470

// privateMode keeps the host's users from the socket, the disks and the volumes.
const privateMode = 0o700

// Options configures a Provider.
type Options struct {
	// Dir is this installation's folder for the provider.
	Dir string
	// Binary is Muster's executable. A copy runs the supervisor and is bound into
	// every instance.
	Binary string
	// SupervisorArgs are the arguments that make Binary call RunSupervisor. Dir is appended.
	SupervisorArgs []string
	Egress         Egress
	// Range is the /16 for instances' addresses. If it is zero, a free one is found.
	Range netip.Prefix
	// Overcommit allows launches whose Limits together pass the host's Capacity.
	Overcommit bool
	// Ports are the host's addresses that Publish may name.
	Ports []Port
	// Peers are other machines that reach every instance and are reached by it, under either Egress.
	Peers []netip.Addr
	// Home is a directory of the operator's that stands in for every volume at
	// nodepath.Home. Instances' ordinary users then have the host's ids.
	Home string
	// GPUs are CDI devices, each for one instance at a time. With none,
	// instances launch without the GPUs that they ask for.
	GPUs []string
	// Rootfs finds an image's files.
	Rootfs func(ctx context.Context, imageID string) (Rootfs, error)
	Log    *slog.Logger
}

// Rootfs is an image on disk.
type Rootfs struct {
	// Layers are the overlay's lower folders, top first, with owners already
	// shifted as package idmap says.
	Layers []string
	// LockFile, if set, has a shared flock on it while an instance exists.
	LockFile string
}

// Provider is the local provider.Provider.
type Provider struct {
	options  Options
	dir      supervisor.Dir
	capacity provider.Resources
	topology cores.Topology
	listener *listener
	*provider.ChangeFeed
	terminations terminations
	// sharing is held through each change to a pool of shares.
	sharing sync.Mutex
	// erasing lets only one goroutine at a time erase the files of deleted shares.
	erasing sync.Mutex

	// mu guards the rest. It is never held while waiting for a launch or a termination.
	mu     sync.Mutex
	closed bool
	// session is nil from a supervisor's death until the next call.
	session *supervisor.Session
	info    supervisor.Info
	plan    addressPlan
	// launching has the launches that the supervisor may not list yet.
	launching map[*supervisor.Instance]bool
}

var _ provider.ClusterProvider = (*Provider)(nil)

// Open starts the installation's supervisor, or adopts the running one with its
// instances. A changed Egress takes effect on them at once.
func Open(ctx context.Context, options Options) (*Provider, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	dir, err := supervisor.ResolveDir(options.Dir)
	if err != nil {
		return nil, err
	}
	if err := makeFolder(string(dir), privateMode); err != nil {
		return nil, err
	}
	capacity, err := hostCapacity()
	if err != nil {
		return nil, err
	}
	topology, err := hostTopology()
	if err != nil {
		return nil, err
	}
	plan, err := loadPlan(dir)
	if err != nil {
		return nil, err
	}
	if err := installBinary(options.Binary, dir.Binary()); err != nil {
		return nil, fmt.Errorf("copy Muster's executable: %w", err)
	}
	p := &Provider{
		options: options, dir: dir, capacity: capacity, topology: topology, plan: plan,
		listener:     newListener(),
		ChangeFeed:   provider.NewChangeFeed(),
		terminations: terminations{lastErr: map[string]error{}},
		launching:    map[*supervisor.Instance]bool{},
	}
	if _, err := p.connect(ctx); err != nil {
		return nil, err
	}
	go p.eraseDeletedShares()
	return p, nil
}

func hostCapacity() (provider.Resources, error) {
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		return provider.Resources{}, fmt.Errorf("read the host's memory size: %w", err)
	}
	return provider.Resources{CPUs: runtime.NumCPU(), MemoryMiB: int(host.Totalram * uint64(host.Unit) >> 20)}, nil
}

// Close disconnects from the supervisor and closes Listener. Instances keep running, and tasks are killed.
func (p *Provider) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.session != nil {
		p.session.Close()
		p.session = nil
	}
	return p.listener.Close()
}

// untilClosed returns a context that also ends when the provider is closed.
func (p *Provider) untilClosed(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	go func() {
		select {
		case <-p.listener.closed:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// RunSupervisor is the main function of the supervisor process. It returns only on failure.
func RunSupervisor(dir string) error { return supervisor.Run(supervisor.Dir(dir)) }

// Shutdown ends the supervisor and every instance, and removes all that they had on
// the host and on disk, except volumes, shares and the record of addresses. It
// needs no server, works after any crash, and is harmless when nothing is there.
func Shutdown(ctx context.Context, dir string) error {
	resolved, err := supervisor.ResolveDir(dir)
	if err != nil {
		return err
	}
	// The rules stay for as long as an instance might.
	if err := supervisor.Stop(ctx, resolved); err != nil {
		return err
	}
	return removeHostRules(ctx, resolved)
}

// Capabilities implements provider.Provider.
func (p *Provider) Capabilities() provider.Capabilities {
	p.mu.Lock()
	defer p.mu.Unlock()
	architecture := runtime.GOARCH
	if architecture == "amd64" {
		architecture = "x86_64"
	}
	sizes := p.info.Sized()
	return provider.Capabilities{
		Cgroups: p.info.Cgroups || sizes.CgroupsV1, CgroupsV1: sizes.CgroupsV1, OwnCores: sizes.Cpusets, SizedDisks: sizes.Disks,
		Architecture: architecture, Capacity: p.capacity, LiveShares: true, HostFolders: true,
	}
}

// Endpoint implements provider.Provider.
func (p *Provider) Endpoint() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return "http://" + netip.AddrPortFrom(supervisor.Gateway(p.info.Range), apiPort).String()
}

// Listener accepts the connections that instances and tasks make to Endpoint, also after
// the supervisor has been replaced.
func (p *Provider) Listener() net.Listener { return p.listener }
