// Package nameserver answers DNS questions about a cluster's host names.
//
// The caller says what a name stands for, and this package does the rest: the
// sockets, the messages, and the forwarding of questions about other names.
package nameserver

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"
)

const (
	// Port is where name servers listen.
	Port = 53
	// maxPending bounds each of three things apart: look-ups, forwarded questions and TCP connections.
	// Answers from memory therefore never wait behind those of the outside world.
	maxPending = 256
	// maxDatagram is the size of the largest message that is read over UDP.
	maxDatagram = 4096
	// tcpTimeout is how long a TCP client may take to send a question, or to read a reply.
	tcpTimeout = 10 * time.Second
)

// Question is what a client wants to know.
type Question struct {
	// Name is in lower case, without its final dot.
	Name string
	// Reverse is the address that a name under in-addr.arpa stands for. It is zero for other names.
	Reverse netip.Addr
	// From is the client's address.
	From netip.Addr
}

// Outcome says what becomes of a question.
type Outcome int

const (
	// NoSuchName ends the client's search.
	NoSuchName Outcome = iota
	// Found answers with the name's record, or with none if the client asked for another type.
	Found
	// Refused sends the client on to its next name server.
	Refused
	// Forwarded passes the question to the Upstreams.
	Forwarded
)

// Answer is what is known of a name. One that is Found has either an Address or a Host.
type Answer struct {
	Outcome Outcome
	// Address is the IPv4 address of a host name.
	Address netip.Addr
	// Host is the host name of a Reverse address.
	Host string
}

// Server answers questions on any number of sockets. Its fields must not change once it serves.
type Server struct {
	// LookUp is called from many goroutines at once, and may block.
	LookUp func(Question) Answer
	// TTL is how long a client may keep an answer.
	TTL time.Duration
	// Upstreams returns the name servers to try, in order, for a question that is Forwarded.
	Upstreams func() []netip.AddrPort

	lookUps, forwards limiter
}

// ServeUDP answers on conn until it is closed.
func (s *Server) ServeUDP(conn net.PacketConn) error {
	// The library wakes whenever a read times out, which an idle node has no use for.
	return s.serve(&dns.Server{PacketConn: conn, UDPSize: maxDatagram, ReadTimeout: time.Hour})
}

// ServeTCP answers on listener until it is closed.
func (s *Server) ServeTCP(listener net.Listener) error {
	return s.serve(&dns.Server{
		Listener:    netutil.LimitListener(patientListener{listener}, maxPending),
		ReadTimeout: tcpTimeout,
		IdleTimeout: func() time.Duration { return tcpTimeout },
	})
}

func (s *Server) serve(server *dns.Server) error {
	server.Handler = dns.HandlerFunc(s.handle)
	server.MsgAcceptFunc = acceptOnlyQuestions
	return server.ActivateAndServe()
}

// acceptOnlyQuestions leaves other messages unanswered, where the library would reply with an error.
func acceptOnlyQuestions(header dns.Header) dns.MsgAcceptAction {
	if dns.DefaultMsgAcceptFunc(header) != dns.MsgAccept {
		return dns.MsgIgnore
	}
	return dns.MsgAccept
}

func (s *Server) handle(client dns.ResponseWriter, query *dns.Msg) {
	// The library passes on a message whose header promises a question that never comes.
	if query.Opcode != dns.OpcodeQuery || len(query.Question) != 1 {
		return
	}
	if !s.lookUps.acquire() {
		return // The client will ask again.
	}
	answer := s.LookUp(newQuestion(query.Question[0].Name, client.RemoteAddr()))
	s.lookUps.release()

	var err error
	if answer.Outcome == Forwarded {
		err = s.forward(client, query)
	} else {
		err = client.WriteMsg(s.reply(query, answer))
	}
	if err != nil {
		_ = client.Close() // Over TCP, this tells the client that no reply will come.
	}
}

func newQuestion(name string, client net.Addr) Question {
	question := Question{Name: strings.ToLower(strings.TrimSuffix(name, "."))}
	if from, err := netip.ParseAddrPort(client.String()); err == nil {
		question.From = from.Addr()
	}
	if reversed, ok := strings.CutSuffix(question.Name, ".in-addr.arpa"); ok {
		octets := strings.Split(reversed, ".")
		slices.Reverse(octets)
		question.Reverse, _ = netip.ParseAddr(strings.Join(octets, ".")) // What is no address stays zero.
	}
	return question
}

func (s *Server) reply(query *dns.Msg, answer Answer) *dns.Msg {
	switch answer.Outcome {
	case NoSuchName:
		return emptyReply(query, dns.RcodeNameError)
	case Refused:
		return emptyReply(query, dns.RcodeRefused)
	}
	reply := emptyReply(query, dns.RcodeSuccess)
	asked := query.Question[0]
	header := dns.RR_Header{Name: asked.Name, Rrtype: asked.Qtype, Class: dns.ClassINET, Ttl: uint32(s.TTL.Seconds())}
	switch {
	case asked.Qtype == dns.TypeA && answer.Address.Is4():
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: answer.Address.AsSlice()}}
	case asked.Qtype == dns.TypePTR && answer.Host != "":
		reply.Answer = []dns.RR{&dns.PTR{Hdr: header, Ptr: dns.Fqdn(answer.Host)}}
	}
	return reply
}

func emptyReply(query *dns.Msg, code int) *dns.Msg {
	reply := new(dns.Msg).SetRcode(query, code)
	reply.Authoritative, reply.RecursionAvailable = true, true
	return reply
}

// limiter counts work in progress, and turns away what would pass maxPending.
type limiter struct{ pending atomic.Int32 }

func (l *limiter) acquire() bool {
	if l.pending.Add(1) > maxPending {
		l.release()
		return false
	}
	return true
}

func (l *limiter) release() { l.pending.Add(-1) }
