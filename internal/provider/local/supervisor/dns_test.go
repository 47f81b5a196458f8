package supervisor

import (
	"net/netip"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/nameserver"
)

func TestWhichNamesAreAnsweredAndForwarded(t *testing.T) {
	address := netip.MustParseAddr
	node, secret := address("10.200.1.2"), address("10.200.2.2")
	topology := Topology{Networks: []Network{
		{Subnet: netip.MustParsePrefix("10.200.1.0/24"), Hosts: map[string]netip.Addr{"Node-1": node}},
		{Subnet: netip.MustParsePrefix("10.200.2.0/24"), Hosts: map[string]netip.Addr{"secret": secret}},
	}}
	unknown, forwarded := nameserver.Answer{Outcome: nameserver.NoSuchName}, nameserver.Answer{Outcome: nameserver.Forwarded}
	for question, want := range map[nameserver.Question]nameserver.Answer{
		{Name: "node-1"}: {Outcome: nameserver.Found, Address: node},
		{Name: "2.1.200.10.in-addr.arpa", Reverse: node}: {Outcome: nameserver.Found, Host: "Node-1"},
		{Name: "secret"}: unknown,
		{Name: "2.2.200.10.in-addr.arpa", Reverse: secret}:              unknown,
		{Name: "outside.test"}:                                          forwarded,
		{Name: "1.2.0.192.in-addr.arpa", Reverse: address("192.0.2.1")}: forwarded,
	} {
		question.From = address("10.200.1.9")
		for _, topology.Egress = range []bool{true, false} {
			if !topology.Egress && want == forwarded {
				want = unknown
			}
			if got := lookUp(&topology, testRange, question); got != want {
				t.Errorf("%s with egress %t: got %+v, want %+v", question.Name, topology.Egress, got, want)
			}
		}
	}
}
