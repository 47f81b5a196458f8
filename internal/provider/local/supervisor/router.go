package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/lib/reaper"
)

// router is the real networking: a network namespace with one bridge for each
// cluster's network, which routes between those, the host and the way out.
type router struct {
	dir       Dir
	reaper    *reaper.Reaper
	namespace *namespace
	// topology is the last one applied in full.
	topology atomic.Pointer[Topology]
	// disconnecting keeps a burst of terminations from filling the kernel's queue for changes to links, in which launches wait too.
	disconnecting semaphore

	// mu guards the rest, and is held through each change to it.
	mu      sync.Mutex
	claimed netip.Prefix
	rules   ruleset
	slirp   *slirp
	bridges map[string]netip.Prefix
	peers   []netip.Addr
	// guarding is true once the host's addresses are followed, and guarded has those that are refused.
	guarding bool
	guarded  []string
}

func newRouter(dir Dir, children *reaper.Reaper) (*router, error) {
	ns, err := newNamespace()
	if err != nil {
		return nil, err
	}
	r := &router{dir: dir, reaper: children, namespace: ns, disconnecting: newSemaphore(), bridges: map[string]netip.Prefix{}}
	r.topology.Store(&Topology{})
	return r, ns.do(func() error {
		return errors.Join(
			setSysctl("ipv4/ip_forward", "1"),
			setSysctl("ipv4/icmp_ratelimit", "0"), // every refusal is prompt
			setSysctl("ipv6/conf/default/disable_ipv6", "1"),
			setSysctl("bridge/bridge-nf-call-iptables", "0"), // spares MPI traffic the firewall
			netlink.LinkSetUp(named("lo")))
	})
}

// setSysctl passes over a setting of a feature that the kernel lacks.
func setSysctl(name, value string) error {
	err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// claim links the router to the host with the first of ranges that no other
// installation has. Once it has a range, it returns that.
func (r *router) claim(ranges []netip.Prefix) (netip.Prefix, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.claimed.IsValid() {
		return r.claimed, nil
	}
	if idmap.Rootless() && len(ranges) > 0 {
		if err := r.claimRootless(ranges[0]); err != nil {
			return netip.Prefix{}, err
		}
		r.claimed = ranges[0]
		return r.claimed, nil
	}
	for _, candidate := range ranges {
		link := &netlink.Veth{
			LinkAttrs: linkAttrs(HostLink(candidate), r.dir.linkMAC()),
			PeerName:  Uplink, PeerNamespace: netlink.NsFd(r.namespace.fd()), PeerTxQLen: -1,
		}
		err := netlink.LinkAdd(link)
		if errors.Is(err, unix.EEXIST) {
			continue
		}
		if err != nil {
			return netip.Prefix{}, fmt.Errorf("make link %s: %w", link.Name, err)
		}
		if err := r.route(link, candidate); err != nil {
			return netip.Prefix{}, errors.Join(fmt.Errorf("route %s: %w", candidate, err), netlink.LinkDel(link))
		}
		r.claimed = candidate
		return candidate, nil
	}
	if len(ranges) == 1 {
		return netip.Prefix{}, fmt.Errorf("another installation has the address range %s; choose a different one", ranges[0])
	}
	return netip.Prefix{}, errors.New("the host's routes and other installations leave no address range free; choose a /16 in the settings")
}

// claimRootless makes no link to the host, which only root could. Any range will therefore do.
func (r *router) claimRootless(claimed netip.Prefix) error {
	return r.namespace.do(func() error {
		if err := addAddress(named("lo"), netip.PrefixFrom(Gateway(claimed), 32)); err != nil {
			return err
		}
		if err := netlink.RouteReplace(&netlink.Route{Dst: ipNet(claimed), Type: unix.RTN_UNREACHABLE}); err != nil {
			return err
		}
		return serveDNS(claimed, r.topology.Load)
	})
}

// route addresses both ends of the link between the host and the router, and starts the name server.
func (r *router) route(hostLink netlink.Link, claimed netip.Prefix) error {
	host, gateway := HostAddress(claimed), Gateway(claimed)
	if err := setSysctl("ipv6/conf/"+hostLink.Attrs().Name+"/disable_ipv6", "1"); err != nil {
		return err
	}
	if err := bringUp(hostLink, netip.PrefixFrom(host, 30)); err != nil {
		return err
	}
	if err := netlink.RouteAdd(&netlink.Route{Dst: ipNet(claimed), Gw: gateway.AsSlice(), Src: host.AsSlice()}); err != nil {
		return err
	}
	return r.namespace.do(func() error {
		if err := bringUp(named(Uplink), netip.PrefixFrom(gateway, 30)); err != nil {
			return err
		}
		// Without this, unused addresses would bounce between router and host.
		if err := netlink.RouteReplace(&netlink.Route{Dst: ipNet(claimed), Type: unix.RTN_UNREACHABLE}); err != nil {
			return err
		}
		return serveDNS(claimed, r.topology.Load)
	})
}

func (r *router) listen(address netip.AddrPort) (*net.TCPListener, error) {
	return r.namespace.listen(address)
}

// isolate makes a namespace that has no link to anything. It needs no firewall, and no setting can open a way out of it.
func (*router) isolate(address netip.AddrPort) (*namespace, *net.TCPListener, error) {
	ns, err := newNamespace()
	if err != nil {
		return nil, nil, err
	}
	var listener *net.TCPListener
	err = ns.do(func() error { return bringUp(named("lo"), netip.PrefixFrom(address.Addr(), address.Addr().BitLen())) })
	if err == nil {
		listener, err = ns.listen(address)
	}
	if err != nil {
		discard(ns.file)
		return nil, nil, err
	}
	return ns, listener, nil
}

func (r *router) network(id string) (Network, bool) { return r.topology.Load().network(id) }

// configure can be repeated, with any topology, after a failure.
func (r *router) configure(topology Topology) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.namespace.do(func() error {
		// Rules come first, so that nothing is ever connected without them.
		if err := r.setRules(topology); err != nil {
			return err
		}
		if err := r.setPeers(topology.Peers); err != nil {
			return err
		}
		return r.setBridges(topology.Networks)
	})
	if err != nil {
		return err
	}
	if err := r.setSlirp(topology.Egress); err != nil {
		return fmt.Errorf("set the way out: %w", err)
	}
	r.topology.Store(&topology)
	return nil
}

func (r *router) setBridges(networks []Network) error {
	for name, subnet := range r.bridges {
		if !slices.ContainsFunc(networks, func(n Network) bool { return n.Bridge == name && n.Subnet == subnet }) {
			if err := deleteLink(name); err != nil {
				return err
			}
			delete(r.bridges, name)
		}
	}
	for _, network := range networks {
		if _, exists := r.bridges[network.Bridge]; exists {
			continue
		}
		// A bridge without a MAC of its own takes a port's, and changes it as they go.
		bridge := &netlink.Bridge{LinkAttrs: linkAttrs(network.Bridge, macOf(network.Router()))}
		bridge.MTU = networkMTU
		err := netlink.LinkAdd(bridge)
		if err == nil {
			err = bringUp(bridge, netip.PrefixFrom(network.Router(), network.Subnet.Bits()))
		}
		if err != nil {
			return errors.Join(fmt.Errorf("make the bridge of network %s: %w", network.ID, err), deleteLink(network.Bridge))
		}
		r.bridges[network.Bridge] = network.Subnet
	}
	return nil
}

func (r *router) setPeers(peers []netip.Addr) error {
	if slices.Equal(peers, r.peers) {
		return nil
	}
	routeTo := func(peer netip.Addr) *netlink.Route {
		return &netlink.Route{Dst: ipNet(netip.PrefixFrom(peer, 32)), Gw: HostAddress(r.claimed).AsSlice()}
	}
	for _, peer := range r.peers {
		if slices.Contains(peers, peer) {
			continue
		}
		if err := netlink.RouteDel(routeTo(peer)); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("remove the route to %s: %w", peer, err)
		}
	}
	for _, peer := range peers {
		if err := netlink.RouteReplace(routeTo(peer)); err != nil {
			return fmt.Errorf("add a route to %s: %w", peer, err)
		}
	}
	r.peers = peers
	return nil
}

func (*router) namespaceOf(pid int) (*namespace, error) {
	return openNamespace(fmt.Sprintf("/proc/%d/ns/net", pid))
}

// connect gives an instance's namespace its link to a network.
func (r *router) connect(instance *namespace, network Network, address netip.Addr) error {
	// The MAC follows the address, so neighbours' caches fit a successor too.
	port := &netlink.Veth{
		LinkAttrs: linkAttrs(portName(address), nil),
		PeerName:  "eth0", PeerHardwareAddr: macOf(address), PeerNamespace: netlink.NsFd(instance.fd()), PeerTxQLen: -1,
	}
	port.MTU = networkMTU // of both ends
	eth0 := named(port.PeerName)
	// The address comes last, so that the instance cannot send until it is heard.
	for _, step := range []struct {
		in *namespace
		do func() error
	}{
		{r.namespace, func() error { return netlink.LinkAdd(port) }},
		{r.namespace, func() error { return netlink.LinkSetMaster(port, named(network.Bridge)) }},
		{r.namespace, func() error { return netlink.LinkSetUp(port) }},
		{instance, func() error { return netlink.LinkSetUp(eth0) }},
		{r.namespace, func() error { return awaitCarrier(port.Name, network.Bridge) }},
		{instance, func() error { return awaitCarrier(port.PeerName) }},
		{instance, func() error { return addAddress(eth0, netip.PrefixFrom(address, network.Subnet.Bits())) }},
		{instance, func() error { return netlink.RouteAdd(defaultRoute(network.Router())) }},
	} {
		err := step.in.do(step.do)
		if errors.Is(err, unix.EXFULL) {
			return noCapacityError("a Linux bridge, and so a network, holds at most 1023 instances")
		}
		if err != nil {
			return fmt.Errorf("connect to network %s: %w", network.ID, err)
		}
	}
	return nil
}

func (r *router) disconnect(address netip.Addr) error {
	r.disconnecting.acquire()
	defer r.disconnecting.release()
	return r.namespace.do(func() error { return deleteLink(portName(address)) })
}
