package names

import (
	"context"
	"net/netip"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/nameserver"
)

// absent is the address of a name that no instance has, as Slurm needs each to
// resolve. It is multicast, and kept for tests, so a TCP connection to it fails at once.
var absent = netip.AddrFrom4([4]byte{233, 252, 0, 1})

// server lets no client keep an answer, because a name's address changes with each launch.
func (r *Resolver) server(ctx context.Context) *nameserver.Server {
	return &nameserver.Server{LookUp: func(question nameserver.Question) nameserver.Answer { return r.lookUp(ctx, question) }}
}

func (r *Resolver) lookUp(ctx context.Context, question nameserver.Question) nameserver.Answer {
	if question.Reverse.IsValid() {
		for host, address := range r.known() {
			if address == question.Reverse {
				return nameserver.Answer{Outcome: nameserver.Found, Host: host}
			}
		}
	}
	name, inDomain := strings.CutSuffix(question.Name, "."+domain)
	// A name with a dot is no node's, and must not wait for the server: it may be the server's own, looked up in order to ask it.
	if !strings.Contains(name, ".") {
		address, found := r.current(ctx)[name]
		if !address.Is4() {
			address = absent
		}
		if found {
			return nameserver.Answer{Outcome: nameserver.Found, Address: address}
		}
	}
	if inDomain || r.alone {
		return nameserver.Answer{Outcome: nameserver.NoSuchName}
	}
	return nameserver.Answer{Outcome: nameserver.Refused}
}
