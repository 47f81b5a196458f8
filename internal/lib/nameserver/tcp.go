package nameserver

import (
	"errors"
	"net"
	"time"
)

// patientListener waits out errors such as a shortage of descriptors, at which the library would spin or give up.
type patientListener struct{ net.Listener }

func (l patientListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err == nil {
			return timedConn{conn}, nil
		}
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		time.Sleep(time.Second)
	}
}

// timedConn gives each write a deadline. The library sets none, so a client that never reads would keep its place for ever.
type timedConn struct{ net.Conn }

func (c timedConn) Write(data []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(tcpTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}
