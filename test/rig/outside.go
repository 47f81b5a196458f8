package rig

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"runtime"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// HostOnLAN is the address by which the outside knows the tests' host.
const HostOnLAN = "198.51.100.1"

const outsideOnLAN = "198.51.100.2"

// ServeOutside links the tests' network namespace to a new one, and returns the URL of a
// server there that answers with the caller's address. One test at a time may have it.
func (m *Muster) ServeOutside() string {
	m.t.Helper()
	var listener net.Listener
	var threadID int
	made := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so the thread ends with the goroutine
		outside, err := netns.New()
		if err == nil {
			defer outside.Close()
			threadID = unix.Gettid()
			listener, err = net.Listen("tcp4", ":0")
		}
		made <- err
		<-m.t.Context().Done()
	}()
	m.Check(<-made)
	m.t.Cleanup(func() {
		m.TryProgram("", "ip", "link", "delete", "lan")
		m.Check(listener.Close())
	})

	link := fmt.Sprintf(`ip link add lan type veth peer name eth0 netns %[1]d; ip address add %[2]s/24 dev lan; ip link set lan up
		nsenter -t %[1]d -n sh -ec 'ip address add %[3]s/24 dev eth0; ip link set eth0 up'`, threadID, HostOnLAN, outsideOnLAN)
	m.must(m.TryProgram("", "sh", "-ec", link), []string{link})
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, netip.MustParseAddrPort(r.RemoteAddr).Addr())
		}))
	}()
	return fmt.Sprintf("http://%s:%d", outsideOnLAN, listener.Addr().(*net.TCPAddr).Port)
}
