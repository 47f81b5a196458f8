package supervisor

import (
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/nameserver"
)

// serveDNS listens on the gateway address, in the calling thread's network namespace.
// Questions are forwarded by other goroutines, and so from the host's namespace.
func serveDNS(claimed netip.Prefix, topology func() *Topology) error {
	address := netip.AddrPortFrom(Gateway(claimed), nameserver.Port)
	udp, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(address))
	if err != nil {
		return err
	}
	tcp, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(address))
	if err != nil {
		discard(udp)
		return err
	}
	server := &nameserver.Server{
		LookUp:    func(question nameserver.Question) nameserver.Answer { return lookUp(topology(), claimed, question) },
		TTL:       5 * time.Second,
		Upstreams: nameserver.HostResolvers,
	}
	go func() { slog.Error("names are no longer served over UDP", "error", server.ServeUDP(udp)) }()
	go func() { slog.Error("names are no longer served over TCP", "error", server.ServeTCP(tcp)) }()
	return nil
}

// lookUp knows the names of the asker's own network, and of no other.
func lookUp(topology *Topology, claimed netip.Prefix, question nameserver.Question) nameserver.Answer {
	for _, network := range topology.Networks {
		if !network.Subnet.Contains(question.From) {
			continue
		}
		for host, address := range network.Hosts {
			if strings.EqualFold(host, question.Name) {
				return nameserver.Answer{Outcome: nameserver.Found, Address: address}
			}
			if address == question.Reverse {
				return nameserver.Answer{Outcome: nameserver.Found, Host: host}
			}
		}
	}
	// A name without a dot is never forwarded. It may be a node's, and one slow look-up of a node freezes slurmctld.
	isOutside := strings.Contains(question.Name, ".") && !claimed.Contains(question.Reverse)
	if isOutside && topology.Egress {
		return nameserver.Answer{Outcome: nameserver.Forwarded}
	}
	return nameserver.Answer{Outcome: nameserver.NoSuchName}
}
