package supervisor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

const (
	// Uplink is the router's end of its link to the host.
	Uplink = "uplink"
	// HostLinkPrefix begins the name of the host's end, for every installation.
	HostLinkPrefix = "muster"
	// networkMTU is an EC2 instance's. With 1,500, slirp4netns takes about four times the CPU for the same bytes.
	networkMTU = 9001
)

// HostLink names the host's link to a range. Names are unique on a host, so to
// make the link is to claim the range.
func HostLink(claimed netip.Prefix) string {
	octets := claimed.Addr().As4()
	if octets[0] == 10 {
		return fmt.Sprintf("%s%d", HostLinkPrefix, octets[1])
	}
	return fmt.Sprintf("%s%d-%d", HostLinkPrefix, octets[0], octets[1])
}

// HostAddress is the host's address in a range.
func HostAddress(claimed netip.Prefix) netip.Addr { return claimed.Addr().Next() }

// Gateway is the router's address in a range, where instances find the API and DNS.
func Gateway(claimed netip.Prefix) netip.Addr { return HostAddress(claimed).Next() }

func portName(address netip.Addr) string { return fmt.Sprintf("port%x", address.AsSlice()) }

func macOf(address netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0x00}, address.AsSlice()...)
}

func linkAttrs(name string, mac net.HardwareAddr) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr = name, mac
	return attrs
}

// named stands for an existing link, which netlink looks up when it is used.
func named(name string) netlink.Link { return &netlink.Device{LinkAttrs: linkAttrs(name, nil)} }

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}

func defaultRoute(via netip.Addr) *netlink.Route {
	return &netlink.Route{Dst: ipNet(netip.PrefixFrom(netip.IPv4Unspecified(), 0)), Gw: via.AsSlice()}
}

func addAddress(link netlink.Link, address netip.Prefix) error {
	return netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(address)})
}

func bringUp(link netlink.Link, address netip.Prefix) error {
	if err := addAddress(link, address); err != nil {
		return err
	}
	return netlink.LinkSetUp(link)
}

// awaitCarrier waits for links to pass traffic. The kernel enables a link a
// moment after it is set up, and a packet lost in between costs its sender a
// full second.
func awaitCarrier(names ...string) error {
	down := errors.New("no carrier")
	return retry.While(context.Background(), down, 10*time.Second, func() error {
		for _, name := range names {
			link, err := netlink.LinkByName(name)
			if err != nil {
				return fmt.Errorf("find link %s: %w", name, err)
			}
			if state := link.Attrs().OperState; state != netlink.OperUp && state != netlink.OperUnknown {
				return fmt.Errorf("link %s: %w", name, down)
			}
		}
		return nil
	})
}

func deleteLink(name string) error {
	link, err := netlink.LinkByName(name)
	if errors.As(err, new(netlink.LinkNotFoundError)) {
		return nil
	} else if err != nil {
		return fmt.Errorf("find link %s: %w", name, err)
	}
	return deleteFound(link)
}

func deleteFound(link netlink.Link) error {
	if err := netlink.LinkDel(link); err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("delete link %s: %w", link.Attrs().Name, err)
	}
	return nil
}

// removeHostLink does not wait for the link to go with the router, which any
// socket of a dead supervisor's can keep alive.
func removeHostLink(ctx context.Context, dir Dir) error {
	var links []netlink.Link
	err := retry.While(ctx, netlink.ErrDumpInterrupted, 10*time.Second, func() (err error) {
		links, err = netlink.LinkList()
		return err
	})
	if err != nil {
		return fmt.Errorf("list the host's links: %w", err)
	}
	for _, link := range links {
		if strings.HasPrefix(link.Attrs().Name, HostLinkPrefix) && bytes.Equal(link.Attrs().HardwareAddr, dir.linkMAC()) {
			err = errors.Join(err, deleteFound(link))
		}
	}
	return err
}
