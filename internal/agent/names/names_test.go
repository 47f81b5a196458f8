package names

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

func lookUp(t *testing.T, r *Resolver, name string, kind dnsmessage.Type) string {
	t.Helper()
	query, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
	var reply dnsmessage.Message
	if err := errors.Join(err, reply.Unpack(r.answer(t.Context(), query))); err != nil {
		t.Fatal(err)
	}
	if len(reply.Answers) == 0 {
		return reply.RCode.String()
	}
	if a, ok := reply.Answers[0].Body.(*dnsmessage.AResource); ok {
		return netip.AddrFrom4(a.A).String()
	}
	return reply.Answers[0].Body.(*dnsmessage.PTRResource).PTR.String()
}

func TestAnswers(t *testing.T) {
	r := &Resolver{ask: func(context.Context, link.DirectoryRequest) (link.Directory, error) {
		return link.Directory{Version: "1", Hosts: map[string]netip.Addr{"GPU-1": netip.MustParseAddr("192.0.2.7"), "GPU-2": {}}}, nil
	}}
	for _, test := range []struct {
		name string
		kind dnsmessage.Type
		want string
	}{
		{"gpu-1.muster.internal.", dnsmessage.TypeA, "192.0.2.7"},
		{"Gpu-1.", dnsmessage.TypeA, "192.0.2.7"},
		{"gpu-1.muster.internal.", dnsmessage.TypeAAAA, "RCodeSuccess"},
		{"gpu-2.muster.internal.", dnsmessage.TypeA, "233.252.0.1"},
		{"gpu-3.muster.internal.", dnsmessage.TypeA, "RCodeNameError"},
		{"example.com.muster.internal.", dnsmessage.TypeA, "RCodeNameError"},
		{"example.com.", dnsmessage.TypeA, "RCodeRefused"},
		{"7.2.0.192.in-addr.arpa.", dnsmessage.TypePTR, "gpu-1."},
		{"8.2.0.192.in-addr.arpa.", dnsmessage.TypePTR, "RCodeRefused"},
	} {
		if got := lookUp(t, r, test.name, test.kind); got != test.want {
			t.Errorf("%s %s: got %s, want %s", test.kind, test.name, got, test.want)
		}
	}
	r.alone = true
	if got := lookUp(t, r, "example.com.", dnsmessage.TypeA); got != "RCodeNameError" {
		t.Errorf("with no other server to go on to: got %s", got)
	}
	if reply := r.answer(t.Context(), []byte("not a question")); reply != nil {
		t.Errorf("rubbish was answered with %q", reply)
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
			if got := lookUp(t, r, "a-1.", dnsmessage.TypeA); got != address {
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
