package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// wayOut is how instances' connections leave the router. A supervisor outlives an
// upgrade, so the last two are for that of commit 06faee1, which lacks Info.Relays.
type wayOut int

const (
	noWayOut wayOut = iota
	// relayed is through slirp4netns, on supervisor.RelayLink.
	relayed
	// masqueraded is through the host's kernel, as that older supervisor has it under root.
	masqueraded
	// relayedOnUplink is through the slirp4netns of that older supervisor when rootless,
	// which does not follow the host's addresses.
	relayedOnUplink
)

func wayOutOf(egress Egress, info supervisor.Info) wayOut {
	switch {
	case egress != EgressNAT:
		return noWayOut
	case info.Relays:
		return relayed
	case idmap.Rootless():
		return relayedOnUplink
	}
	return masqueraded
}

// link is the one in the router that the way out takes.
func (w wayOut) link() string {
	if w == relayed {
		return supervisor.RelayLink
	}
	return supervisor.Uplink
}

// RoutesThroughHost reports whether nat still depends on the host's IP
// forwarding, as it does until a supervisor from before slirp4netns has ended.
func (p *Provider) RoutesThroughHost() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return wayOutOf(p.options.Egress, p.info) == masqueraded
}

// prepareHost sets up what the way out and the peers need of a root server's host.
func (p *Provider) prepareHost(ctx context.Context, info supervisor.Info) error {
	if idmap.Rootless() {
		return nil
	}
	way := wayOutOf(p.options.Egress, info)
	if way == masqueraded && len(p.options.Peers) == 0 && !hostForwards() {
		return errors.New("the running instances were started by an earlier Muster, " +
			"whose egress nat needs the host's IP forwarding, which is off; " +
			"run `muster down` first, or keep their jobs with --egress none")
	}
	if err := runNft(ctx, hostRules(p.dir.Label(), info.Range, p.options.Peers, way)); err != nil {
		return err
	}
	if len(p.options.Peers) == 0 {
		return nil
	}
	return switchOnForwarding()
}

// presentHostRules refuse the addresses that the host has now, for relayedOnUplink.
func presentHostRules() (string, error) {
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return "", fmt.Errorf("list the host's addresses: %w", err)
	}
	var refused strings.Builder
	for _, address := range addresses {
		if own, ok := address.(*net.IPNet); ok && own.IP.To4() != nil {
			fmt.Fprintf(&refused, "\n\t\toifname %q ip daddr %s goto refuse", supervisor.Uplink, own.IP)
		}
	}
	return fmt.Sprintf(`table ip muster {
	chain host {
		type filter hook forward priority filter - 1; policy accept;%s
	}
}
`, &refused), nil
}
