package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/retry"
)

// serve handles each connection in a goroutine of its own, so no request waits for another. It returns when listener is closed.
func (s *supervisor) serve(listener net.Listener) error {
	for {
		conn, err := accept(listener)
		if err != nil {
			return err
		}
		go s.handle(conn.(*net.UnixConn))
	}
}

// accept fails only once listener is closed. It waits out other errors, such as
// a shortage of descriptors, since the supervisor's end would be that of every instance.
func accept(listener net.Listener) (net.Conn, error) {
	for {
		conn, err := listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return conn, err
		}
		slog.Error("cannot accept", "error", err)
		time.Sleep(time.Second)
	}
}

// handle carries out one request, to its end even if the server that sent it dies.
func (s *supervisor) handle(conn *net.UnixConn) {
	defer discard(conn)
	var req request
	_ = conn.SetReadDeadline(time.Now().Add(callTimeout))
	if err := json.NewDecoder(conn).Decode(&req); err != nil {
		return
	}

	var reply response
	var err error
	switch {
	case req.Version != version:
		err = fmt.Errorf("the running instances belong to another version of Muster (supervisor protocol %d, not %d); "+
			"end them with `muster down`", version, req.Version)
	case req.Attach != nil:
		err = s.attach(conn, *req.Attach)
		if err == nil {
			return // attach has replied.
		}
	case req.Task != nil:
		reply.Instances, err = s.runTask(conn, *req.Task)
	case req.Configure != nil:
		err = s.configure(*req.Configure)
	case req.Forward != nil:
		err = s.ports.forward(*req.Forward)
	case req.Launch != nil:
		reply.Instances, err = s.launch(*req.Launch)
	case req.List:
		reply.Instances = s.list(req.Filter)
	case req.Find != "":
		reply.Instances = s.find(req.Find)
	case req.Terminate != "":
		err = s.terminate(req.Terminate)
	case req.DeleteVolume != "":
		err = s.deleteVolume(req.DeleteVolume)
	default:
		err = errors.New("the supervisor does not know this request; end it with `muster down`")
	}
	if err != nil {
		reply = response{Error: err.Error(), NoCapacity: errors.As(err, new(noCapacityError))}
	}
	err = send(conn, reply)
	if err != nil && req.Launch != nil {
		// The caller has given up, so only a hint can tell the server how the launch ended.
		s.changes.Announce(req.Launch.Instance.Network)
	}
}

// attach serves a server's session to its end. It returns an error only if it has not replied.
func (s *supervisor) attach(conn *net.UnixConn, attach Attach) error {
	claimed, err := s.networks.claim(attach.Ranges)
	if err != nil {
		return err
	}
	if err := s.ports.listen(attach.Ports); err != nil {
		return err
	}
	var api *net.TCPListener
	// A server that was just killed may not have let go of the port yet.
	err = retry.While(context.Background(), unix.EADDRINUSE, 2*time.Second, func() (err error) {
		api, err = s.networks.listen(netip.AddrPortFrom(Gateway(claimed), attach.Port))
		return err
	})
	if err != nil {
		return fmt.Errorf("listen for instances (does another server use %s?): %w", s.dir, err)
	}
	info := s.info
	info.Range = claimed
	err = handOver(conn, response{Info: info}, api)
	if err == nil {
		s.reportChanges(conn)
	}
	return nil
}

// reportChanges sends hints until the server goes. Those that come later wait for the next server.
func (s *supervisor) reportChanges(conn *net.UnixConn) {
	detached := whenClosed(conn)
	for {
		select {
		case <-detached:
			return
		case network := <-s.changes.Changes():
			_, err := conn.Write(append([]byte(network), endOfHint))
			if err != nil {
				s.changes.Announce(network)
				return
			}
		}
	}
}

// whenClosed returns a channel that is closed when the server closes its side of conn, as its death also does.
func whenClosed(conn *net.UnixConn) <-chan struct{} {
	_ = conn.SetReadDeadline(time.Time{})
	closed := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		close(closed)
	}()
	return closed
}

// configure changes nothing if the topology lacks a network that has instances.
func (s *supervisor) configure(topology Topology) error {
	s.admission.Lock()
	defer s.admission.Unlock()
	for _, inst := range s.list(Filter{}) {
		if _, kept := topology.network(inst.Network); !kept {
			return fmt.Errorf("network %s still has instance %s; terminate it first", inst.Network, inst.ID)
		}
	}
	return s.networks.configure(topology)
}
