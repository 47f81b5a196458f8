// Package names resolves a cluster's host names inside an instance whose
// provider gives a name another address at each launch.
//
// It is the instance's first name server. It refuses other names, so resolvers
// go on to the provider's own, whose caches never see a node's name.
package names

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/retry"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

const (
	// address is apart from those that dnsmasq and systemd-resolved take.
	address = "127.0.0.153"
	// domain leads the search list, so that a bare name is found at the first try.
	domain     = "muster.internal"
	resolvConf = "/etc/resolv.conf"

	// freshFor is less than a new node takes from telling its address to running a job.
	freshFor = 20 * time.Millisecond
	// A server that is away may delay look-ups by askTimeout in each quietFor.
	askTimeout = time.Second
	quietFor   = 10 * time.Second
	// refreshEvery bounds the age of what is answered while the server is away.
	refreshEvery = 30 * time.Second
)

// Ask calls the server.
type Ask func(context.Context, link.DirectoryRequest) (link.Directory, error)

// Resolver answers from what the server says at that moment, or else from what it last said.
type Resolver struct {
	ask Ask
	// alone is true if the instance has no other name server.
	alone bool

	mu      sync.Mutex
	version string
	hosts   map[string]netip.Addr // by lower-case name
	askAt   time.Time
}

// Start serves in the background until the context ends.
func Start(ctx context.Context, ask Ask) error {
	conn, err := net.ListenPacket("udp4", address+":53")
	if err != nil {
		return fmt.Errorf("serve the cluster's names: %w", err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	old, _ := os.ReadFile(resolvConf) // without it there is no other server
	text, alone := leadResolvConf(string(old))
	// The file is a mount, so it cannot be replaced. Nothing else runs yet.
	if err := os.WriteFile(resolvConf, []byte(text), 0o644); err != nil {
		return fmt.Errorf("serve the cluster's names: %w", err)
	}
	r := &Resolver{ask: ask, alone: alone}
	go func() { _ = r.server(ctx).ServeUDP(conn) }() // It ends when conn is closed.
	go r.keepFresh(ctx)
	return nil
}

// leadResolvConf puts this server and its domain first. After a reboot they are already.
func leadResolvConf(old string) (text string, alone bool) {
	var rest strings.Builder
	search, alone := []string{"search", domain}, true
	for line := range strings.Lines(old) {
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case fields[0] == "search" || fields[0] == "domain":
			search = append(search[:2], slices.DeleteFunc(fields[1:], func(name string) bool { return name == domain })...)
		case fields[0] == "nameserver" && strings.HasPrefix(fields[1], "127."):
		default:
			alone = alone && fields[0] != "nameserver"
			rest.WriteString(strings.Join(fields, " ") + "\n")
		}
	}
	return "nameserver " + address + "\n" + strings.Join(search, " ") + "\n" + rest.String(), alone
}

// keepFresh also tells the server this instance's address, at once.
func (r *Resolver) keepFresh(ctx context.Context) {
	r.current(ctx)
	for retry.Sleep(ctx, refreshEvery) {
		r.current(ctx)
	}
}

// current returns the hosts, and asks the server first unless it has just done so. The map is never changed.
func (r *Resolver) current(ctx context.Context) map[string]netip.Addr {
	r.mu.Lock()
	defer r.mu.Unlock()
	started := time.Now()
	if started.Before(r.askAt) {
		return r.hosts
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request := link.DirectoryRequest{Version: r.version}
	if r.version == "" {
		request.Address = ownAddress()
	}
	reply, err := r.ask(ctx, request)
	if err != nil { // a refusal that came at once costs little to repeat
		r.askAt = time.Now().Add(max(freshFor, time.Since(started)*(quietFor/askTimeout)))
		return r.hosts
	}
	r.askAt = time.Now().Add(freshFor)
	if reply.Version != r.version {
		r.version, r.hosts = reply.Version, make(map[string]netip.Addr, len(reply.Hosts))
		for name, address := range reply.Hosts {
			r.hosts[strings.ToLower(name)] = address
		}
	}
	return r.hosts
}

// known returns the hosts as the server last gave them.
func (r *Resolver) known() map[string]netip.Addr {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hosts
}

func ownAddress() string {
	all, _ := net.InterfaceAddrs() // the provider learns it anyway, a moment later
	for _, each := range all {
		if prefix, err := netip.ParsePrefix(each.String()); err == nil && prefix.Addr().Is4() && prefix.Addr().IsGlobalUnicast() {
			return prefix.Addr().String()
		}
	}
	return ""
}
