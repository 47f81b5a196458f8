package local

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

const bridgePrefix = "net"

// refuseChain makes a forbidden connection fail at once.
const refuseChain = `
	chain refuse {
		meta l4proto tcp reject with tcp reset
		reject
	}`

// dropTable works whether or not the table exists. A script is one transaction,
// so dropping a table and defining it again leaves no gap.
func dropTable(name string) string {
	return fmt.Sprintf("table ip %[1]s\ndelete table ip %[1]s\n", name)
}

// networkRules adds a network to routerRules. Where br_netfilter is on, even traffic within a bridge is forwarded.
func networkRules(network supervisor.Network) string {
	return fmt.Sprintf(`add rule ip muster sources iifname %[1]q ip saddr != %[2]s drop
add rule ip muster within iifname %[1]q oifname %[1]q accept
`, network.Bridge, network.Subnet)
}

// routerRules is the router's firewall. The router has no IPv6.
func routerRules(claimed netip.Prefix, peers []netip.Addr, way wayOut) string {
	var arriving, passing, leaving strings.Builder
	for _, peer := range peers {
		fmt.Fprintf(&arriving, "\n\t\tip daddr %s accept", peer)
		fmt.Fprintf(&passing, "\n\t\tiifname %q ip saddr %s accept", supervisor.Uplink, peer)
		fmt.Fprintf(&passing, "\n\t\toifname %q ip daddr %s accept", supervisor.Uplink, peer)
	}
	if way != noWayOut {
		fmt.Fprintf(&passing, "\n\t\tip daddr 169.254.0.0/16 goto refuse")
		fmt.Fprintf(&passing, "\n\t\tiifname \"%s*\" oifname %q ip daddr != %s accept", bridgePrefix, way.link(), claimed)
	} else {
		// There is no route either, but the kernel reports that only once a second.
		fmt.Fprintf(&arriving, "\n\t\tmeta pkttype host ip daddr != %s goto refuse", claimed)
	}
	if way == relayed || way == relayedOnUplink { // slirp4netns serves one address
		fmt.Fprintf(&leaving, `
	chain postrouting {
		type nat hook postrouting priority srcnat; policy accept;
		oifname %q masquerade
	}`, way.link())
	}
	return dropTable("muster") + expand(`table ip muster {$refuse
	chain sources {
	}
	chain within {
	}
	chain prerouting {
		type filter hook prerouting priority filter; policy accept;
		jump sources$arriving
	}
	chain input {
		type filter hook input priority filter; policy drop;
		ct state established,related accept
		iifname "$bridges" ip daddr $gateway tcp dport { 53, $port } accept
		iifname "$bridges" ip daddr $gateway udp dport 53 accept
		ip daddr $gateway icmp type echo-request accept
		goto refuse
	}
	chain forward {
		type filter hook forward priority filter; policy drop;
		ct state established,related accept
		iifname "$uplink" ip saddr $host accept
		jump within$passing
		goto refuse
	}$leaving
}
`, map[string]string{
		"refuse": refuseChain, "arriving": arriving.String(), "passing": passing.String(), "leaving": leaving.String(),
		"bridges": bridgePrefix + "*", "uplink": supervisor.Uplink,
		"host": supervisor.HostAddress(claimed).String(), "gateway": supervisor.Gateway(claimed).String(), "port": strconv.Itoa(apiPort),
	})
}

// relayChain repeats the router's guard of the host, with no delay after the host
// gains an address. Only here can a translated destination be seen, which is how a
// container's port or a Kubernetes Service is published.
const relayChain = `
	chain output {
		type filter hook output priority filter; policy accept;
		meta skgid $relay oifname "lo" goto refuse
		meta skgid $relay oifname "$installations" goto refuse
		meta skgid $relay ip daddr 169.254.0.0/16 goto refuse
		meta skgid $relay ct status dnat goto refuse
	}`

// closedChain keeps out what the host forwards for others, such as its
// containers. If it masquerades for them, the router takes them for the host.
const closedChain = `
	chain forward {
		type filter hook forward priority filter; policy accept;
		oifname "$link" goto refuse
	}`

// routingChains replace closedChain where the router sends packets to the host.
const routingChains = `
	chain input {
		type filter hook input priority filter; policy accept;
		iifname "$link" ct state established,related accept
		iifname "$link" goto refuse
	}
	chain forward {
		type filter hook forward priority filter; policy accept;
		oifname "$link" ct state established,related accept$admitted
		oifname "$link" goto refuse
		iifname "$link" oifname "$installations" goto refuse
		iifname "$link" ip daddr 169.254.0.0/16 goto refuse
		iifname "$link" ct status dnat goto refuse
	}`

const masqueradeChain = `
	chain postrouting {
		type nat hook postrouting priority srcnat; policy accept;$unmasked
		ip saddr $range oifname != "$link" masquerade
	}`

// hostRules is the host's table. It touches only packets on the installation's
// own link and those of slirp4netns, and lets nothing past another table's rules.
func hostRules(table string, claimed netip.Prefix, peers []netip.Addr, way wayOut) string {
	var admitted, unmasked strings.Builder
	for _, peer := range peers {
		fmt.Fprintf(&admitted, "\n\t\toifname %q ip saddr %s accept", supervisor.HostLink(claimed), peer)
		fmt.Fprintf(&unmasked, "\n\t\tip saddr %s ip daddr %s return", claimed, peer)
	}
	chains := closedChain
	if len(peers) > 0 || way == masqueraded {
		chains = routingChains
	}
	if way == relayed {
		chains += relayChain
	}
	if way == masqueraded {
		chains += masqueradeChain
	}
	return dropTable(table) + expand("table ip $table {$refuse"+chains+"\n}\n", map[string]string{
		"table": table, "refuse": refuseChain, "range": claimed.String(), "admitted": admitted.String(), "unmasked": unmasked.String(),
		"link": supervisor.HostLink(claimed), "installations": supervisor.HostLinkPrefix + "*",
		"relay": strconv.Itoa(supervisor.RelayGroup),
	})
}

func expand(text string, values map[string]string) string {
	return os.Expand(text, func(name string) string { return values[name] })
}

const forwardingSetting = "/proc/sys/net/ipv4/ip_forward"

func hostForwards() bool {
	value, _ := os.ReadFile(forwardingSetting) // if it cannot be read, it is taken for off
	return bytes.HasPrefix(value, []byte("1"))
}

// switchOnForwarding is never undone, since others may come to depend on it.
func switchOnForwarding() error {
	if hostForwards() {
		return nil
	}
	if err := os.WriteFile(forwardingSetting, []byte("1"), 0); err != nil {
		return fmt.Errorf("switch on IP forwarding, which host.loginMachines needs: %w", err)
	}
	return nil
}

func removeHostRules(ctx context.Context, dir supervisor.Dir) error {
	_, err := supervisor.LookPath("nft")
	if couldInstall := err == nil && os.Geteuid() == 0 && !idmap.Rootless(); !couldInstall {
		return nil
	}
	return runNft(ctx, dropTable(dir.Label()))
}

func runNft(ctx context.Context, script string) error {
	nft, err := supervisor.LookPath("nft")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, nft, "--file", "-")
	cmd.Stdin = strings.NewReader(script)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("change the host's firewall: nft: %w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}
