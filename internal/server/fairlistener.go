package server

import (
	"net"
	"sync"
)

// connectionsPerAddress is far more than a node's jobs or a client use, and far less than the server can hold.
const connectionsPerAddress = 256

// fairListener closes the connections that would take one address past a limit.
type fairListener struct {
	net.Listener
	limit int

	mu   sync.Mutex
	open map[string]int
}

func newFairListener(listener net.Listener, limit int) *fairListener {
	return &fairListener{Listener: listener, limit: limit, open: map[string]int{}}
}

func (l *fairListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String()) // any without one count as one
		counted := countedConn{conn, sync.OnceFunc(func() { l.add(host, -1) })}
		if l.add(host, 1) <= l.limit {
			return counted, nil
		}
		_ = counted.Close()
	}
}

func (l *fairListener) add(host string, n int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[host] += n
	if l.open[host] == 0 {
		delete(l.open, host)
	}
	return l.open[host]
}

type countedConn struct {
	net.Conn
	release func()
}

func (c countedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// CloseWrite lets net/http end a refused upload without a reset, which would cost the client the reply.
func (c countedConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}
