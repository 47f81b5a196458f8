package nameserver

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

var nodeAddress = netip.MustParseAddr("192.0.2.7")

func lookUp(question Question) Answer {
	switch {
	case !question.From.IsLoopback() || question.Name == "refused":
		return Answer{Outcome: Refused}
	case question.Name == "node":
		return Answer{Outcome: Found, Address: nodeAddress}
	case question.Reverse == nodeAddress:
		return Answer{Outcome: Found, Host: "Node"}
	case strings.HasSuffix(question.Name, ".test"):
		return Answer{Outcome: Forwarded}
	}
	return Answer{Outcome: NoSuchName}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve returns the address on loopback at which a server answers over one transport.
func serve(t *testing.T, transport string, server *Server) netip.AddrPort {
	t.Helper()
	if transport == "tcp" {
		listener, err := net.Listen("tcp4", "127.0.0.1:0")
		must(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		go func() { _ = server.ServeTCP(listener) }()
		return netip.MustParseAddrPort(listener.Addr().String())
	}
	conn, err := net.ListenPacket("udp4", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() { _ = server.ServeUDP(conn) }()
	return netip.MustParseAddrPort(conn.LocalAddr().String())
}

// exchange returns a reply's code and its records.
func exchange(t *testing.T, transport string, server netip.AddrPort, name string, kind uint16) string {
	t.Helper()
	client := dns.Client{Net: transport, Timeout: time.Minute}
	reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(name, kind), server.String())
	must(t, err)
	return strings.Join(strings.Fields(fmt.Sprint(dns.RcodeToString[reply.Rcode], " ", reply.Answer)), " ")
}

func TestAnswers(t *testing.T) {
	for _, transport := range []string{"udp", "tcp"} {
		outside := serve(t, transport, &Server{LookUp: func(Question) Answer {
			return Answer{Outcome: Found, Address: netip.MustParseAddr("192.0.2.80")}
		}})
		server := serve(t, transport, &Server{
			LookUp: lookUp, TTL: 5 * time.Second, Upstreams: func() []netip.AddrPort { return []netip.AddrPort{outside} },
		})
		for _, test := range []struct {
			name string
			kind uint16
			want string
		}{
			{"nODE.", dns.TypeA, "NOERROR [nODE. 5 IN A 192.0.2.7]"},
			{"node.", dns.TypeAAAA, "NOERROR []"},
			{"7.2.0.192.in-addr.arpa.", dns.TypePTR, "NOERROR [7.2.0.192.in-addr.arpa. 5 IN PTR Node.]"},
			{"7.2.0.192.in-addr.arpa.", dns.TypeA, "NOERROR []"},
			{"2.0.192.in-addr.arpa.", dns.TypePTR, "NXDOMAIN []"},
			{"other.", dns.TypeA, "NXDOMAIN []"},
			{"refused.", dns.TypeA, "REFUSED []"},
			{"outside.test.", dns.TypeA, "NOERROR [outside.test. 0 IN A 192.0.2.80]"},
		} {
			if got := exchange(t, transport, server, test.name, test.kind); got != test.want {
				t.Errorf("%s over %s: got %q, want %q", test.name, transport, got, test.want)
			}
		}
	}
}

func TestWhatIsNoQuestionGoesUnanswered(t *testing.T) {
	question := new(dns.Msg).SetQuestion("node.", dns.TypeA)
	pack := func(message *dns.Msg) []byte {
		message.Id = question.Id + 1
		packed, err := message.Pack()
		must(t, err)
		return packed
	}
	// Over TCP the replies come in order, so the first must be the one to the real question.
	conn, err := dns.Dial("tcp", serve(t, "tcp", &Server{LookUp: lookUp}).String())
	must(t, err)
	defer func() { _ = conn.Close() }()
	const headerSize = 12
	for _, rubbish := range [][]byte{
		[]byte("not a question"),
		pack(question.Copy())[:headerSize],
		pack(new(dns.Msg).SetReply(question)),
		pack(new(dns.Msg).SetNotify("node.")),
	} {
		_, err := conn.Write(rubbish)
		must(t, err)
	}
	must(t, conn.WriteMsg(question))
	reply, err := conn.ReadMsg()
	must(t, err)
	if reply.Id != question.Id || len(reply.Answer) != 1 {
		t.Errorf("the first reply is\n%v", reply)
	}
}

func TestOwnNamesNeverWaitForTheOutsideWorld(t *testing.T) {
	waiting, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	server := serve(t, "udp", &Server{LookUp: lookUp, Upstreams: func() []netip.AddrPort {
		waiting <- struct{}{}
		<-release
		return nil
	}})
	conn, err := dns.Dial("udp", server.String())
	must(t, err)
	defer func() { _ = conn.Close() }()
	for range maxPending {
		must(t, conn.WriteMsg(new(dns.Msg).SetQuestion("slow.test.", dns.TypeA)))
		<-waiting
	}
	if got := exchange(t, "udp", server, "node.", dns.TypeA); !strings.Contains(got, nodeAddress.String()) {
		t.Errorf("a node's name gave %q", got)
	}
	if got := exchange(t, "udp", server, "one-too-many.test.", dns.TypeA); got != "SERVFAIL []" {
		t.Errorf("a question beyond the limit gave %q", got)
	}
}
