package provider

import (
	"context"
	"net/netip"
)

// Networks gives each cluster a private network, which must exist before its first launch.
type Networks interface {
	// Endpoint is the URL at which instances reach Muster's API.
	Endpoint() string

	// EnsureNetwork creates a network or brings it up to date. When it returns,
	// every name in Hosts resolves from every instance of the network, whether
	// or not an instance of that name runs. Repeats are harmless.
	EnsureNetwork(ctx context.Context, network Network) error

	// DeleteNetwork fails while the network has instances. A missing network
	// is not an error.
	DeleteNetwork(ctx context.Context, clusterID string) error
}

// Network is a cluster's private network. Its instances reach each other and Endpoint,
// and no instance of another network.
type Network struct {
	ClusterID string
	// Size is the most names that Hosts will ever hold. It cannot change.
	Size int
	// Hosts are the host names that instances may take.
	Hosts []string
}

// NameDirectory is what a provider has besides if its Capabilities say AgentsResolveNames.
type NameDirectory interface {
	// Directory is what an instance's agent answers look-ups from. Address is the
	// one that the instance says it has, and counts until the provider knows better.
	Directory(ctx context.Context, instanceID string, address netip.Addr) (Directory, error)
}

// Directory is the names of a network, as one of its instances is told them.
type Directory struct {
	// Version changes whenever Hosts does.
	Version string
	// Hosts has the zero address for a name that no instance has. It must not be changed.
	Hosts map[string]netip.Addr
	// Dismissed says that the instance is being terminated, and not just given notice.
	Dismissed bool
}

// Publisher is a provider that listens on addresses of the operator's choice.
type Publisher interface {
	// Publish sends the connections that reach one of those addresses to
	// whichever instance has a host name, in place of any earlier target. They
	// outlast the calling process. Repeats are harmless.
	Publish(ctx context.Context, listen string, target Target) error
}

// Target is a TCP port of a host name in a network.
type Target struct {
	Network  string `json:"network"`
	Hostname string `json:"hostname"`
	Port     uint16 `json:"port"`
}
