// Package supervisor is the process that owns an installation's containers, and
// the client through which the server drives it.
//
// The supervisor is PID 1 of a pid namespace that contains every instance. It
// outlives the server, and its own death ends all instances. It decides nothing:
// what an instance may do and reach arrives from the server, as runc's
// configuration and nft's rules.
//
// In the process, serve.go reads each request, and launch.go, terminate.go and
// task.go carry it out on the records of instance.go. Whatever needs root is
// behind two interfaces: containerRuntime (runc.go) and networking (router.go).
// The server's side is in client.go and process.go.
//
// On disk, in cgroups and on its command line the supervisor is called "holder".
// Those names stay, because a supervisor runs on through an upgrade.
package supervisor

import (
	"errors"
	"fmt"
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
	"github.com/muster-hpc/muster/internal/provider"
)

// containerRuntime makes and removes containers. The tests have one that needs no root.
type containerRuntime interface {
	// stage prepares a container's cgroup, disk and bundle. A task brings its network
	// namespace; for an instance that is nil, and run makes one.
	stage(launch Launch, netns *namespace) error
	// run starts a staged container, whose first process writes to output. The process
	// is left an orphan, so its end is reported to supervisor.reaped.
	run(launch Launch, output *os.File) error
	// firstPID returns the first process of a staged container, or 0 until it has one.
	firstPID(id string) int
	// unstage removes the bundle, which a running container does not need.
	unstage(id string) error
	// kill sends SIGKILL, and does not wait.
	kill(pid int)
	// thaw lets the processes that a container has frozen be killed.
	thaw(cgroup string)
	removeCgroup(path string) error
	// release lets go of what stage kept for a container that has ended.
	release(id string)
	diskUsage(id string) []DiskUsage
	hasDamagedDisk(id string) bool
}

// networking connects containers to each other and to the server. The tests have one that needs no root.
type networking interface {
	// claim takes the first of ranges that is free. Once it has a range, it returns that.
	claim(ranges []netip.Prefix) (netip.Prefix, error)
	// listen opens the socket at which instances reach the server.
	listen(address netip.AddrPort) (*net.TCPListener, error)
	// isolate makes a task's network namespace, and the one socket that can be reached in it.
	isolate(address netip.AddrPort) (*namespace, *net.TCPListener, error)
	configure(topology Topology) error
	// network returns one of those that were last configured.
	network(id string) (Network, bool)
	// namespaceOf opens a process's network namespace.
	namespaceOf(pid int) (*namespace, error)
	connect(instance *namespace, network Network, address netip.Addr) error
	// disconnect does nothing for an address that is not connected.
	disconnect(address netip.Addr) error
}

// supervisor is the state of the process.
type supervisor struct {
	dir Dir
	// info lacks its Range, which is claimed when the first server attaches.
	info       Info
	containers containerRuntime
	networks   networking
	ports      *ports
	// changes has the networks in which something happened that no reply has told of.
	changes *provider.ChangeFeed
	// starting bounds how many containers are started at once, and cleaning how many are cleaned up after.
	starting, cleaning semaphore
	// killTimeout is how long one attempt at a termination waits for the first process to end.
	killTimeout time.Duration

	// admission keeps new instances out while a network or a volume is being removed. It is taken before mu.
	admission sync.Mutex
	// mu guards instances. It is never held while waiting for a process, because reaped needs it.
	mu        sync.Mutex
	instances map[string]*instance
}

func newSupervisor(dir Dir) *supervisor {
	return &supervisor{
		dir:         dir,
		changes:     provider.NewChangeFeed(),
		starting:    newSemaphore(),
		cleaning:    newSemaphore(),
		killTimeout: time.Minute,
		instances:   map[string]*instance{},
	}
}

// Run is the supervisor's main function. It returns only on failure.
func Run(dir Dir) error {
	if os.Getpid() != 1 {
		return errors.New("the supervisor is started by the server and cannot be run by hand")
	}
	socket := os.NewFile(socketFD, socketName)
	listener, err := net.FileListener(socket)
	if err != nil {
		return err
	}
	discard(socket)

	s := newSupervisor(dir)
	if err := s.setUp(); err != nil {
		// The server reads the log as soon as the socket closes, so the cause must be there first.
		slog.Error("cannot start", "error", err)
		return err
	}
	go s.recordAlive()
	go s.watchForBroken()
	return s.serve(listener)
}

// setUp takes the folder, prepares the host, and gives the supervisor its real runtime and networking.
func (s *supervisor) setUp() error {
	unix.Umask(0o022)
	if err := lock(s.dir); err != nil {
		return err
	}
	if err := prepareMounts(); err != nil {
		return err
	}
	if err := cgroup.Prepare(s.dir.Label()); err != nil {
		return fmt.Errorf("prepare cgroups: %w", err)
	}
	if err := s.dir.makeFolders(); err != nil {
		return err
	}
	s.info = Info{
		Cgroups:     cgroup.Unified() && !idmap.Rootless(),
		Relays:      true,
		LimitsSwap:  cgroup.LimitsSwap(s.dir.Label()),
		OpenFiles:   raiseLimit(unix.RLIMIT_NOFILE, 1<<20),
		LockedBytes: raiseLimit(unix.RLIMIT_MEMLOCK, unix.RLIM_INFINITY),
	}
	children := reaper.New(s.reaped)
	router, err := newRouter(s.dir, children)
	if err != nil {
		return err
	}
	runtime := newRuntime(s.dir, children, &s.info)
	go runtime.disks.watch()
	s.containers = runtime
	s.networks = router
	s.ports = newPorts(s.dir, router)
	return nil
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

// semaphore bounds work that keeps the kernel busy, so that a burst of it takes neither every CPU nor a thread for each container.
type semaphore chan struct{}

func newSemaphore() semaphore { return make(semaphore, 4*runtime.NumCPU()) }

func (s semaphore) acquire() { s <- struct{}{} }
func (s semaphore) release() { <-s }
