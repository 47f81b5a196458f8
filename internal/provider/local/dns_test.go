package local_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"github.com/muster-hpc/muster/internal/provider/local"
)

// askDNS runs in a guest, and uses one transport only.
func askDNS(transport, family, name string) (string, error) {
	resolver := net.Resolver{PreferGo: true, Dial: func(_ context.Context, _, server string) (net.Conn, error) {
		return net.Dial(transport, server)
	}}
	addresses, err := resolver.LookupNetIP(context.Background(), family, name)
	return fmt.Sprint(addresses), err
}

// hostResolver stands in for the host's name server. It gives every name the
// address outsideAddress, and returns a function that lists the names asked.
func hostResolver(t *testing.T) func() []string {
	conn, err := net.ListenPacket("udp4", "127.0.0.1:53")
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	var mu sync.Mutex
	var asked []string
	server := dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(client dns.ResponseWriter, query *dns.Msg) {
		name := query.Question[0].Name
		mu.Lock()
		asked = append(asked, name)
		mu.Unlock()
		reply := new(dns.Msg).SetReply(query)
		header := dns.RR_Header{Name: name, Rrtype: dns.TypeA, Class: dns.ClassINET}
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.ParseIP(outsideAddress)}}
		_ = client.WriteMsg(reply)
	})}
	go func() { _ = server.ActivateAndServe() }()
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(asked)
	}
}

func TestNamesResolveWithoutInstances(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "login", "Node-1")
	in.network("two", "secret")
	login, secret := in.start(guestSpec("one", "login")), in.start(guestSpec("two", "secret"))

	address := login.do("resolve", "nODE-1")
	login.want("["+address+"]", "dns", "tcp", "ip4", "node-1")
	if name := login.do("reverse", address); strings.TrimSuffix(name, ".") != "Node-1" {
		t.Errorf("%s is named %q, want Node-1", address, name)
	}
	login.wantError("no such host", "dns", "udp", "ip6", "node-1")
	login.wantError("no such host", "resolve", "secret")
	login.wantError("no such host", "reverse", secret.Address.String())

	in.network("one", "late", "login", "Node-1")
	login.do("resolve", "late")
	if node := in.start(guestSpec("one", "Node-1")); node.Address.String() != address {
		t.Errorf("Node-1 resolved to %s but started at %s", address, node.Address)
	}
	in.network("one", "login")
	login.wantError("no such host", "resolve", "late")
}

func TestOnlyOutsideNamesAreForwarded(t *testing.T) {
	asked := hostResolver(t)
	in := install(t, local.EgressNAT)
	in.network("one", "a")
	a := in.start(guestSpec("one", "a"))

	a.want("["+outsideAddress+"]", "dns", "udp", "ip4", "first.test")
	a.wantError("no such host", "resolve", "node-9")
	a.wantError("no such host", "reverse", a.Address.Next().String())
	// The stand-in has no TCP port, and the failure is passed on.
	a.wantError("server misbehaving", "dns", "tcp", "ip4", "second.test")

	in.options.Egress = local.EgressNone
	in.reopen()
	a.wantError("no such host", "resolve", "third.test")
	if got := asked(); !slices.Equal(got, []string{"first.test."}) {
		t.Errorf("the host's name server was asked for %q, want only first.test", got)
	}
}
