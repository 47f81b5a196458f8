package local

import (
	"errors"
	"net"
	"sync"
)

// listener is one net.Listener over the sockets of successive supervisors, and of tasks.
type listener struct {
	arrivals chan arrival
	closed   chan struct{}
	closing  sync.Once

	mu      sync.Mutex
	address net.Addr
}

// arrival is the result of one Accept on one of the sockets.
type arrival struct {
	conn net.Conn
	err  error
}

func newListener() *listener {
	return &listener{arrivals: make(chan arrival), closed: make(chan struct{})}
}

// add accepts from socket until that is closed, which is for the caller to do.
func (l *listener) add(socket net.Listener) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.address = socket.Addr()
	go func() {
		for {
			conn, err := socket.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			select {
			case l.arrivals <- arrival{conn, err}:
			case <-l.closed:
				if err == nil {
					_ = conn.Close()
				}
				_ = socket.Close() // so that further connections are refused
				return
			}
		}
	}()
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case next := <-l.arrivals:
		return next.conn, next.err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.address
}
