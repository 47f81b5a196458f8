// Package imds is EC2's instance metadata service, inside one instance. It
// asks the server nothing, so it works while the server is away.
package imds

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/netutil"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/agent/notice"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

// Loopback is where the service listens besides EC2's own address. Only root
// can bind the port, so no job can pose as the service during a reboot.
const Loopback = "127.0.0.1:169"

// LinkLocal is EC2's own address.
const LinkLocal = "169.254.169.254"

// These bound what a runaway job can cost the agent. Further connections wait.
const (
	maxConnections = 64
	maxHeaderBytes = 8 << 10
	requestTimeout = 5 * time.Second
)

// Service is the metadata of one instance.
type Service struct {
	boot link.Boot
	// network is asked at each request, since the link comes up after the agent does.
	network     func() (netInterface, bool)
	interruptAt atomic.Pointer[time.Time]
	// tags is nil until they differ from those of boot.
	tags     atomic.Pointer[map[string]string]
	toldOfV1 sync.Once
}

// New returns a service that is not yet listening.
func New(boot link.Boot) *Service { return &Service{boot: boot, network: primaryInterface} }

// Interrupt announces that the Spot instance will be terminated at a time.
func (s *Service) Interrupt(at time.Time) { s.interruptAt.Store(&at) }

// SetTags replaces the instance's tags. The caller must not change the map afterwards.
func (s *Service) SetTags(tags map[string]string) { s.tags.Store(&tags) }

// Start serves in the background until the context ends. The namespace may
// have had a service before, as it has after a reboot.
func (s *Service) Start(ctx context.Context) error {
	if err := s.serve(ctx, Loopback); err != nil {
		return fmt.Errorf("serve instance metadata: %w", err)
	}
	if err := keepLocal(); errors.Is(err, unix.EPERM) {
		notice.Keep("Instance metadata is served only at http://%s, where AWS's clients look for it. For %s too, "+
			"give Pods NET_ADMIN in kubernetes.podTemplate.", Loopback, LinkLocal)
		return nil
	} else if err != nil {
		return fmt.Errorf("make %s local to the instance: %w", LinkLocal, err)
	}
	// A web server that systemd started first is no reason to lose the node.
	if err := s.serve(ctx, LinkLocal+":80"); err != nil {
		notice.Tell("Instance metadata is served only at http://%s (%v). Make web servers listen on the node's own address.", Loopback, err)
	}
	return nil
}

// keepLocal makes sure that no packet for EC2's address leaves the instance. It
// adds a route and not an address, which MPI libraries would find and offer to peers.
func keepLocal() error {
	const loopbackIndex = 1 // in every namespace
	return netlink.RouteReplace(&netlink.Route{
		Dst:       &net.IPNet{IP: net.ParseIP(LinkLocal).To4(), Mask: net.CIDRMask(32, 32)},
		LinkIndex: loopbackIndex, Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: unix.RT_SCOPE_HOST,
	})
}

func (s *Service) serve(ctx context.Context, address string) error {
	config := net.ListenConfig{Control: sharePort}
	config.SetMultipathTCP(false) // its first socket in a namespace costs a probe
	listener, err := config.Listen(ctx, "tcp4", address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: s, MaxHeaderBytes: maxHeaderBytes, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout}
	server.SetKeepAlivesEnabled(false)
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }() // it ends only at Close
	return nil
}

// sharePort lets a web server of root's that asks for the same listen on
// 0.0.0.0:80. The kernel still gives the service its own address's connections.
func sharePort(_, _ string, conn syscall.RawConn) error {
	var optionErr error
	if err := conn.Control(func(fd uintptr) { optionErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) }); err != nil {
		return err
	}
	return optionErr
}
