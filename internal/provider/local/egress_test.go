package local_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/provider/local"
	"github.com/muster-hpc/muster/internal/provider/local/supervisor"
)

func nft(t testing.TB, script string) {
	t.Helper()
	program, err := supervisor.LookPath("nft")
	must(t, err)
	cmd := exec.Command(program, "--file", "-")
	cmd.Stdin = strings.NewReader(script)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("nft: %v: %s", err, output)
	}
}

// addHostRules gives the tests' host a table until the test ends.
func addHostRules(t testing.TB, chains string) {
	t.Helper()
	nft(t, "table ip site {\n"+chains+"\n}")
	t.Cleanup(func() { nft(t, "table ip site\ndelete table ip site") })
}

// forwardOnHost switches on IP forwarding in the tests' namespace until the test ends.
func forwardOnHost(t testing.TB) {
	const setting = "/proc/sys/net/ipv4/ip_forward"
	before, err := os.ReadFile(setting)
	must(t, err)
	must(t, os.WriteFile(setting, []byte("1"), 0))
	t.Cleanup(func() { must(t, os.WriteFile(setting, before, 0)) })
}

func (g guest) untilRefused(url string) {
	g.t.Helper()
	eventually(g.t, func() error {
		if got, err := g.try("get", url); err == nil || !strings.Contains(err.Error(), refused) {
			return fmt.Errorf("%s gave %q and %w", url, got, err)
		}
		return nil
	})
}

func startOnNAT(t testing.TB) (*installation, guest) {
	in := install(t, local.EgressNAT)
	in.network("one", "a")
	return in, in.start(guestSpec("one", "a"))
}

// A host's firewall service flushes every rule when it reloads, and DHCP or a VPN gives it addresses at any time.
func TestHostStaysGuardedWithNoServerAndNoRules(t *testing.T) {
	_, outsideURL := newOutside(t)
	hostPort := serve(t)
	in, a := startOnNAT(t)
	must(t, in.Close())

	addAddress(t, "wan", "198.51.100.1/24")
	a.wantError(refused, "get", "http://198.51.100.1"+hostPort)

	nft(t, "flush ruleset")
	addAddress(t, "wan", "198.51.100.129/25")
	_, other := startOnNAT(t)
	nft(t, "flush ruleset")
	a.untilRefused("http://198.51.100.129" + hostPort)
	a.untilRefused(other.url("hostname"))

	// slirp4netns would take the second address of its subnet for the host's loopback.
	octets := in.addressRange().Addr().As4()
	for _, address := range []string{hostAddress, "198.51.100.1", fmt.Sprintf("10.%d.0.130", octets[1])} {
		if got, err := a.try("get", "http://"+address+hostPort); err == nil {
			t.Errorf("the instance reached the host at %s, as %s", address, got)
		}
	}
	a.want(hostAddress, "get", outsideURL)
}

func TestTranslatedDestinationsAreRefused(t *testing.T) {
	_, outsideURL := newOutside(t)
	addHostRules(t, `chain services { type nat hook output priority -100; ip daddr 192.0.2.77 dnat to `+outsideAddress+`; }`)
	service := strings.Replace(outsideURL, outsideAddress, "192.0.2.77", 1)
	_, err := get(service)
	must(t, err)
	_, a := startOnNAT(t)
	a.wantError(refused, "get", service)
}

// The outside stands for a container, which the host forwards and masquerades for.
func TestWhatTheHostForwardsReachesNoInstance(t *testing.T) {
	outside, _ := newOutside(t)
	forwardOnHost(t)
	addHostRules(t, `chain containers { type nat hook postrouting priority 100; ip saddr `+outsideAddress+` masquerade; }`)
	in, a := startOnNAT(t)
	for _, egress := range []local.Egress{local.EgressNAT, local.EgressNone} {
		in.options.Egress = egress
		in.reopen()
		wantError(t, dialFrom(t, outside, a), refused)
	}
}

func dialFrom(t *testing.T, ns netns.NsHandle, g guest) (err error) {
	inNamespace(t, ns, func() {
		var conn net.Conn
		if conn, err = net.DialTimeout("tcp4", net.JoinHostPort(g.Address.String(), guestPort), 30*time.Second); err == nil {
			err = conn.Close()
		}
	})
	return err
}

func TestPeersAreRoutedBesideTheRelay(t *testing.T) {
	outside, outsideURL := newOutside(t)
	forwardOnHost(t)
	in, a := startOnNAT(t)
	in.options.Peers = []netip.Addr{netip.MustParseAddr(outsideAddress)}
	in.reopen()
	a.want(a.Address.String(), "get", outsideURL)
	must(t, dialFrom(t, outside, a))

	in.options.Peers = nil
	in.reopen()
	a.want(hostAddress, "get", outsideURL)
	wantError(t, dialFrom(t, outside, a), refused)
}

func TestRelayIsRestartedWithNoServer(t *testing.T) {
	_, outsideURL := newOutside(t)
	in, a := startOnNAT(t)
	must(t, in.Close())
	a.want(hostAddress, "get", outsideURL)

	first := in.relayPID()
	if first == 0 {
		t.Fatal("the supervisor has no slirp4netns")
	}
	must(t, unix.Kill(first, unix.SIGKILL))
	eventually(t, func() error {
		if pid := in.relayPID(); pid == 0 || pid == first {
			return fmt.Errorf("slirp4netns is process %d", pid)
		}
		_, err := a.try("get", outsideURL)
		return err
	})
}

// relayPID returns the process id of the supervisor's slirp4netns, or 0.
func (in *installation) relayPID() int {
	child := fmt.Appendf(nil, "\nPPid:\t%d\n", in.supervisorPID())
	files, err := filepath.Glob("/proc/[0-9]*/status")
	must(in.t, err)
	for _, file := range files {
		if status, _ := os.ReadFile(file); bytes.HasPrefix(status, []byte("Name:\tslirp4netns\n")) && bytes.Contains(status, child) {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			must(in.t, err)
			return pid
		}
	}
	return 0
}

const transferBytes = 256 << 20

func sendZeros(conn net.Conn) error {
	block := make([]byte, 1<<20)
	for range transferBytes / len(block) {
		if _, err := conn.Write(block); err != nil {
			return err
		}
	}
	return nil
}

// transfer runs in a guest. It moves transferBytes "up" or "down" over one connection.
func transfer(direction, address string) error {
	conn, err := net.Dial("tcp4", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, direction[:1]); err != nil {
		return err
	}
	if direction == "up" {
		if err := sendZeros(conn); err != nil {
			return err
		}
		_, err := conn.Read(make([]byte, 1)) // all has arrived
		return err
	}
	_, err = io.CopyN(io.Discard, conn, transferBytes)
	return err
}

func serveTransfers(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		// The guest reports whatever fails here.
		direction := make([]byte, 1)
		if _, _ = conn.Read(direction); direction[0] == 'u' {
			_, _ = io.CopyN(io.Discard, conn, transferBytes)
			_, _ = conn.Write(direction)
		} else {
			_ = sendZeros(conn)
		}
		_ = conn.Close()
	}
}

// BenchmarkEgress measures one TCP connection between an instance and the
// outside. For the kernel's NAT, the outside is a peer that the host masquerades for.
func BenchmarkEgress(b *testing.B) {
	outside, _ := newOutside(b)
	var listener net.Listener
	inNamespace(b, outside, func() {
		var err error
		listener, err = net.Listen("tcp4", outsideAddress+":0")
		must(b, err)
	})
	defer listener.Close()
	go serveTransfers(listener)
	in, a := startOnNAT(b)
	measure := func(path string) {
		for _, direction := range []string{"down", "up"} {
			b.Run(path+"/"+direction, func(b *testing.B) {
				b.SetBytes(transferBytes)
				for b.Loop() {
					_, err := a.try("transfer", direction, listener.Addr().String())
					must(b, err)
				}
			})
		}
	}
	measure("slirp4netns")

	forwardOnHost(b)
	addHostRules(b, `chain nat { type nat hook postrouting priority 100; oifname "wan" masquerade; }`)
	in.options.Peers = []netip.Addr{netip.MustParseAddr(outsideAddress)}
	in.reopen()
	measure("kernel")
}

// askUDP runs in a guest, and returns the answer to one datagram.
func askUDP(address string) (string, error) {
	conn, err := net.Dial("udp4", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := conn.Write(make([]byte, 4000)); err != nil {
		return "", err
	}
	answer := make([]byte, 64)
	if err := conn.SetReadDeadline(time.Now().Add(20 * time.Second)); err != nil {
		return "", err
	}
	n, err := conn.Read(answer)
	return string(answer[:n]), err
}

func TestDatagramsLargerThanTheHostsMTUGetOut(t *testing.T) {
	outside, _ := newOutside(t)
	var conn net.PacketConn
	inNamespace(t, outside, func() {
		var err error
		conn, err = net.ListenPacket("udp4", outsideAddress+":0")
		must(t, err)
	})
	defer conn.Close()
	go func() {
		if n, from, err := conn.ReadFrom(make([]byte, 8000)); err == nil {
			_, _ = conn.WriteTo(fmt.Append(nil, n, " from ", from.(*net.UDPAddr).IP), from) // the guest reports silence
		}
	}()
	_, a := startOnNAT(t)
	a.want("4000 from "+hostAddress, "udp", conn.LocalAddr().String())
}
