package local_test

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/local"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

// The "host" of these tests is the namespace that testnet made, and the
// "outside" is a further one on a link to it.
const (
	hostAddress    = "192.0.2.1"
	outsideAddress = "192.0.2.2"
	refused        = "connection refused"
)

// inNamespace runs work on a thread that is in ns for that long.
func inNamespace(t testing.TB, ns netns.NsHandle, work func()) {
	t.Helper()
	runtime.LockOSThread()
	home, err := netns.Get()
	must(t, err)
	must(t, netns.Set(ns))
	defer func() {
		must(t, netns.Set(home))
		must(t, home.Close())
		runtime.UnlockOSThread()
	}()
	work()
}

func addAddress(t testing.TB, name, prefix string) {
	t.Helper()
	link, err := netlink.LinkByName(name)
	must(t, err)
	address, err := netlink.ParseAddr(prefix)
	must(t, err)
	must(t, netlink.AddrAdd(link, address))
	must(t, netlink.LinkSetUp(link))
}

// serve answers on a free port of every address with the caller's address.
func serve(t testing.TB) (port string) {
	listener, err := net.Listen("tcp4", ":0")
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	go answer(listener, func(r *http.Request) string { return netip.MustParseAddrPort(r.RemoteAddr).Addr().String() })
	return fmt.Sprint(":", listener.Addr().(*net.TCPAddr).Port)
}

// newOutside returns the outside's namespace and the URL of a server in it.
func newOutside(t testing.TB) (outside netns.NsHandle, url string) {
	home, err := netns.Get()
	must(t, err)
	inNamespace(t, home, func() { outside, err = netns.New() })
	must(t, err)
	link := netlink.NewVeth(netlink.LinkAttrs{Name: "wan"})
	link.PeerName, link.PeerNamespace = "lan", netlink.NsFd(outside)
	must(t, netlink.LinkAdd(link))
	t.Cleanup(func() {
		must(t, netlink.LinkDel(link))
		must(t, outside.Close())
		must(t, home.Close())
	})
	addAddress(t, "wan", hostAddress+"/24")
	inNamespace(t, outside, func() {
		addAddress(t, "lan", outsideAddress+"/24")
		must(t, netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(hostAddress)}))
		url = "http://" + outsideAddress + serve(t)
	})
	return outside, url
}

func (in *installation) addressRange() netip.Prefix {
	gateway := netip.MustParseAddrPort(strings.TrimPrefix(in.Endpoint(), "http://")).Addr()
	return netip.PrefixFrom(gateway, 16).Masked()
}

// inRouter finds the router among the supervisor's descriptors, and runs work in it.
func (in *installation) inRouter(t *testing.T, work func()) {
	t.Helper()
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", in.supervisorPID()))
	must(t, err)
	found := false
	for _, path := range paths {
		if target, _ := os.Readlink(path); !found && strings.HasPrefix(target, "net:") {
			ns, err := netns.GetFromPath(path)
			must(t, err)
			inNamespace(t, ns, func() {
				if _, err := netlink.LinkByName(supervisor.Uplink); err == nil {
					found = true
					work()
				}
			})
			must(t, ns.Close())
		}
	}
	if !found {
		t.Fatal("the supervisor has no router")
	}
}

func ruleset(t testing.TB) string {
	t.Helper()
	nft, err := supervisor.LookPath("nft")
	must(t, err)
	rules, err := exec.Command(nft, "list", "ruleset").Output()
	must(t, err)
	return string(rules)
}

func TestNetworksAreSeparate(t *testing.T) {
	for _, egress := range []local.Egress{local.EgressNone, local.EgressNAT} {
		t.Run(string(egress), func(t *testing.T) {
			in := install(t, egress)
			in.network("one", "a", "b")
			in.network("two", "c")
			a, b, c := in.start(guestSpec("one", "a")), in.start(guestSpec("one", "b")), in.start(guestSpec("two", "c"))
			check := func() {
				a.want("b", "get", b.url("hostname"))
				a.want("api", "get", in.Endpoint())
				a.wantError(refused, "get", c.url("hostname"))
				c.wantError(refused, "get", a.url("hostname"))
			}
			check()

			// As when br_netfilter is loaded after the supervisor has started.
			in.inRouter(t, func() {
				if err := os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", []byte("1"), 0); !os.IsNotExist(err) {
					must(t, err)
				}
			})
			check()
		})
	}
}

func TestEgress(t *testing.T) {
	_, outsideURL := newOutside(t)
	hostPort := serve(t)
	in := install(t, local.EgressNone)
	in.network("one", "a")
	a := in.start(guestSpec("one", "a"))

	for _, egress := range []local.Egress{local.EgressNone, local.EgressNAT, local.EgressNone} {
		in.options.Egress = egress
		in.reopen()
		if egress == local.EgressNAT {
			a.want(hostAddress, "get", outsideURL)
		} else {
			a.wantError(refused, "get", outsideURL)
			if rules := ruleset(t); strings.Contains(rules, "skgid") || in.relayPID() != 0 {
				t.Errorf("under none slirp4netns runs, or has rules:\n%s", rules)
			}
			in.inRouter(t, func() {
				if routes, err := netlink.RouteGet(net.ParseIP(outsideAddress)); err == nil {
					t.Errorf("under none the router has a way out: %v", routes)
				}
			})
		}
		for _, address := range []string{hostAddress, supervisor.HostAddress(in.addressRange()).String()} {
			_, err := get("http://" + address + hostPort)
			must(t, err)
			a.wantError(refused, "get", "http://"+address+hostPort)
		}
	}
}

// These two guards are checked by reading: nothing is sent to test them.
func TestRulesBlockLinkLocalAndForgedSources(t *testing.T) {
	in := install(t, local.EgressNAT)
	in.network("one", "a")
	const block, wayOut = "ip daddr 169.254.0.0/16 goto refuse", `iifname "net*" oifname`
	if rules := ruleset(t); !strings.Contains(rules, block) {
		t.Errorf("the host lacks %q:\n%s", block, rules)
	}
	in.inRouter(t, func() {
		rules := ruleset(t)
		if _, after, _ := strings.Cut(rules, block); strings.Count(rules, wayOut) != 1 || !strings.Contains(after, wayOut) {
			t.Errorf("the router lacks %q ahead of its one way out:\n%s", block, rules)
		}
		octets := in.addressRange().Addr().As4()
		if forged := fmt.Sprintf(`iifname "net256" ip saddr != 10.%d.1.0/26 drop`, octets[1]); !strings.Contains(rules, forged) {
			t.Errorf("the router lacks %q:\n%s", forged, rules)
		}
		if first := "hook prerouting priority filter; policy accept;\n\t\tjump sources\n"; !strings.Contains(rules, first) {
			t.Errorf("the router does not check sources first:\n%s", rules)
		}
	})
}

func TestInstallationsSideBySide(t *testing.T) {
	// All prefer the same range, and start at once.
	all := make([]*installation, 3)
	errs := make([]error, len(all))
	var group sync.WaitGroup
	for i := range all {
		in := &installation{t: t}
		in.options, in.rootfs = newOptions(t, local.EgressNAT)
		in.options.Range = netip.MustParsePrefix("10.200.0.0/16")
		in.reopen()
		must(t, in.Close())
		must(t, local.Shutdown(t.Context(), in.options.Dir))
		in.options.Range = netip.Prefix{}
		all[i] = in
	}
	for i, in := range all {
		group.Go(func() { in.Provider, errs[i] = local.Open(t.Context(), in.options) })
	}
	group.Wait()

	var guests []guest
	endpoints := map[string]bool{}
	for i, in := range all {
		must(t, errs[i])
		in.reopen()
		in.network("one", "a")
		guests = append(guests, in.start(guestSpec("one", "a")))
		endpoints[in.Endpoint()] = true
	}
	if len(endpoints) != len(all) || !endpoints["http://10.200.0.2:8470"] {
		t.Fatalf("endpoints are %v, want one each and the preferred range among them", endpoints)
	}
	guests[0].wantError(refused, "get", guests[1].url("hostname"))
	guests[0].wantError(refused, "get", all[1].Endpoint())
	must(t, all[0].Close())
	must(t, local.Shutdown(t.Context(), all[0].options.Dir))
	guests[1].want("api", "get", all[1].Endpoint())
}

func TestRangeAvoidsHostRoutes(t *testing.T) {
	in := install(t, local.EgressNone)
	first := in.addressRange()
	must(t, in.Close())
	must(t, local.Shutdown(t.Context(), in.options.Dir))
	newOutside(t)
	addAddress(t, "wan", first.Addr().Next().Next().Next().String()+"/24")
	in.reopen()
	if in.addressRange() == first {
		t.Errorf("the provider took %s, in which the host has a route", first)
	}
}

func TestChosenRange(t *testing.T) {
	chosen := netip.MustParsePrefix("172.20.0.0/16")
	in := &installation{t: t}
	in.options, _ = newOptions(t, local.EgressNone)
	in.options.Range = chosen
	in.reopen()
	in.network("one", "a")
	a := in.start(guestSpec("one", "a"))
	if !chosen.Contains(a.Address) {
		t.Errorf("address %s is not in %s", a.Address, chosen)
	}

	rival, _ := newOptions(t, local.EgressNone)
	rival.Range = chosen
	_, err := local.Open(t.Context(), rival)
	wantError(t, err, "another installation has the address range")
	wantNothingLeft(t, rival.Dir)

	must(t, in.Close())
	in.options.Range = netip.MustParsePrefix("172.21.0.0/16")
	_, err = local.Open(t.Context(), in.options)
	wantError(t, err, "cannot change")
	a.want("a", "hostname")
}

func TestRangeFillsUp(t *testing.T) {
	in := install(t, local.EgressNone)
	large := provider.Network{Size: 2050}
	for i := range large.Size {
		large.Hosts = append(large.Hosts, fmt.Sprint("node-", i))
	}
	for i := range 15 {
		large.ClusterID = fmt.Sprint("large", i)
		must(t, in.EnsureNetwork(t.Context(), large))
	}
	large.ClusterID = "extra"
	wantError(t, in.EnsureNetwork(t.Context(), large), provider.ErrNoCapacity.Error())
	in.network("small", "a")
	must(t, in.DeleteNetwork(t.Context(), "large3"))
	must(t, in.EnsureNetwork(t.Context(), large))
	in.start(guestSpec("extra", "node-2049")).do("resolve", "node-0")
}
