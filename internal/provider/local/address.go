package local

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/bits"
	"net/netip"
	"os"
	"slices"

	"github.com/muster-hpc/muster/internal/lib/nameserver"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

const (
	rangeBits = 16
	rangeSize = 1 << (32 - rangeBits)
	// Unless the operator chooses, a range is 10.N.0.0/16 with N among these.
	firstRange, rangeCount = 200, 50
	// reserved addresses at the start of a range are for the host and the gateway.
	reserved = 256
	// firstHost follows a subnet's own address and its router's.
	firstHost      = 2
	maxNetworkSize = 16384

	planFile = "addresses.json"
)

// addressPlan is the durable record of who has which address. It holds offsets
// into the range, so it stays good if the range has to change.
type addressPlan struct {
	Range    netip.Prefix      `json:"range"`
	Networks map[string]subnet `json:"networks"`
}

// subnet is one network's part of the range.
type subnet struct {
	// Size is the most host names that the network may have.
	Size int `json:"size"`
	// Start is the offset of its first address, and Span how many addresses it has.
	Start int `json:"start"`
	Span  int `json:"span"`
	// Hosts has the offset of each name's address.
	Hosts map[string]int `json:"hosts"`
}

func loadPlan(dir supervisor.Dir) (addressPlan, error) {
	plan := addressPlan{Networks: map[string]subnet{}}
	data, err := os.ReadFile(dir.Join(planFile))
	if errors.Is(err, fs.ErrNotExist) {
		return plan, nil
	} else if err != nil {
		return plan, err
	}
	if err := json.Unmarshal(data, &plan); err != nil {
		return plan, fmt.Errorf("%s is damaged; run `muster down` and delete it: %w", dir.Join(planFile), err)
	}
	return plan, nil
}

func (plan addressPlan) save(dir supervisor.Dir) error {
	data, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	return replaceFile(dir.Join(planFile), bytes.NewReader(data), 0o600)
}

// with returns a plan that has network. Names keep their addresses, and so do
// instances whose names have left Hosts.
func (plan addressPlan) with(network provider.Network, instances []supervisor.Instance) (addressPlan, error) {
	old, exists := plan.Networks[network.ClusterID]
	if !exists {
		var err error
		old, err = plan.freeSubnet(network.Size)
		if err != nil {
			return plan, err
		}
	}
	if old.Size != network.Size {
		return plan, fmt.Errorf("network %s has size %d, which cannot change to %d", network.ClusterID, old.Size, network.Size)
	}

	// An instance keeps its address from others even if its name is no longer wanted.
	known := maps.Clone(old.Hosts)
	taken := map[int]bool{}
	for _, instance := range instances {
		if instance.Network == network.ClusterID {
			known[instance.Hostname] = offsetOf(instance.Address)
			taken[offsetOf(instance.Address)] = true
		}
	}
	// Names that have an address keep it, and then each new name gets the lowest that is free.
	next := old
	next.Hosts = map[string]int{}
	for _, host := range network.Hosts {
		if offset, ok := known[host]; ok {
			next.Hosts[host], taken[offset] = offset, true
		}
	}
	free := next.Start + firstHost
	for _, host := range network.Hosts {
		if _, ok := next.Hosts[host]; ok {
			continue
		}
		for taken[free] {
			free++
		}
		if broadcast := next.Start + next.Span - 1; free >= broadcast {
			return plan, fmt.Errorf("network %s has no address for %s until instances with former names are terminated",
				network.ClusterID, host)
		}
		next.Hosts[host], taken[free] = free, true
	}
	plan.Networks = maps.Clone(plan.Networks)
	plan.Networks[network.ClusterID] = next
	return plan, nil
}

func (plan addressPlan) without(id string) addressPlan {
	plan.Networks = maps.Clone(plan.Networks)
	delete(plan.Networks, id)
	return plan
}

// freeSubnet finds a part of the range for a new network. It leaves room for half
// as many names again, since an instance can outlast its name.
func (plan addressPlan) freeSubnet(size int) (subnet, error) {
	span := 1 << bits.Len(uint(firstHost+size+size/2))
	others := slices.Collect(maps.Values(plan.Networks))
	for start := max(reserved, span); start+span <= rangeSize; start += span {
		if !slices.ContainsFunc(others, func(s subnet) bool { return s.Start < start+span && start < s.Start+s.Span }) {
			return subnet{Size: size, Start: start, Span: span, Hosts: map[string]int{}}, nil
		}
	}
	return subnet{}, fmt.Errorf("%w: %s has no room for a network of %d hosts; delete a cluster or use a smaller size",
		provider.ErrNoCapacity, plan.Range, size)
}

// has reports whether the subnet is as network wants it already.
func (s subnet) has(network provider.Network) bool {
	return s.Size == network.Size && len(s.Hosts) == len(network.Hosts) &&
		!slices.ContainsFunc(network.Hosts, func(host string) bool { return s.Hosts[host] == 0 })
}

// topology is the plan as the supervisor takes it.
func (plan addressPlan) topology(claimed netip.Prefix, peers []netip.Addr, way wayOut) supervisor.Topology {
	var networks []supervisor.Network
	for _, id := range slices.Sorted(maps.Keys(plan.Networks)) {
		s := plan.Networks[id]
		network := supervisor.Network{
			ID:     id,
			Bridge: fmt.Sprintf("%s%d", bridgePrefix, s.Start),
			Subnet: netip.PrefixFrom(addressAt(claimed, s.Start), 32-bits.TrailingZeros(uint(s.Span))),
			Hosts:  map[string]netip.Addr{},
		}
		for host, offset := range s.Hosts {
			network.Hosts[host] = addressAt(claimed, offset)
		}
		network.Rules = networkRules(network)
		networks = append(networks, network)
	}
	return supervisor.Topology{
		Networks: networks, Egress: way != noWayOut, Peers: peers, Routed: len(peers) > 0, Rules: routerRules(claimed, peers, way),
	}
}

func addressAt(claimed netip.Prefix, offset int) netip.Addr {
	octets := claimed.Addr().As4()
	return netip.AddrFrom4([4]byte{octets[0], octets[1], byte(offset >> 8), byte(offset)})
}

func offsetOf(address netip.Addr) int {
	octets := address.As4()
	return int(octets[2])<<8 | int(octets[3])
}

// candidateRanges lists the ranges that a new supervisor may claim, best first.
func (p *Provider) candidateRanges(ctx context.Context) ([]netip.Prefix, error) {
	if p.options.Range.IsValid() {
		return []netip.Prefix{p.options.Range}, nil
	}
	var ranges []netip.Prefix
	if p.plan.Range.IsValid() {
		ranges = append(ranges, p.plan.Range)
	}
	for i := range rangeCount {
		n := firstRange + (int(p.dir.Hash()[0])+i)%rangeCount
		ranges = append(ranges, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(n)}), rangeBits))
	}
	used, err := hostPrefixes(ctx)
	return slices.DeleteFunc(ranges, func(r netip.Prefix) bool { return slices.ContainsFunc(used, r.Overlaps) }), err
}

// hostPrefixes returns the addresses that the host has a use for. Installations'
// ranges are left out: the supervisor skips those that are taken, and one may be
// that of our own dead supervisor, which is about to be free.
func hostPrefixes(ctx context.Context) ([]netip.Prefix, error) {
	routes, installations, err := supervisor.HostRoutes(ctx)
	if err != nil {
		return nil, err
	}
	var used []netip.Prefix
	for _, server := range nameserver.HostResolvers() {
		used = append(used, netip.PrefixFrom(server.Addr(), server.Addr().BitLen()))
	}
	for _, route := range routes {
		// Anything wider than a /8 is a default route, or a VPN's half of one.
		if prefix, err := netip.ParsePrefix(route.Dst.String()); err == nil && prefix.Bits() >= 8 && !installations[route.LinkIndex] {
			used = append(used, prefix)
		}
	}
	return used, nil
}
