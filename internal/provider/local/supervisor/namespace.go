package supervisor

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// namespace is a network namespace, kept alive by a descriptor.
type namespace struct{ file *os.File }

func openNamespace(path string) (*namespace, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &namespace{file}, nil
}

func newNamespace() (ns *namespace, err error) {
	err = visit(
		func() error { return unix.Unshare(unix.CLONE_NEWNET) },
		func() (err error) {
			ns, err = openNamespace(threadNamespace)
			return err
		})
	return ns, err
}

func (ns *namespace) fd() int { return int(ns.file.Fd()) }

// do runs work in the namespace. The sockets and children that work makes stay
// there; the goroutines that it starts do not run there.
func (ns *namespace) do(work func() error) error {
	return visit(func() error { return unix.Setns(ns.fd(), unix.CLONE_NEWNET) }, work)
}

func (ns *namespace) listen(address netip.AddrPort) (listener *net.TCPListener, err error) {
	err = ns.do(func() error {
		listener, err = net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(address))
		return err
	})
	return listener, err
}

// visit calls enter and then work on a thread of their own, because a network namespace is a property of a thread.
func visit(enter, work func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		home, err := openNamespace(threadNamespace)
		if err != nil {
			result <- err
			return
		}
		defer discard(home.file)
		err = enter()
		if err != nil {
			err = fmt.Errorf("enter a network namespace: %w", err)
		} else {
			err = work()
		}
		// A thread that cannot return to its first namespace stays locked, so Go ends
		// it with the goroutine. In a rootless installation none can return.
		returnErr := unix.Setns(home.fd(), unix.CLONE_NEWNET)
		if returnErr == nil {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}
