package names

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/muster-hpc/muster/internal/lib/nameserver"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect serves a resolver on loopback. Over TCP, replies come in the order of the questions.
func connect(t *testing.T, r *Resolver) *dns.Conn {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = r.server(t.Context()).ServeTCP(listener) }()
	conn, err := dns.Dial("tcp", listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func lookUp(t *testing.T, conn *dns.Conn, name string, kind uint16) string {
	t.Helper()
	must(t, conn.WriteMsg(new(dns.Msg).SetQuestion(name, kind)))
	reply, err := conn.ReadMsg()
	must(t, err)
	if len(reply.Answer) == 0 {
		return dns.RcodeToString[reply.Rcode]
	}
	return dns.Field(reply.Answer[0], 1)
}

func TestAnswers(t *testing.T) {
	r := &Resolver{ask: func(context.Context, link.DirectoryRequest) (link.Directory, error) {
		return link.Directory{Version: "1", Hosts: map[string]netip.Addr{"GPU-1": netip.MustParseAddr("192.0.2.7"), "GPU-2": {}}}, nil
	}}
	conn := connect(t, r)
	for _, test := range []struct {
		name string
		kind uint16
		want string
	}{
		{"gpu-1.muster.internal.", dns.TypeA, "192.0.2.7"},
		{"Gpu-1.", dns.TypeA, "192.0.2.7"},
		{"gpu-1.muster.internal.", dns.TypeAAAA, "NOERROR"},
		{"gpu-2.muster.internal.", dns.TypeA, "233.252.0.1"},
		{"gpu-3.muster.internal.", dns.TypeA, "NXDOMAIN"},
		{"example.com.muster.internal.", dns.TypeA, "NXDOMAIN"},
		{"example.com.", dns.TypeA, "REFUSED"},
		{"7.2.0.192.in-addr.arpa.", dns.TypePTR, "gpu-1."},
		{"8.2.0.192.in-addr.arpa.", dns.TypePTR, "REFUSED"},
	} {
		if got := lookUp(t, conn, test.name, test.kind); got != test.want {
			t.Errorf("%s %s: got %s, want %s", dns.Type(test.kind), test.name, got, test.want)
		}
	}
	alone := connect(t, &Resolver{ask: r.ask, alone: true})
	if got := lookUp(t, alone, "example.com.", dns.TypeA); got != "NXDOMAIN" {
		t.Errorf("with no other server to go on to: got %s", got)
	}
	_, err := conn.Write([]byte("not a question"))
	must(t, err)
	if got := lookUp(t, conn, "gpu-1.", dns.TypeA); got != "192.0.2.7" {
		t.Errorf("rubbish was answered with %s", got)
	}
}

func TestASilentServerDelaysOneLookUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		version, silent := 1, false
		r := &Resolver{ask: func(ctx context.Context, _ link.DirectoryRequest) (link.Directory, error) {
			if silent {
				<-ctx.Done()
				return link.Directory{}, ctx.Err()
			}
			return link.Directory{Version: fmt.Sprint(version), Hosts: map[string]netip.Addr{"a-1": netip.AddrFrom4([4]byte{192, 0, 2, byte(version)})}}, nil
		}}
		want := func(address string) {
			t.Helper()
			if got := r.lookUp(t.Context(), nameserver.Question{Name: "a-1"}).Address.String(); got != address {
				t.Fatalf("got %s, want %s", got, address)
			}
		}
		want("192.0.2.1")
		version, silent = 2, true
		<-time.After(freshFor)
		started := time.Now()
		for range 2048 {
			want("192.0.2.1")
		}
		if took := time.Since(started); took != askTimeout {
			t.Errorf("the look-ups took %s, want %s", took, askTimeout)
		}
		silent = false
		<-time.After(quietFor)
		want("192.0.2.2")
	})
}

func TestResolvConf(t *testing.T) {
	for old, want := range map[string]string{
		"search lab.svc.cluster.local cluster.local\nnameserver 10.96.0.10\noptions ndots:5": "nameserver 127.0.0.153\nsearch muster.internal lab.svc.cluster.local cluster.local\nnameserver 10.96.0.10\noptions ndots:5\n false",
		"nameserver 127.0.0.1\n": "nameserver 127.0.0.153\nsearch muster.internal\n true",
	} {
		for _, boot := range []string{"first boot", "reboot"} {
			var alone bool
			if old, alone = leadResolvConf(old); fmt.Sprint(old, " ", alone) != want {
				t.Errorf("%s: got %q %t, want %q", boot, old, alone, want)
			}
		}
	}
}
