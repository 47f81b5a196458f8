package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

// slirp4netns connects as the host, so it would reach the host's own services,
// and other installations' instances, as readily as anything else. The router
// refuses those addresses. They change while no server runs, so this is the
// one part of the router's firewall that the supervisor writes itself.

const hostGuardRules = `table ip host
delete table ip host
table ip host {
	set addresses {
		type ipv4_addr; flags interval; auto-merge
		elements = { %s }
	}
	chain forward {
		type filter hook forward priority filter - 1; policy accept;
		oifname %[2]q ip daddr @addresses meta l4proto tcp reject with tcp reset
		oifname %[2]q ip daddr @addresses reject
	}
}
`

// startHostGuard refuses the host's addresses from now on, whatever they become. The caller holds r.mu.
func (r *router) startHostGuard() error {
	if r.guarding {
		return nil
	}
	// Subscribing comes first, so that no change falls between the two.
	changes, err := nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_IPV4_ROUTE)
	if err != nil {
		return fmt.Errorf("watch the host's addresses: %w", err)
	}
	if err := r.guardHost(); err != nil {
		changes.Close()
		return err
	}
	r.guarding = true
	go r.followHost(changes)
	return nil
}

func (r *router) followHost(changes *nl.NetlinkSocket) {
	guard := func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		err := r.guardHost()
		if err != nil {
			slog.Error("cannot follow the host's addresses", "error", err)
		}
		return err
	}
	for {
		// What changed does not matter, and an error such as an overflow is a change too.
		_, _, err := changes.Receive()
		if err != nil && !errors.Is(err, unix.ENOBUFS) {
			time.Sleep(time.Second)
		}
		_ = retry.Backoff{First: time.Second, Longest: time.Second}.Do(context.Background(), guard) // It returns only on success.
	}
}

// guardHost brings the rules up to date. The caller holds r.mu, and is in the host's network namespace.
func (r *router) guardHost() error {
	addresses, err := hostAddresses()
	if err != nil || slices.Equal(addresses, r.guarded) {
		return err
	}
	script := fmt.Sprintf(hostGuardRules, strings.Join(addresses, ", "), RelayLink)
	if err := r.namespace.do(func() error { return r.runNft(script) }); err != nil {
		return fmt.Errorf("keep instances from the host's addresses: %w", err)
	}
	r.guarded = addresses
	return nil
}

// hostAddresses returns the prefixes that the host takes for its own or routes to an installation.
func hostAddresses() ([]string, error) {
	routes, installations, err := HostRoutes(context.Background())
	if err != nil {
		return nil, err
	}
	prefixes := []string{"127.0.0.0/8"} // also while lo is down, as a set cannot be empty
	for _, route := range routes {
		own := route.Table == unix.RT_TABLE_LOCAL && route.Type == unix.RTN_LOCAL
		if route.Dst != nil && (own || installations[route.LinkIndex]) {
			prefixes = append(prefixes, route.Dst.String())
		}
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes), nil
}

// HostRoutes returns the IPv4 routes of all the host's tables, and the indexes of installations' links.
func HostRoutes(ctx context.Context) (routes []netlink.Route, installations map[int]bool, err error) {
	var links []netlink.Link
	err = retry.While(ctx, netlink.ErrDumpInterrupted, 10*time.Second, func() (err error) {
		anyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
		routes, err = netlink.RouteListFiltered(netlink.FAMILY_V4, anyTable, netlink.RT_FILTER_TABLE)
		if err == nil {
			links, err = netlink.LinkList()
		}
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("list the host's routes: %w", err)
	}
	installations = map[int]bool{}
	for _, link := range links {
		installations[link.Attrs().Index] = strings.HasPrefix(link.Attrs().Name, HostLinkPrefix)
	}
	return routes, installations, nil
}
