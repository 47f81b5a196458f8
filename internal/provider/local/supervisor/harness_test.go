package supervisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The tests of this package need no root. They run the supervisor's own code in the test's process, behind
// its real socket and client, on a fakeHost. Package local tests the same code with real containers.

var testRange = netip.MustParsePrefix("10.200.0.0/16")

// fakeHost is a containerRuntime and a networking whose containers and links are only records.
type fakeHost struct {
	dir    Dir
	reaped func(pid, code int)

	mu         sync.Mutex
	lastPID    int
	containers map[string]*fakeContainer
	links      map[netip.Addr]bool
	topology   Topology
	// afterRun, if set, is called once a container has its process. Its error is that of run.
	afterRun   func(id string) error
	connectErr error
	// damaged is the instance whose disk is so.
	damaged string
}

// fakeContainer exists from stage until removeCgroup.
type fakeContainer struct {
	pid    int
	staged bool
	// output is nil unless the process runs.
	output *os.File
	// unkillable makes SIGKILL wait, and killed says that one has been sent.
	unkillable, killed bool
}

// with runs a function under the host's lock.
func (h *fakeHost) with(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
}

func (h *fakeHost) stage(launch Launch, _ *namespace) error {
	h.with(func() { h.containers[launch.Instance.ID] = &fakeContainer{staged: true} })
	return os.MkdirAll(h.dir.disk(launch.Instance.ID), 0o700)
}

func (h *fakeHost) run(launch Launch, output *os.File) error {
	// The supervisor closes its end of the pipe, so the process needs its own.
	own, err := os.OpenFile(fdPath(output), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	var afterRun func(string) error
	h.with(func() {
		h.lastPID++
		container := h.containers[launch.Instance.ID]
		container.pid, container.output = h.lastPID, own
		afterRun = h.afterRun
	})
	if afterRun == nil {
		return nil
	}
	return afterRun(launch.Instance.ID)
}

// exit ends a container's process, if that still runs.
func (h *fakeHost) exit(id string, code int, lastWords string) {
	var pid int
	var output *os.File
	h.with(func() {
		if container := h.containers[id]; container != nil {
			pid, output, container.output = container.pid, container.output, nil
		}
	})
	if output != nil {
		_, _ = output.WriteString(lastWords)
		discard(output)
		h.reaped(pid, code)
	}
}

func (h *fakeHost) firstPID(id string) (pid int) {
	h.with(func() {
		if container := h.containers[id]; container != nil && container.staged {
			pid = container.pid
		}
	})
	return pid
}

func (h *fakeHost) unstage(id string) error {
	h.with(func() { h.containers[id].staged = false })
	return nil
}

func (h *fakeHost) kill(pid int) {
	h.with(func() {
		for id, container := range h.containers {
			if container.pid != pid {
				continue
			}
			container.killed = true
			if !container.unkillable {
				go h.exit(id, 137, "")
			}
		}
	})
}

// removeCgroup takes the path for the container's id, as newLaunch makes it.
func (*fakeHost) thaw(string)                  {}
func (*fakeHost) release(string)               {}
func (*fakeHost) diskUsage(string) []DiskUsage { return nil }

func (h *fakeHost) hasDamagedDisk(id string) (is bool) {
	h.with(func() { is = id == h.damaged })
	return is
}

func (h *fakeHost) removeCgroup(path string) error {
	h.with(func() { delete(h.containers, path) })
	return nil
}

func (*fakeHost) claim(ranges []netip.Prefix) (netip.Prefix, error) { return ranges[0], nil }

func (*fakeHost) listen(netip.AddrPort) (*net.TCPListener, error) {
	return net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
}

func (h *fakeHost) isolate(address netip.AddrPort) (*namespace, *net.TCPListener, error) {
	ns, openErr := openNamespace(os.DevNull)
	listener, err := h.listen(address)
	return ns, listener, errors.Join(openErr, err)
}

func (h *fakeHost) configure(topology Topology) error {
	h.with(func() { h.topology = topology })
	return nil
}

func (h *fakeHost) network(id string) (network Network, exists bool) {
	h.with(func() { network, exists = h.topology.network(id) })
	return network, exists
}

func (h *fakeHost) namespaceOf(pid int) (*namespace, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, container := range h.containers {
		if container.pid == pid && container.output != nil {
			return openNamespace(os.DevNull)
		}
	}
	return nil, os.ErrNotExist
}

func (h *fakeHost) connect(_ *namespace, _ Network, address netip.Addr) (err error) {
	h.with(func() { h.links[address], err = true, h.connectErr })
	return err
}

func (h *fakeHost) disconnect(address netip.Addr) error {
	h.with(func() { delete(h.links, address) })
	return nil
}

// fixture is a supervisor that has the networks "one" and "two", and a server's session with it.
type fixture struct {
	*Session
	t          testing.TB
	supervisor *supervisor
	host       *fakeHost
	// reported receives what the session's Watch is told.
	reported chan string
}

// newFixture takes how long an attempt at a termination waits. With an hour, a call that waits for one fails its test.
func newFixture(t testing.TB, killTimeout time.Duration) *fixture {
	dir := Dir(t.TempDir())
	must(t, dir.makeFolders())
	s := newSupervisor(dir)
	host := &fakeHost{dir: dir, reaped: s.reaped, containers: map[string]*fakeContainer{}, links: map[netip.Addr]bool{}}
	s.containers, s.networks, s.ports, s.killTimeout = host, host, newPorts(dir, nil), killTimeout
	listener := listenAsSupervisor(t, dir)
	go func() { _ = s.serve(listener) }()

	f := &fixture{t: t, supervisor: s, host: host}
	f.Session, f.reported = attachTo(t, dir)
	must(t, f.Configure(t.Context(), Topology{Networks: []Network{{ID: "one"}, {ID: "two"}}}))
	return f
}

func listenAsSupervisor(t testing.TB, dir Dir) (listener *net.UnixListener) {
	must(t, dir.withSocket(func(address *net.UnixAddr) (err error) {
		listener, err = net.ListenUnix("unix", address)
		return err
	}))
	listener.SetUnlinkOnClose(false)
	t.Cleanup(func() { discard(listener) })
	return listener
}

func attachTo(t testing.TB, dir Dir) (*Session, chan string) {
	session := &Session{dir: dir}
	must(t, session.attach(t.Context(), Attach{Ranges: []netip.Prefix{testRange}}))
	t.Cleanup(session.Close)
	hints := make(chan string, 100)
	go session.Watch(func(network string) { hints <- network })
	return session, hints
}

// newLaunch describes the instance i-N, whose host name and address no other N has.
func newLaunch(network string, n int) Launch {
	id, address := fmt.Sprint("i-", n), netip.AddrFrom4([4]byte{10, 200, byte(1 + n>>8), byte(n)})
	return Launch{Instance: Instance{ID: id, Network: network, Hostname: fmt.Sprint("node-", n), Address: address}, Cgroup: id}
}

func (f *fixture) launch(launch Launch) Instance {
	f.t.Helper()
	instance, err := f.Launch(f.t.Context(), launch)
	must(f.t, err)
	return instance
}

func (f *fixture) tryLaunch(launch Launch) error {
	_, err := f.Launch(f.t.Context(), launch)
	return err
}

func (f *fixture) list(filter Filter) []Instance {
	f.t.Helper()
	list, err := f.List(f.t.Context(), filter)
	must(f.t, err)
	return list
}

func (f *fixture) wantListed(filter Filter, want ...string) {
	f.t.Helper()
	var got []string
	for _, instance := range f.list(filter) {
		got = append(got, instance.ID)
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("List(%+v) has %q, want %q", filter, got, want)
	}
}

func (f *fixture) wantNothingLeft() {
	f.t.Helper()
	f.wantListed(Filter{})
	disks, err := os.ReadDir(f.dir.disks())
	must(f.t, err)
	f.host.with(func() {
		if len(disks)+len(f.host.containers)+len(f.host.links) > 0 {
			f.t.Errorf("left behind: disks %v, containers %v and links %v", disks, f.host.containers, f.host.links)
		}
	})
}

func (f *fixture) wantHint(want string) {
	f.t.Helper()
	if got := receive(f.t, f.reported); got != want {
		f.t.Errorf("the hint names %q, want %q", got, want)
	}
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(time.Minute):
		t.Fatal("nothing came in a minute")
		panic("unreachable")
	}
}

func inBackground(t testing.TB, call func(context.Context) error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call(t.Context()) }()
	return result
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an error with %q", err, cause)
	}
}
