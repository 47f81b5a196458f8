package supervisor

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/muster-hpc/muster/internal/provider"
)

const (
	// maxPortConnections bounds what one published port can cost the supervisor.
	maxPortConnections = 2048
	portDialTimeout    = 5 * time.Second
)

// ports relays connections from the host's addresses to instances. Address
// translation in the kernel would need IP forwarding on the host, and rules
// in its firewall.
type ports struct {
	router *router
	// log has the clients' addresses, as an instance sees only the router's.
	log *slog.Logger

	mu   sync.Mutex
	open map[string]*port // by Listen
}

type port struct {
	Port
	listener net.Listener
	target   atomic.Pointer[provider.Target]
}

func newPorts(dir Dir, r *router) *ports {
	file := &lumberjack.Logger{Filename: dir.Join("ports.log"), MaxSize: 10, MaxBackups: 2}
	return &ports{router: r, log: slog.New(slog.NewTextHandler(file, nil)), open: map[string]*port{}}
}

// listen makes the open ports exactly those wanted. Connections are left alone.
func (ps *ports) listen(wanted []Port) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for address, p := range ps.open {
		if !slices.Contains(wanted, p.Port) {
			discard(p.listener)
			delete(ps.open, address)
		}
	}
	for _, want := range wanted {
		if ps.open[want.Listen] != nil {
			continue
		}
		listener, err := listenExactly(want.Listen)
		if err != nil {
			return fmt.Errorf("publish %s: %w; choose another address or port", want.Name, err)
		}
		ps.open[want.Listen] = &port{Port: want, listener: listener}
		go ps.serve(ps.open[want.Listen])
	}
	return nil
}

// listenExactly keeps 0.0.0.0 to IPv4, where Go would take it for every address.
func listenExactly(address string) (net.Listener, error) {
	if parsed, err := netip.ParseAddrPort(address); err == nil && parsed.Addr().Is4() {
		return net.Listen("tcp4", address)
	}
	return net.Listen("tcp", address)
}

func (ps *ports) forward(forward Forward) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.open[forward.Listen]
	if p == nil {
		return fmt.Errorf("%s is not a published address", forward.Listen)
	}
	p.target.Store(&forward.Target)
	return nil
}

func (ps *ports) serve(p *port) {
	slots := make(chan struct{}, maxPortConnections)
	for {
		client, err := accept(p.listener)
		if err != nil {
			return
		}
		select {
		case slots <- struct{}{}:
			go func() {
				ps.relay(p, client.(*net.TCPConn))
				<-slots
			}()
		default:
			discard(client)
		}
	}
}

func (ps *ports) relay(p *port, client *net.TCPConn) {
	defer discard(client)
	instance, err := ps.dial(p.target.Load())
	if err != nil {
		ps.log.Warn("refused", "port", p.Name, "client", client.RemoteAddr(), "error", err)
		return
	}
	defer discard(instance)
	ps.log.Info("connected", "port", p.Name, "client", client.RemoteAddr(), "as", instance.LocalAddr())
	go func() {
		if _, err := io.Copy(instance, client); err != nil {
			discard(instance)
		}
		_ = instance.CloseWrite() // it may be closed
	}()
	_, _ = io.Copy(client, instance) // however that ends, the conversation is over
}

func (ps *ports) dial(target *provider.Target) (conn *net.TCPConn, err error) {
	if target == nil {
		return nil, errors.New("no instance serves the port yet")
	}
	network, _ := ps.router.network(target.Network)
	address, ok := network.Hosts[target.Hostname]
	if !ok {
		return nil, fmt.Errorf("network %s has no host %s", target.Network, target.Hostname)
	}
	err = ps.router.namespace.do(func() error {
		dialled, err := net.DialTimeout("tcp4", netip.AddrPortFrom(address, target.Port).String(), portDialTimeout)
		conn, _ = dialled.(*net.TCPConn)
		return err
	})
	return conn, err
}
