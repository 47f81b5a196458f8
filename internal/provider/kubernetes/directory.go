package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/provider"
)

// Directory implements provider.NameDirectory. It answers while the API server is away, from what was last known.
func (p *Provider) Directory(ctx context.Context, instanceID string, address netip.Addr) (provider.Directory, error) {
	asker := p.pods.get(instanceID)
	if asker == nil {
		return provider.Directory{}, fmt.Errorf("the Pod %s is not known", instanceID)
	}
	if _, err := p.findNetwork(ctx, asker.clusterID); err != nil {
		return provider.Directory{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.networks[asker.clusterID] // EnsureNetwork may have replaced the one that was found
	if n == nil {
		return provider.Directory{}, errNoNetwork
	}
	// A kubelet may report a Pod's address only after its first job has started.
	notes := p.notesOf(asker)
	if address.Is4() && !asker.address.IsValid() && !notes.reportedAddress.IsValid() {
		notes.reportedAddress = address
		p.invalidateDirectory(asker.clusterID)
	}
	if n.directory.Hosts == nil {
		n.directory = p.buildDirectory(asker.clusterID, n.hosts)
	}
	directory := n.directory
	directory.Dismissed = asker.terminating
	return directory, nil
}

// buildDirectory must be called with p.mu held.
func (p *Provider) buildDirectory(clusterID string, hostnames []string) provider.Directory {
	hosts := make(map[string]netip.Addr, len(hostnames))
	for _, hostname := range hostnames {
		hosts[hostname] = netip.Addr{}
	}
	for _, known := range p.pods.inCluster(clusterID) {
		if !known.ended {
			hosts[known.hostname] = cmp.Or(known.address, p.notesOf(known).reportedAddress)
		}
	}
	return provider.Directory{Version: ids.Hex(16), Hosts: hosts}
}

// invalidateDirectory has the next call of Directory build a cluster's anew. The caller holds p.mu.
func (p *Provider) invalidateDirectory(clusterID string) {
	if n := p.networks[clusterID]; n != nil {
		n.directory = provider.Directory{}
	}
}
