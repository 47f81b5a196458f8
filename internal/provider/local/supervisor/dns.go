package supervisor

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	dnsPort = 53
	// forwardTimeout is for each of the host's name servers. Two fit in the five
	// seconds that glibc waits.
	forwardTimeout = 2 * time.Second
	// maxPending bounds forwarded questions, and apart from them TCP connections.
	maxPending = 256
)

// nameServer answers for the asker's own network from memory, so those answers
// never queue behind the outside world's.
type nameServer struct {
	claimed  netip.Prefix
	topology func() *Topology
}

// serveDNS listens in the calling thread's namespace. It forwards from the host's.
func serveDNS(claimed netip.Prefix, topology func() *Topology) error {
	address := netip.AddrPortFrom(Gateway(claimed), dnsPort)
	udp, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(address))
	if err != nil {
		return err
	}
	tcp, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(address))
	if err != nil {
		discard(udp)
		return err
	}
	s := nameServer{claimed, topology}
	go s.serveUDP(udp)
	go s.serveTCP(tcp)
	return nil
}

func (s nameServer) serveUDP(conn *net.UDPConn) {
	pending := make(chan struct{}, maxPending)
	buffer := make([]byte, 4096)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			continue
		}
		reply, outside := s.answer(buffer[:n], from.Addr())
		if outside {
			select {
			case pending <- struct{}{}:
				query := slices.Clone(buffer[:n])
				go func() {
					_, _ = conn.WriteToUDPAddrPort(forward("udp", query, reply), from)
					<-pending
				}()
				continue
			default:
			}
		}
		if reply != nil {
			_, _ = conn.WriteToUDPAddrPort(reply, from) // the asker retries
		}
	}
}

func (s nameServer) serveTCP(listener net.Listener) {
	pending := make(chan struct{}, maxPending)
	for {
		pending <- struct{}{}
		conn := accept(listener)
		go func() {
			s.converse(conn)
			discard(conn)
			<-pending
		}()
	}
}

func (s nameServer) converse(conn net.Conn) {
	from := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	for conn.SetDeadline(time.Now().Add(10*time.Second)) == nil {
		query, err := readFrame(conn)
		if err != nil {
			return
		}
		reply, outside := s.answer(query, from)
		if outside {
			reply = forward("tcp", query, reply)
		}
		if reply == nil || writeFrame(conn, reply) != nil {
			return
		}
	}
}

// answer returns nil for what is not a question. If outside is true the query
// is to be forwarded, and reply is for when that fails.
func (s nameServer) answer(query []byte, from netip.Addr) (reply []byte, outside bool) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response || header.OpCode != 0 {
		return nil, false
	}
	question, err := parser.Question()
	if err != nil {
		return nil, false
	}
	topology := s.topology()
	var hosts map[string]netip.Addr
	for _, network := range topology.Networks {
		if network.Subnet.Contains(from) {
			hosts = network.Hosts
		}
	}

	message := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: header.ID, Response: true, Authoritative: true,
			RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{question},
	}
	name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
	reverse := reverseAddress(name)
	kind, record := lookUp(hosts, name, reverse)
	switch {
	case record != nil && kind == question.Type:
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 5},
			Body:   record,
		}}
	case record != nil: // the name exists, but has no record of this type
	case topology.Egress && strings.Contains(name, ".") && !s.claimed.Contains(reverse):
		// Never a single label: one slow look-up of a node freezes slurmctld.
		message.RCode, outside = dnsmessage.RCodeServerFailure, true
	default:
		message.RCode = dnsmessage.RCodeNameError
	}
	if reply, err = message.Pack(); err != nil {
		return nil, false
	}
	return reply, outside
}

// lookUp returns the one record that a name has, if any.
func lookUp(hosts map[string]netip.Addr, name string, reverse netip.Addr) (dnsmessage.Type, dnsmessage.ResourceBody) {
	for host, address := range hosts {
		if strings.EqualFold(host, name) {
			return dnsmessage.TypeA, &dnsmessage.AResource{A: address.As4()}
		}
		if address == reverse {
			if target, err := dnsmessage.NewName(host + "."); err == nil {
				return dnsmessage.TypePTR, &dnsmessage.PTRResource{PTR: target}
			}
		}
	}
	return 0, nil
}

// reverseAddress returns the address that a PTR name stands for, or the zero one.
func reverseAddress(name string) netip.Addr {
	reversed, ok := strings.CutSuffix(name, ".in-addr.arpa")
	if !ok {
		return netip.Addr{}
	}
	octets := strings.Split(reversed, ".")
	slices.Reverse(octets)
	address, _ := netip.ParseAddr(strings.Join(octets, "."))
	return address
}

// HostResolvers returns the name servers that the host uses now.
func HostResolvers() []netip.Addr {
	text, _ := os.ReadFile("/etc/resolv.conf") // without it, as without entries, the default holds
	var servers []netip.Addr
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			if server, err := netip.ParseAddr(fields[1]); err == nil {
				servers = append(servers, server)
			}
		}
	}
	if len(servers) == 0 {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	return servers
}

// forward returns the first reply from the host's name servers, or else failure.
func forward(transport string, query, failure []byte) []byte {
	for _, server := range HostResolvers() {
		if reply, err := ask(transport, netip.AddrPortFrom(server, dnsPort), query); err == nil {
			return reply
		}
	}
	return failure
}

func ask(transport string, server netip.AddrPort, query []byte) ([]byte, error) {
	deadline := time.Now().Add(forwardTimeout)
	conn, err := (&net.Dialer{Deadline: deadline}).Dial(transport, server.String())
	if err != nil {
		return nil, err
	}
	defer discard(conn)
	if err := conn.SetDeadline(deadline); err != nil {
		return nil, err
	}
	if transport == "tcp" {
		if err := writeFrame(conn, query); err != nil {
			return nil, err
		}
		return readFrame(conn)
	}
	if _, err := conn.Write(query); err != nil {
		return nil, err
	}
	reply := make([]byte, 4096)
	n, err := conn.Read(reply)
	return reply[:n], err
}

// Over TCP, each message follows its length.
func readFrame(conn net.Conn) ([]byte, error) {
	var length uint16
	if err := binary.Read(conn, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	message := make([]byte, length)
	_, err := io.ReadFull(conn, message)
	return message, err
}

func writeFrame(conn net.Conn, message []byte) error {
	_, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...))
	return err
}
