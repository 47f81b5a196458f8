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
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/lib/cgroup"
	"github.com/muster-hpc/muster/internal/lib/idmap"
	"github.com/muster-hpc/muster/internal/lib/reaper"
	"github.com/muster-hpc/muster/internal/lib/retry"
)

type holder struct {
	dir    Dir
	info   Info // without Range, which the hub has
	reaper *reaper.Reaper
	hub    *hub
	ports  *ports
	// slots bounds the launches that run at once.
	slots chan struct{}
	// exits wakes the attached server.
	exits chan struct{}

	// admission orders new instances against changes to networks and volumes.
	admission sync.Mutex
	// mu guards instances. It is never held across a child's run, because the
	// reaper needs it to get on.
	mu        sync.Mutex
	instances map[string]*instance
}

// Run is the holder's main function. It returns only on failure.
func Run(dir Dir) error {
	if os.Getpid() != 1 {
		return errors.New("the holder is started by the server and cannot be run by hand")
	}
	socket := os.NewFile(socketFD, socketName)
	listener, err := net.FileListener(socket)
	if err != nil {
		return err
	}
	discard(socket)

	h, err := newHolder(dir)
	if err != nil {
		// The server reads the log as soon as the socket closes.
		slog.Error("cannot start", "error", err)
		return err
	}
	go h.recordAlive()
	go h.watchImages()
	for {
		conn := accept(listener)
		go h.serve(conn.(*net.UnixConn))
	}
}

// accept outlasts errors such as a shortage of descriptors, since giving up
// would end every instance.
func accept(listener net.Listener) net.Conn {
	for {
		conn, err := listener.Accept()
		if err == nil {
			return conn
		}
		slog.Error("cannot accept", "error", err)
		time.Sleep(time.Second)
	}
}

func newHolder(dir Dir) (*holder, error) {
	unix.Umask(0o022)
	if err := lock(dir); err != nil {
		return nil, err
	}
	if err := prepareMounts(); err != nil {
		return nil, err
	}
	if err := cgroup.Prepare(dir.Label()); err != nil {
		return nil, fmt.Errorf("prepare cgroups: %w", err)
	}
	if err := errors.Join(os.MkdirAll(dir.disks(), 0o700), os.MkdirAll(dir.volumes(), 0o700)); err != nil {
		return nil, err
	}
	h := &holder{
		dir: dir,
		info: Info{
			Cgroups:     cgroup.Unified() && !idmap.Rootless(),
			Relays:      true,
			LimitsSwap:  cgroup.LimitsSwap(dir.Label()),
			OpenFiles:   raiseLimit(unix.RLIMIT_NOFILE, 1<<20),
			LockedBytes: raiseLimit(unix.RLIMIT_MEMLOCK, unix.RLIM_INFINITY),
		},
		slots:     make(chan struct{}, 4*runtime.NumCPU()),
		exits:     make(chan struct{}, 1),
		instances: map[string]*instance{},
	}
	h.reaper = reaper.New(h.reaped)
	var err error
	h.hub, err = newHub(dir, h.reaper)
	h.ports = newPorts(dir, h.hub)
	return h, err
}

// raiseLimit returns want if this process may have that limit, and else the
// hard limit that it has.
func raiseLimit(resource int, want uint64) uint64 {
	if unix.Setrlimit(resource, &unix.Rlimit{Cur: want, Max: want}) == nil {
		return want
	}
	var limit unix.Rlimit
	_ = unix.Getrlimit(resource, &limit) // fails only for an unknown resource
	return limit.Max
}

// serve finishes a request even if the server that sent it dies.
func (h *holder) serve(conn *net.UnixConn) {
	defer discard(conn)
	var req request
	_ = conn.SetReadDeadline(time.Now().Add(callTimeout))
	if json.NewDecoder(conn).Decode(&req) != nil {
		return
	}

	var reply response
	var err error
	switch {
	case req.Version != version:
		err = fmt.Errorf("the running instances belong to another version of Muster (holder protocol %d, not %d); end them with `muster down`", version, req.Version)
	case req.Attach != nil:
		if err = h.attach(conn, *req.Attach); err == nil {
			return
		}
	case req.Task != nil:
		reply.Instances, err = h.runTask(conn, *req.Task)
	case req.Configure != nil:
		err = h.configure(*req.Configure)
	case req.Forward != nil:
		err = h.ports.forward(*req.Forward)
	case req.Launch != nil:
		reply.Instances, err = h.launch(*req.Launch)
	case req.List:
		reply.Instances = h.list()
	case req.Find != "":
		reply.Instances = h.find(req.Find)
	case req.Terminate != "":
		err = h.terminate(req.Terminate)
	case req.DeleteVolume != "":
		err = h.deleteVolume(req.DeleteVolume)
	default:
		err = errors.New("the holder does not know this request; end it with `muster down`")
	}
	if err != nil {
		reply = response{Error: err.Error(), NoCapacity: errors.As(err, new(noRoomError))}
	}
	_ = send(conn, reply) // a server that has gone will ask again
}

// attach serves a session to its end. It returns an error only if it has not replied.
func (h *holder) attach(conn *net.UnixConn, attach Attach) error {
	info := h.info
	var err error
	if info.Range, err = h.hub.claim(attach.Ranges); err != nil {
		return err
	}
	if err := h.ports.listen(attach.Ports); err != nil {
		return err
	}
	var api *net.TCPListener
	// A server that was just killed may not have let go of the port yet.
	err = retry.While(context.Background(), unix.EADDRINUSE, 2*time.Second, func() error {
		return h.hub.namespace.do(func() (err error) {
			api, err = net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(Gateway(info.Range), attach.Port)))
			return err
		})
	})
	if err != nil {
		return fmt.Errorf("listen for instances (does another server use %s?): %w", h.dir, err)
	}
	err = send(conn, response{Info: info})
	if err == nil {
		err = sendListener(conn, api)
	}
	discard(api)
	if err == nil {
		h.reportExits(conn)
	}
	return nil
}

func sendListener(conn *net.UnixConn, listener *net.TCPListener) error {
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return err
	}
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		_, _, sendErr = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(int(fd)), nil)
	})
	return errors.Join(err, sendErr)
}

func (h *holder) reportExits(conn *net.UnixConn) {
	_ = conn.SetReadDeadline(time.Time{})
	detached := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		close(detached)
	}()
	for {
		select {
		case <-detached:
			return
		case <-h.exits:
			if _, err := conn.Write([]byte{0}); err != nil {
				h.announceExit() // to the next server
				return
			}
		}
	}
}

func (h *holder) announceExit() {
	select {
	case h.exits <- struct{}{}:
	default:
	}
}

func (h *holder) configure(topology Topology) error {
	h.admission.Lock()
	defer h.admission.Unlock()
	for _, inst := range h.list() {
		if _, kept := topology.network(inst.Network); !kept {
			return fmt.Errorf("network %s still has instance %s; terminate it first", inst.Network, inst.ID)
		}
	}
	return h.hub.configure(topology)
}
