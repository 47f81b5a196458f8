package nameserver

import (
	"net/netip"
	"time"

	"github.com/miekg/dns"
)

// upstreamTimeout is for each upstream server. Two of them fit in the five seconds that glibc waits.
const upstreamTimeout = 2 * time.Second

// HostResolvers returns the name servers that this machine uses now.
func HostResolvers() []netip.AddrPort {
	var servers []netip.AddrPort
	if config, err := dns.ClientConfigFromFile("/etc/resolv.conf"); err == nil {
		for _, server := range config.Servers {
			if address, err := netip.ParseAddr(server); err == nil {
				servers = append(servers, netip.AddrPortFrom(address, Port))
			}
		}
	}
	if len(servers) == 0 {
		// That is the resolver's default, for a file that is missing or names no server.
		return []netip.AddrPort{netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), Port)}
	}
	return servers
}

// forward gives the client the first reply from the Upstreams, or else a failure.
func (s *Server) forward(client dns.ResponseWriter, query *dns.Msg) error {
	if s.forwards.acquire() {
		defer s.forwards.release()
		for _, upstream := range s.Upstreams() {
			reply, err := ask(client.LocalAddr().Network(), upstream, query)
			if err == nil {
				_, err = client.Write(reply)
				return err
			}
		}
	}
	return client.WriteMsg(emptyReply(query, dns.RcodeServerFailure))
}

// ask returns a server's reply as it came. Packed anew, it might no longer fit the client's buffer.
func ask(transport string, server netip.AddrPort, query *dns.Msg) ([]byte, error) {
	packed, err := query.Pack()
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(upstreamTimeout)
	conn, err := dns.DialTimeout(transport, server.String(), upstreamTimeout)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	conn.UDPSize = maxDatagram
	if err := conn.SetDeadline(deadline); err != nil {
		return nil, err
	}
	if _, err := conn.Write(packed); err != nil {
		return nil, err
	}
	return conn.ReadMsgHeader(nil)
}
